groups:
  - name: latencyd
    rules:
      - alert: RigDown
        expr: up{job="latencyd"} == 0
        for: 5m
        annotations:
          summary: "{{ $labels.rig }}: the daemon does not answer"
      - alert: RigDisplayDown
        expr: latencyd_display_up == 0
        for: 10m
        annotations:
          summary: "{{ $labels.rig }}: the X server is not running"
      - alert: RigDevicesMissing
        expr: latencyd_devices_up == 0
        for: 10m
        annotations:
          summary: "{{ $labels.rig }}: the virtual devices cannot be created"
      - alert: RigDiskLow
        expr: latencyd_free_bytes < 1e9
        for: 10m
        annotations:
          summary: "{{ $labels.rig }}: less than 1 GB is left for runs"
      - alert: RigRestarting
        expr: changes(latencyd_start_timestamp_seconds[1h]) > 3
        annotations:
          summary: "{{ $labels.rig }}: the daemon keeps restarting"
      - alert: RunsFailing
        expr: sum without (outcome) (increase(latencyd_runs_total{outcome!="complete"}[6h])) > 2.5
        annotations:
          summary: "{{ $labels.rig }}: three or more runs failed in six hours"
      # A rig that has never completed a run counts from its start.
      - alert: NoRecentRun
        expr: >-
          time() - (max without (screen_source) (latencyd_last_run_timestamp_seconds)
            or latencyd_start_timestamp_seconds) > 26 * 3600
        annotations:
          summary: "{{ $labels.rig }}: no complete run for more than a day"
      - alert: LatencyRose
        expr: >-
          latencyd_last_input_to_screen_seconds
            > 1.15 * quantile_over_time(0.5, latencyd_last_input_to_screen_seconds[7d])
        annotations:
          summary: "{{ $labels.rig }}: {{ $labels.device }} latency is 15% above the week's median"
      - alert: VrrLost
        expr: >-
          latencyd_last_vrr_coverage_ratio < 0.9
            and max_over_time(latencyd_last_vrr_coverage_ratio[7d]) >= 0.99
        annotations:
          summary: "{{ $labels.rig }}: VRR covered less than 90% of the latest run"
