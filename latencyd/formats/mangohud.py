"""MangoHud logs. Their times are between swap calls, so they give no display figures."""

from itertools import pairwise
from typing import BinaryIO

import numpy as np

from latencyd.analysis.arrays import Floats, known
from latencyd.analysis.stats import median
from latencyd.errors import UsageError
from latencyd.formats.delimited import Header, column_key, read_columns
from latencyd.formats.imported import Import, check_span, nanoseconds, no_frames
from latencyd.units import MS

_SENSORS = {
    "gpucoreclock": "core_mhz",
    "gpumemclock": "memory_mhz",
    "gpuload": "load_pct",
    "gpupower": "power_w",
    "gputemp": "temperature_c",
}
_SYSTEM = ("os", "cpu", "gpu", "kernel", "driver", "cpuscheduler")
_CLOCK_TOLERANCE = 0.1


def is_header(keys: set[str]) -> bool:
    return {"fps", "frametime"} <= keys


def read(file: BinaryIO, header: Header) -> Import:
    if "elapsed" not in header.keys:
        raise UsageError(
            "it has no elapsed column, which tells a log of every frame from a log of samples."
        )
    columns = read_columns(file, header, ["fps", "frametime", "elapsed", *_SENSORS])
    numbers = columns.numbers
    # MangoHud logs a frame time of 0 until it has seen two swaps.
    usable = (numbers["frametime"] > 0) & np.isfinite(numbers["elapsed"])
    if not usable.any():
        raise no_frames()
    log = Import("MangoHud")
    log.damaged(columns.damage)
    if not usable.all():
        if holes := np.count_nonzero(~usable[usable.argmax() :]):
            log.damaged(columns.damage or f"rows without a frame time were left out ({holes}).")
        numbers = {key: each[usable] for key, each in numbers.items()}
    frame_ms = numbers.pop("frametime")
    frame_ms /= _units_per_ms(frame_ms, numbers.pop("fps"))
    elapsed_ms = numbers.pop("elapsed")
    elapsed_ms /= MS
    check_span(frame_ms.sum() + np.abs(elapsed_ms).max())

    if _is_sampled(frame_ms, elapsed_ms):
        time_ns = _samples(log, frame_ms, elapsed_ms)
    else:
        # The first row's frame began at a swap that has no row of its own.
        swaps_ns = np.zeros(len(frame_ms) + 1, np.int64)
        time_ns = np.cumsum(nanoseconds(frame_ms), out=swaps_ns[1:])
        log.stamp("present_start", np.arange(len(swaps_ns)), swaps_ns)
        log.describe(counts={"presented": len(frame_ms)})
    log.sensors(time_ns, {_SENSORS[key]: each for key, each in numbers.items()})
    machine = _machine(header)
    log.describe(machine=machine, gpu={"name": machine.get("gpu")})
    return log


def _units_per_ms(frame_time: Floats, fps: Floats) -> int:
    """Microseconds up to version 0.6.8, milliseconds later."""
    stride = max(1, len(fps) // 1000)
    product = median(frame_time[::stride] * fps[::stride] / 1000)
    for units in (1, 1000):
        if units / 3 < product < units * 3:
            return units
    raise UsageError("its fps and frametime columns disagree, so the unit of time is unknown.")


def _is_sampled(frame_ms: Floats, elapsed_ms: Floats) -> bool:
    # Leaving out steps back allows for a last line cut short, and for logs joined end to end.
    step_ms = np.diff(elapsed_ms)
    forward = step_ms >= 0
    passed_ms = step_ms.sum(where=forward)
    return bool(abs(frame_ms[1:].sum(where=forward) - passed_ms) > _CLOCK_TOLERANCE * passed_ms)


def _samples(log: Import, frame_ms: Floats, elapsed_ms: Floats) -> np.ndarray:
    """Each sample is a pair of swaps, with a gap before it."""
    end_ns = nanoseconds(np.maximum.accumulate(elapsed_ms))
    start_ns = end_ns - nanoseconds(frame_ms)
    frame = np.arange(2 * len(end_ns))
    log.stamp("present_start", frame, np.column_stack([start_ns, end_ns]).ravel())
    log.gaps(frame[::2].copy(), start_ns, np.ones(len(end_ns), bool))
    log.describe(counts={"presented": None}, sampled=True)
    log.warn(
        "sampled_log",
        f"This log holds a sample every {median(known(np.diff(elapsed_ms))):.0f} ms, not every "
        "frame, so it gives no jitter or frame count, and its lows and percentiles miss the "
        "hitches between samples. Log with log_interval=0.",
    )
    return end_ns


def _machine(header: Header) -> dict[str, str]:
    lines = [cells for cells in header.above if any(cells)]
    for names, cells in pairwise(lines):
        keys = [column_key(name) for name in names]
        if keys[:2] == ["os", "cpu"]:
            # MangoHud does not quote, so a comma in a name shifts the cells after it.
            shifted = any(cells[len(list(filter(None, keys))) :])
            facts = {} if shifted else dict(zip(keys, cells, strict=False))
            return {key: facts[key] for key in _SYSTEM if facts.get(key)}
    return {}
