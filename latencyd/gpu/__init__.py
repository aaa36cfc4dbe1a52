"""GPUs: finding the game's, reading its sensors, and holding its clocks up."""
