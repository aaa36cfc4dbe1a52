"""Frame-pacing and input-latency measurement for Linux games."""

__version__ = "0.1.0"
