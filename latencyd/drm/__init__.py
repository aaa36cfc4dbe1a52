"""Read-only access to the kernel's display state."""
