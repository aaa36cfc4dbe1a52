"""How soon the presses give a tight median, and what the pacer gains."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from latencyd.analysis.summary import analyse
from latencyd.recording.reader import read_run
from rigs.benchmarks.common import LATENCYD, Row, measure

_RUNS = 30
_GAME = ("--headless", "--", LATENCYD, "game")


def _latency(summary: Any) -> Any:
    return summary["latency"]["key"]["input_to_screen_ms"]


def spread(folder: Path) -> Iterator[Row]:
    found: dict[str, list[Any]] = {"even": [], "random": []}
    everything = []
    for index in range(_RUNS):
        for gaps, runs in found.items():
            run = folder / f"{gaps}-{index}"
            runs.append(_latency(measure(run, "--mode", "reflex", "--gaps", gaps, *_GAME)))
            analysis = analyse(read_run(run))
            everything += list(
                analysis.presses.latency[analysis.presses.measured(analysis.timeline)]
            )
    even, uneven = (statistics.stdev(run["p50"] for run in runs) for runs in found.values())
    yield Row("Spread of the median, against random gaps", even, uneven, "ms", 0.5)
    truth = np.nanmedian(everything) / 1e6
    covered = sum(run["p50_ci"][0] <= truth <= run["p50_ci"][1] for run in found["even"])
    note = f"the truth is the median of all {len(everything)} presses"
    yield Row(
        "  runs whose 95% interval covers the truth", covered, _RUNS, "", 0.9, note, at_least=True
    )


def time_to_precision(folder: Path) -> Iterator[Row]:
    seconds: dict[str, list[float]] = {"even": [], "random": []}
    presses: dict[str, list[float]] = {"even": [], "random": []}
    for index in range(3):
        for gaps in seconds:
            flags = ("--mode", "reflex", "--precision", 0.5, "--presses", 5000, "--gaps", gaps)
            summary = measure(folder / f"{gaps}-{index}", *flags, *_GAME)
            seconds[gaps].append(summary["duration_s"])
            presses[gaps].append(summary["latency"]["key"]["sent"])
    even, uneven = map(statistics.median, seconds.values())
    note = "{} presses against {}".format(*map(statistics.median, presses.values()))
    yield Row("Time to ±0.5 ms, against random gaps", even, uneven, "s", 0.25, note)


def pacer(folder: Path) -> Iterator[Row]:
    start_s = time.monotonic()
    sides = json.loads(subprocess.check_output([LATENCYD, "demo", "--json", "--output", folder]))
    took_s = time.monotonic() - start_s
    paced, stock = (_latency(sides[side])["p50"] for side in ("reflex", "stock"))
    note = f"the demo took {took_s:.0f} s"
    yield Row("Paced median latency, against stock", paced, stock, "ms", 0.4, note, took_s < 30)

    unsynced = ("--mode", "reflex", "--start", 1, "--duration", 6, *_GAME, "--sync", "immediate")
    even = measure(folder / "even", *unsynced, "--work", "2-8", "--even")
    plain = measure(folder / "plain", *unsynced, "--work", "2-8")
    judder, before = (each["display"]["judder_ms"]["mean"] for each in (even, plain))
    note = f"the hold adds {even['stages_ms']['hold']['mean']:.1f} ms"
    yield Row("Judder with even delivery, against without", judder, before, "ms", 0.333, note)
