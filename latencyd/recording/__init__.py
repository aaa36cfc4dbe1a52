"""The run folder: its streams, its writer and its reader."""
