"""The Present requests themselves: when each serial was sent, and whether with vsync."""

import struct
import time

import numpy as np
from Xlib.display import Display

from latencyd.analysis.completions import ASYNC_OPTIONS
from latencyd.recording.sink import Sink
from latencyd.recording.streams import REQUESTS, SENT, Stream
from latencyd.x11 import present
from latencyd.x11.connection import Address
from latencyd.x11.record import Intercept
from latencyd.x11.server import unwrap_ms

# The server's time, then from the request: window, serial and options.
_LAYOUTS = {
    present.PIXMAP: struct.Struct("=I4xI4xI24xI"),
    present.PIXMAP_SYNCED: struct.Struct("=I4xI4xI40xI"),
}
# The server's time, then from CompleteNotify: kind, window and serial.
_EVENT = struct.Struct("=I10xB5xII")
_WORDS = struct.Struct("=6xH")


def decode(data: bytes, found: list[tuple[int, bool, int]]) -> np.ndarray:
    """Rows of time, window, serial and options."""
    rows: list[int] = []
    for _, is_request, offset in found:
        layout = _LAYOUTS.get(data[offset + 5])
        if is_request and layout and 4 + 4 * _WORDS.unpack_from(data, offset)[0] >= layout.size:
            rows += layout.unpack_from(data, offset)
    return np.array(rows, np.int64).reshape(-1, 4)


def decode_sent(data: bytes, found: list[tuple[int, bool, int]]) -> np.ndarray:
    """Rows of time, window and serial. Our connection asks for no other generic event."""
    events = (_EVENT.unpack_from(data, at) for _, is_request, at in found if not is_request)
    rows = [(ms, *ids) for ms, kind, *ids in events if kind == present.KIND_PIXMAP]
    return np.array(rows, np.int64).reshape(-1, 3)


class RequestProbe:
    """Records every client's: the game's window may not be known yet when it first presents.

    With `listener`, our own client that gets the completions, also when each of those was sent.
    """

    def __init__(
        self, address: Address, display: Display, opcode: int, sink: Sink, listener: int | None
    ) -> None:
        ranges = [{"ext_requests": (opcode, opcode, minor, minor)} for minor in _LAYOUTS]
        self._intercept = Intercept(address, display, ranges, listener)
        self._listening = listener is not None
        self._sink = sink
        self.last_async_ns: dict[int, int] = {}
        """By window, among the latest requests that had any."""

    def drain(self) -> bool:
        return self._intercept.wire.drain()

    def store(self) -> None:
        if not self._intercept.wire.received:
            return
        taken, now_ns = self._intercept.take(), time.monotonic_ns()
        requests = decode(*taken)
        self._keep(REQUESTS, requests, now_ns)
        if self._listening:
            self._keep(SENT, decode_sent(*taken), now_ns)
        _, window, _, options = requests.T
        if unsynced := set(window[options & ASYNC_OPTIONS != 0].tolist()):
            self.last_async_ns = dict.fromkeys(unsynced, now_ns)

    def close(self) -> None:
        self._intercept.wire.close()

    def _keep(self, stream: Stream, rows: np.ndarray, now_ns: int) -> None:
        if len(rows):
            types = {"window": np.uint32, "serial": np.uint32, "options": np.uint8}
            ids = zip(types.items(), rows.T[1:], strict=False)
            columns = {name: column.astype(kind) for (name, kind), column in ids}
            self._sink.extend(stream, time_ns=unwrap_ms(rows[:, 0], now_ns), **columns)
