"""What latencyd needs from an X server beyond python-xlib."""
