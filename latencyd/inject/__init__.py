"""Virtual input: the devices, when to press, and whether it is safe to."""
