"""Checks what this machine lets latencyd do, and says how to fix what it does not."""
