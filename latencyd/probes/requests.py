"""The Present requests themselves: when each serial was sent, and whether with vsync."""

import struct
import time

import numpy as np
from Xlib.display import Display

from latencyd.analysis.completions import ASYNC_OPTIONS
from latencyd.recording.sink import Sink
from latencyd.recording.streams import REQUESTS
from latencyd.x11 import present
from latencyd.x11.connection import Address
from latencyd.x11.record import Intercept
from latencyd.x11.server import unwrap_ms

# The server's time, then from the request: window, serial and options.
_LAYOUTS = {
    present.PIXMAP: struct.Struct("=I4xI4xI24xI"),
    present.PIXMAP_SYNCED: struct.Struct("=I4xI4xI40xI"),
}
_WORDS = struct.Struct("=6xH")


def decode(data: bytes, found: list[tuple[int, bool, int]]) -> np.ndarray:
    """Rows of time, window, serial and options."""
    rows: list[int] = []
    for _, is_request, offset in found:
        layout = _LAYOUTS.get(data[offset + 5])
        if is_request and layout and 4 + 4 * _WORDS.unpack_from(data, offset)[0] >= layout.size:
            rows += layout.unpack_from(data, offset)
    return np.array(rows, np.int64).reshape(-1, 4)


class RequestProbe:
    """Records every client's: the game's window may not be known yet when it first presents."""

    def __init__(self, address: Address, display: Display, opcode: int, sink: Sink) -> None:
        ranges = [{"ext_requests": (opcode, opcode, minor, minor)} for minor in _LAYOUTS]
        self._intercept = Intercept(address, display, ranges)
        self._sink = sink
        self.last_async_ns: dict[int, int] = {}
        """By window, among the latest requests that had any."""

    def drain(self) -> bool:
        return self._intercept.wire.drain()

    def store(self) -> None:
        if not self._intercept.wire.received:
            return
        time_ms, window, serial, options = decode(*self._intercept.take()).T
        if not len(window):
            return
        now_ns = time.monotonic_ns()
        self._sink.extend(
            REQUESTS,
            time_ns=unwrap_ms(time_ms, now_ns),
            window=window.astype(np.uint32),
            serial=serial.astype(np.uint32),
            options=options.astype(np.uint8),
        )
        if unsynced := set(window[options & ASYNC_OPTIONS != 0].tolist()):
            self.last_async_ns = dict.fromkeys(unsynced, now_ns)

    def close(self) -> None:
        self._intercept.wire.close()
