"""A game thread that steps at 100 Hz, and a render thread that draws only the newest step.

It tells no serials. usage: threaded_game.py TRUTH IN_FLIGHT
"""

import itertools
import json
import sys
import threading
import time
from collections import deque

from latencyd.game import InputLatch, Stamps
from latencyd.game.settings import Settings
from latencyd.game.surface import Surface

stamps = Stamps()
latch = InputLatch(stamps)
steps = deque()
undecided = deque()


def game_thread():
    for frame in itertools.count(1000):
        presses = latch.take(frame)
        stamps.stamp(frame, "sim_start")
        time.sleep(0.01)
        stamps.stamp(frame, "sim_end")
        steps.append({"frame": frame, "presses": presses})
        stamps.end_frame()


def on_press(device):
    latch.press(device, {"device": device, "received_ns": time.monotonic_ns()})


def on_done(frame, screen_ns):
    for step in [step for step in undecided if step["frame"] <= frame]:
        if step["frame"] == frame or step.get("discarded"):
            undecided.remove(step)
            shown = {"screen_ns": screen_ns if step["frame"] == frame else None}
            print(json.dumps(step | shown), file=truth, flush=True)


with open(sys.argv[1], "w") as truth:  # noqa: PTH123
    surface = Surface(Settings(in_flight=int(sys.argv[2]), first_serial=9), on_press, on_done)
    threading.Thread(target=game_thread, daemon=True).start()
    while True:
        surface.wait_until(surface.has_room)
        while not steps:
            time.sleep(0.001)
        *older, newest = [steps.popleft() for _ in range(len(steps))]
        undecided.extend([*(step | {"discarded": True} for step in older), newest])
        frame = newest["frame"]
        stamps.stamp(frame, "submit_start")
        surface.draw(frame, 0)
        time.sleep(0.003)
        stamps.stamp(frame, "submit_end")
        stamps.stamp(frame, "present_start")
        surface.swap(frame)
        stamps.stamp(frame, "present_end")
        stamps.end_frame()
