import os
import threading
import time
from pathlib import Path

from latencyd.probes.load import LoadProbe
from latencyd.recording.load_streams import THREADS
from latencyd.recording.model import MemorySink
from latencyd.units import MS, SECOND
from tests.gpu.tree import write


def test_a_real_thread_is_charged_the_time_that_its_own_clock_shows():
    sink, used_ns = MemorySink(), []
    probe = LoadProbe(sink, lambda: {os.getpid(), 2**22 + 1})
    turn = threading.Barrier(2)

    def work():
        Path(f"/proc/self/task/{threading.get_native_id()}/comm").write_bytes(b"render ) \xff")
        turn.wait()
        turn.wait()
        began_ns = time.thread_time_ns()
        while time.thread_time_ns() - began_ns < 200 * MS:
            pass
        used_ns.append(time.thread_time_ns() - began_ns)
        turn.wait()
        turn.wait()

    worker = threading.Thread(target=work)
    worker.start()
    turn.wait()
    probe.poll(SECOND)
    turn.wait()
    turn.wait()
    probe.poll(2 * SECOND)
    turn.wait()
    worker.join()
    [row] = [r for r in sink.recording().table(THREADS).to_pylist() if r["tid"] == worker.native_id]
    assert (row["thread"], row["span_ns"]) == ("render ) \ufffd", SECOND)
    assert abs(row["run_ns"] - used_ns[0]) < 20 * MS


def test_idle_new_and_vanished_threads_and_the_rate_limit(tmp_path):
    sink, asked = MemorySink(), []
    probe = LoadProbe(sink, lambda: asked.append(1) or {7}, str(tmp_path))

    def poll(now_ms, **run_ms):
        for name, spent in run_ms.items():
            write(
                tmp_path / f"7/task/{ord(name)}", {"schedstat": f"{spent * MS} 0 1", "comm": name}
            )
        probe.poll(now_ms * MS)

    poll(1000, a=5000, b=70)
    poll(1100, a=5090)
    poll(1500, a=5450, b=71, c=9000)
    assert len(asked) == 1
    poll(4000, b=3)
    (tmp_path / "7").rename(tmp_path / "gone")
    poll(7000)
    rows = sink.recording().table(THREADS).to_pylist()
    assert [(r["thread"], r["run_ns"] / MS, r["span_ns"] / MS) for r in rows] == [
        ("a", 450, 500),
        ("c", 0, 2500),
    ]
