"""A Perfetto trace: stages as slices, and a flow from each press to its flip.

An hour of frames is tens of millions of packets. So one packet of each kind is encoded with numbers
of fixed width, and numpy fills in copies of it. Field numbers are those of Perfetto's
protos/perfetto/trace: trace_packet.proto and track_event/*.proto.
"""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from latencyd.analysis.arrays import NONE, Floats, Ints, in_order, take
from latencyd.analysis.stages import path_stages
from latencyd.analysis.summary import Analysis
from latencyd.analysis.timeline import Frames
from latencyd.formats.tables import BATCH_ROWS

_TRACE_PACKET = 1
_TIMESTAMP, _SEQUENCE, _TRACK_EVENT, _TRACK_DESCRIPTOR = 8, 10, 11, 60
_ANNOTATION, _TYPE, _TRACK, _NAME, _FLOW, _TERMINATING_FLOW = 4, 9, 11, 23, 47, 48
_ANNOTATION_INT, _ANNOTATION_NAME = 4, 10
_UUID, _TRACK_NAME, _PARENT, _CHILD_ORDERING, _RANK = 1, 2, 5, 11, 12
_BEGIN, _END, _INSTANT = 1, 2, 3
_EXPLICIT_ORDER = 3
_ROOT = 1
_WIDE = 9
"""Bytes in a padded varint, which holds 63 bits."""
_MOST_LANES = 64


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode(errors="replace") if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _fixed64(number: int, value: int) -> bytes:
    return _varint(number << 3 | 1) + value.to_bytes(8, "little")


def _padded(values: Ints) -> np.ndarray:
    """A row of _WIDE bytes for each value."""
    digits = np.empty((len(values), _WIDE), np.uint8)
    for place in range(_WIDE):
        digits[:, place] = values >> 7 * place & 127 | (128 if place < _WIDE - 1 else 0)
    return digits


class _Trace:
    def __init__(self, file: BinaryIO, origin_ns: int, title: str) -> None:
        self.file, self.origin_ns, self.tracks = file, origin_ns, _ROOT
        root = _field(_UUID, _ROOT) + _field(_TRACK_NAME, title)
        self._describe(root + _field(_CHILD_ORDERING, _EXPLICIT_ORDER))

    def _describe(self, descriptor: bytes) -> None:
        self.file.write(_field(_TRACE_PACKET, _field(_TRACK_DESCRIPTOR, descriptor)))

    def track(self, name: str) -> int:
        self.tracks += 1
        identity = _field(_UUID, self.tracks) + _field(_TRACK_NAME, name)
        self._describe(identity + _field(_PARENT, _ROOT) + _field(_RANK, self.tracks))
        return self.tracks

    def packets(
        self, track: int, kind: int, time: Floats, more: bytes = b"", frame: Ints | None = None
    ) -> np.ndarray:
        """A row of bytes for each time. The frame's number and then the time come last."""
        event = _field(_TYPE, kind) + _field(_TRACK, track) + more
        if frame is not None:
            number = _varint(_ANNOTATION_INT << 3) + bytes(_WIDE)
            event += _field(_ANNOTATION, _field(_ANNOTATION_NAME, "frame") + number)
        stamp = _varint(_TIMESTAMP << 3) + bytes(_WIDE)
        packet = _field(_TRACE_PACKET, _field(_SEQUENCE, 1) + _field(_TRACK_EVENT, event) + stamp)
        rows = np.tile(np.frombuffer(packet, np.uint8), (len(time), 1))
        rows[:, -_WIDE:] = _padded(np.rint(time).astype(np.int64) + self.origin_ns)
        if frame is not None:
            rows[:, -len(stamp) - _WIDE : -len(stamp)] = _padded(frame)
        return rows

    def instants(
        self, track: int, name: str, time: Floats, frame: Ints | None = None, more: bytes = b""
    ) -> None:
        for start in range(0, len(time), BATCH_ROWS):
            rows = slice(start, start + BATCH_ROWS)
            numbers = None if frame is None else frame[rows]
            event = _field(_NAME, name) + more
            self.file.write(self.packets(track, _INSTANT, time[rows], event, numbers).tobytes())

    def slices(self, name: str, start: Floats, end: Floats, frame: Ints) -> None:
        """Slices on one track must not overlap, so frames in flight take turns on several."""
        still_open = np.arange(len(start)) - np.searchsorted(in_order(end), start, "right")
        lanes = int(np.clip(still_open.max() + 1, 1, _MOST_LANES))
        del still_open
        for lane in range(lanes):
            track = self.track(name)
            for first in range(lane, len(start), lanes * BATCH_ROWS):
                rows = slice(first, first + lanes * BATCH_ROWS, lanes)
                opens = self.packets(track, _BEGIN, start[rows], _field(_NAME, name), frame[rows])
                self.file.write(np.hstack([opens, self.packets(track, _END, end[rows])]).tobytes())


