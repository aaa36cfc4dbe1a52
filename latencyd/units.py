"""Durations in nanoseconds. Every timestamp is an integer on CLOCK_MONOTONIC."""

US = 1_000
MS = 1_000_000
SECOND = 1_000_000_000
