"""The daemon, its client, and its installation as a systemd service."""