def write_trace(analysis: Analysis, file: BinaryIO) -> None:
    timeline = analysis.timeline
    frames = timeline.frames
    title = analysis.recording.description.get("game", {}).get("title") or "game"
    # Another tool's clock may begin at 0, and Perfetto takes no time before that.
    earliest = min(np.nanmin(each, initial=0) for each in (frames.swap, *frames.stages.values()))
    trace = _Trace(file, max(timeline.origin_ns, -int(earliest)), str(title))

    if marks := [(time, name) for time, name in timeline.marks if time >= 0]:
        track = trace.track("marks")
        for time, name in marks:
            trace.instants(track, name, np.array([time]))
    flows = _presses(trace, analysis)
    counted = timeline.pick(np.arange(len(frames.at)), frames.at)
    for name, start, end in _spans(frames):
        rows = counted[(end > start)[counted]]
        if len(rows):
            trace.slices(name, start[rows], end[rows], frames.number[rows])
    if timeline.source is None and "present_start" in frames.stages:
        rows = counted[~np.isnan(frames.swap[counted])]
        trace.instants(trace.track("swap calls"), "swap", frames.swap[rows], frames.number[rows])
    _flips(trace, analysis, flows)


def _spans(frames: Frames) -> Iterator[tuple[str, Floats, Floats]]:
    given = set()
    for name, start, end in path_stages(frames):
        given.add(name)
        yield name, start, end
    for name, start in frames.stages.items():
        stem = name.removesuffix("_start")
        if stem != name and stem not in given and f"{stem}_end" in frames.stages:
            yield "swap" if stem == "present" else stem, start, frames.stages[f"{stem}_end"]


def _presses(trace: _Trace, analysis: Analysis) -> dict[float, list[int]]:
    """Returns the flows that end at each screen time."""
    presses = analysis.presses
    rows = presses.measured(analysis.timeline)
    tracks = {
        device: trace.track(f"{device} presses") for device in sorted({*presses.device[rows]})
    }
    flows: dict[float, list[int]] = {}
    for flow, row in enumerate(rows, 1):
        name, more = f"{presses.device[row]} press", b""
        if not np.isnan(presses.screen[row]):
            flows.setdefault(presses.screen[row], []).append(flow)
            more = _fixed64(_FLOW, flow)
        elif not presses.answered[row]:
            name += " (unanswered)"
        trace.instants(tracks[presses.device[row]], name, presses.time[row : row + 1], more=more)
    return flows


def _flips(trace: _Trace, analysis: Analysis, flows: dict[float, list[int]]) -> None:
    timeline = analysis.timeline
    if timeline.source is None:
        return
    shown = timeline.shown
    track = trace.track(f"screen ({timeline.source})")
    plain = np.zeros(len(shown.time), bool)
    for rows in timeline.slices(shown.at):
        plain[rows] = ~np.isnan(shown.time[rows])
    number = take(timeline.frames.number, shown.frame, NONE)
    # A press's flip is written even if it comes after the end of the span.
    for row in np.flatnonzero(np.isin(shown.time, list(flows))):
        ends = b"".join(_fixed64(_TERMINATING_FLOW, f) for f in flows.pop(shown.time[row], []))
        one = slice(row, row + 1)
        trace.instants(
            track, "flip", shown.time[one], number[one] if number[row] >= 0 else None, ends
        )
        plain[row] = False
    matched = plain & (shown.frame != NONE)
    trace.instants(track, "flip", shown.time[matched], number[matched])
    trace.instants(track, "flip", shown.time[plain & ~matched])
    trace.instants(track, "dropped", timeline.pick(timeline.dropped_at, timeline.dropped_at))
