"""Every figure, computed from a recording without any I/O."""
