"""CapFrameX's JSON: PresentMon's early columns as arrays, for each of one or more runs."""

import json
from typing import Any, BinaryIO

import numpy as np

from latencyd.analysis.arrays import Floats, known
from latencyd.errors import UsageError
from latencyd.formats import presentmon
from latencyd.formats.delimited import Columns, column_key
from latencyd.formats.imported import Import, no_frames
from latencyd.formats.swap_chains import SwapChain

MAX_BYTES = 1 << 29
_BETWEEN_RUNS_S = 1


def read(file: BinaryIO, head: bytes, wanted: SwapChain | None) -> Import:
    text = bytearray(head)
    while more := file.read(1 << 20):
        text += more
        if len(text) > MAX_BYTES:
            raise UsageError(f"it is larger than {MAX_BYTES >> 20} MiB, the limit for JSON.")
    try:
        document = _by_key(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not whole JSON: {error}.") from None
    if not isinstance(document.get("runs"), list):
        raise UsageError(
            "it is JSON, but not a CapFrameX capture: it has no Runs.",
            "For a run of latencyd's, name its folder.",
        )
    runs = [_arrays(_by_key(_by_key(run).get("capturedata"))) for run in document["runs"]]
    runs = [run for run in runs if len(run.get("msbetweenpresents", ()))]
    if not runs:
        raise no_frames()

    # Each run's clock starts afresh. Laid a little apart, they have a gap between them.
    end_s = None
    for run in runs:
        clock = run.setdefault("timeinseconds", np.cumsum(run["msbetweenpresents"]) / 1000)
        if end_s is not None:
            clock += end_s + _BETWEEN_RUNS_S + run["msbetweenpresents"][0] / 1000 - clock[0]
        end_s = clock[-1]
    shared = set.intersection(*map(set, runs))
    numbers = {key: np.concatenate([run[key] for run in runs]) for key in shared}
    info = _by_key(document.get("info"))
    facts = {key: value for key, value in info.items() if isinstance(value, str)}
    return presentmon.convert("CapFrameX", Columns(numbers), facts, wanted, len(runs))


def _by_key(value: Any) -> dict[str, Any]:
    return {column_key(k): v for k, v in value.items()} if isinstance(value, dict) else {}


def _arrays(data: dict[str, Any]) -> dict[str, Floats]:
    arrays = {}
    for key in sorted(presentmon.NUMBERS & data.keys()):
        if not data[key]:
            continue
        try:
            array = np.fromiter((np.nan if cell is None else cell for cell in data[key]), float)
        except (TypeError, ValueError, OverflowError):
            raise UsageError(f"its {key} is not a list of numbers.") from None
        # CapFrameX fills a column that its capture lacked with zeros.
        if known(array).any() or key == "dropped":
            arrays[key] = array
    if len({len(array) for array in arrays.values()}) > 1:
        raise UsageError("the arrays of its CaptureData differ in length.")
    return arrays
