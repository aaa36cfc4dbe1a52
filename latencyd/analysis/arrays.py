"""Arrow columns as numpy arrays, and the array idioms that analysis shares.

Analysis holds times as float nanoseconds since the run's origin. That is exact for 104 days, and
lets NaN stand for unknown, which no arithmetic can turn into a plausible number.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

NONE = -1
"""In an array of row numbers: no row."""


def values(array: pa.Array) -> NDArray[Any]:
    """A numeric array without nulls. Arrow's own `to_numpy` would import pandas if it could."""
    return np.from_dlpack(array)


def column(table: pa.Table, name: str) -> NDArray[Any]:
    """A numeric column without nulls."""
    chunks = table[name].chunks or [pa.nulls(0, table[name].type)]
    return np.concatenate([values(chunk) for chunk in chunks])


def with_nan(nullable: pa.ChunkedArray) -> Floats:
    """A numeric column as floats, NaN where it is null, without importing pyarrow.compute."""
    parts = [np.empty(0)]
    for chunk in filter(len, nullable.chunks):
        validity, data = chunk.buffers()
        part = values(pa.Array.from_buffers(chunk.type, len(chunk), [None, data], 0, chunk.offset))
        if chunk.null_count:
            valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
            part = np.where(valid[chunk.offset : chunk.offset + len(chunk)], part, np.nan)
        parts.append(part)
    return np.concatenate(parts)


def since(origin_ns: int, time_ns: NDArray[Any]) -> Floats:
    relative = np.empty(len(time_ns))
    np.subtract(time_ns, origin_ns, out=relative, dtype=np.int64, casting="unsafe")
    return relative


def known(array: Floats) -> Floats:
    missing = np.isnan(array)
    return array[~missing] if missing.any() else array


def unknown(length: int) -> Floats:
    """A read-only array of NaN that takes no memory."""
    return np.broadcast_to(np.float64(np.nan), length)


def take(array: NDArray[Any], rows: Ints, missing: float = np.nan) -> NDArray[Any]:
    """`array[rows]`, with `missing` where the row is NONE."""
    if not len(array):
        return np.full(len(rows), missing)
    taken: NDArray[Any] = array[rows].astype(np.result_type(array, missing), copy=False)
    taken[rows < 0] = missing
    return taken


def steps(array: Floats) -> Floats:
    """Each element minus the one before it; NaN for the first."""
    return np.diff(array, prepend=np.nan)


def changes(array: NDArray[Any]) -> Flags:
    """Where an element differs from the one before it; true for the first."""
    changed = np.ones(len(array), bool)
    changed[1:] = array[1:] != array[:-1]
    return changed


def rises(array: NDArray[Any]) -> bool:
    return bool((array[1:] > array[:-1]).all())


def last_true(flags: Flags) -> Ints:
    """For each place, the nearest true one at or before it."""
    places = np.arange(len(flags))
    places[~flags] = NONE
    return np.maximum.accumulate(places, out=places)


def next_true(flags: Flags) -> Ints:
    """For each place, the nearest true one at or after it."""
    places = np.arange(len(flags))
    places[~flags] = len(flags)
    np.minimum.accumulate(places[::-1], out=places[::-1])
    places[places == len(flags)] = NONE
    return places


def in_order(times: Floats) -> Floats:
    """Times fit for searching: never falling, with each unknown one at its predecessor."""
    ordered: Floats = np.fmax.accumulate(times)
    ordered[np.isnan(ordered)] = -np.inf
    return ordered


def local_share(flags: Flags, reach: int) -> Floats:
    """The share of true among each element and `reach` neighbours on either side."""
    width = 2 * reach + 1

    def window_sums(counted: Flags) -> NDArray[np.int32]:
        total = np.cumsum(np.pad(counted, (reach + 1, reach)), dtype=np.int32)
        return total[width:] - total[:-width]

    share: Floats = window_sums(flags) / window_sums(np.ones(len(flags), bool))
    return share
