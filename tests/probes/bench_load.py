"""CPU time of the GPU and load probes: python -m tests.probes.bench_load"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from latencyd.probes.gpu import GpuProbe
from latencyd.probes.load import LoadProbe
from latencyd.recording.model import MemorySink
from latencyd.units import MS
from tests.gpu.tree import Tree

SECONDS = 60
GAME = """
import sys, threading, time
for _ in range(int(sys.argv[1]) - 1):
    threading.Thread(target=time.sleep, args=(999,), daemon=True).start()
while True:
    time.sleep(0.008)
    sum(range(20_000))
"""


def measure(root, small, large):
    Tree(root).amd()
    (root / "proc").symlink_to("/proc")
    sink = MemorySink()
    probes = {
        "GPU, AMD's files": GpuProbe(sink, lambda: {small.pid}, root),
        "8 threads": LoadProbe(sink, lambda: {small.pid}),
        "200 threads": LoadProbe(sink, lambda: {large.pid}),
    }
    cost_ns, end = dict.fromkeys(probes, 0), time.monotonic() + SECONDS
    while time.monotonic() < end:
        time.sleep(0.1)
        for name, probe in probes.items():
            began_ns = time.thread_time_ns()
            probe.poll(time.monotonic_ns())
            cost_ns[name] += time.thread_time_ns() - began_ns
    for name, spent_ns in cost_ns.items():
        print(f"{name}: {spent_ns / MS / SECONDS:.2f} ms a second")


if __name__ == "__main__":
    games = [subprocess.Popen([sys.executable, "-c", GAME, count]) for count in ("8", "200")]
    try:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), *games)
    finally:
        for game in games:
            game.kill()
