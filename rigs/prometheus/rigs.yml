# One entry a rig. Prometheus follows changes to this file.
- targets: ["127.0.0.1:9477"]
  labels:
    rig: this-machine
