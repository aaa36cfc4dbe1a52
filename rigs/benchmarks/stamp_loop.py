"""Prints the mean nanoseconds that eight stamps and their writing take, in frames of 1 ms.

One figure for every 50 frames.
"""

from time import monotonic_ns

from latencyd.game import Stamps

FRAMES = 50


def play(stamps: Stamps) -> float:
    spent_ns = 0
    for frame in range(1_000_000, 1_000_000 + FRAMES):
        start_ns = monotonic_ns()
        stamps.stamp(frame, "input_sample")
        stamps.stamp(frame, "sim_start")
        stamps.stamp(frame, "sim_end")
        stamps.stamp(frame, "submit_start")
        stamps.stamp(frame, "submit_end")
        stamps.stamp(frame, "present_start", frame)
        stamps.stamp(frame, "present_end")
        stamps.stamp(frame, "gpu_done")
        stamps.end_frame()
        spent_ns += monotonic_ns() - start_ns
        while monotonic_ns() < start_ns + 1_000_000:
            pass
    return spent_ns / FRAMES


if __name__ == "__main__":
    writer = Stamps()
    print(*(play(writer) for _ in range(100)))
