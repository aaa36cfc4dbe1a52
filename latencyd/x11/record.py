"""Other clients' requests, as the RECORD extension reports them."""

import struct
from collections.abc import Iterator
from typing import Any

from Xlib.display import Display
from Xlib.ext import record

from latencyd.errors import MeasureError
from latencyd.x11.connection import Address
from latencyd.x11.wire import GENERIC_EVENT, HEADER_BYTES, REPLY, Wire, packets

_START_TIMEOUT_S = 30
_NOTHING: dict[str, Any] = {
    "core_requests": (0, 0),
    "core_replies": (0, 0),
    "ext_requests": (0, 0, 0, 0),
    "ext_replies": (0, 0, 0, 0),
    "delivered_events": (0, 0),
    "device_events": (0, 0),
    "errors": (0, 0),
    "client_started": False,
    "client_died": False,
}
_HEADER = struct.Struct("=BB7x?2xI")
_REQUEST_WORDS = struct.Struct("=6xH")
_REPLY_WORDS = struct.Struct("=8xI")


class Intercept:
    """Watches every client, present and future, for the given ranges of the protocol.

    Of the client `events_of`, it watches the generic events that the server sends it instead.
    """

    def __init__(
        self,
        address: Address,
        display: Display,
        ranges: list[dict[str, Any]],
        events_of: int | None = None,
    ) -> None:
        self.wire = Wire(address)
        fields = {
            "opcode": display.display.get_extension_major(record.extname),
            "context": self.wire.new_id(),
        }
        wanted = {
            "element_header": record.FromServerTime | record.FromClientTime,
            "clients": [record.AllClients],
            "ranges": [_NOTHING | each for each in ranges],
        }
        self.wire.send((record.CreateContext, fields | wanted))
        if events_of is not None:
            events = _NOTHING | {"delivered_events": (GENERIC_EVENT, GENERIC_EVENT)}
            wanted |= {"clients": [events_of], "ranges": [events]}
            self.wire.send((record.RegisterClients, fields | wanted))
        self.wire.send((record.EnableContext, fields))
        if not self.wire.drain(_START_TIMEOUT_S):
            raise MeasureError("The X server does not answer.")

    def take(self) -> tuple[bytes, list[tuple[int, bool, int]]]:
        """The bytes read so far, and what `elements` finds in them."""
        data = bytes(self.wire.received)
        whole = list(packets(data))
        del self.wire.received[: whole[-1][1] if whole else 0]
        return data, list(elements(data, whole))


def elements(data: bytes, whole: list[tuple[int, int]]) -> Iterator[tuple[int, bool, int]]:
    """Each request, reply or event as (client, is a request, offset of the time before it)."""
    for start, end in whole:
        kind, category, swapped, client = _HEADER.unpack_from(data, start)
        if kind != REPLY or category > record.FromClient or swapped:
            continue
        is_request = category == record.FromClient
        offset = start + HEADER_BYTES
        while offset + (8 if is_request else 4 + HEADER_BYTES) <= end:
            if is_request:
                size = 4 * _REQUEST_WORDS.unpack_from(data, offset)[0]
            elif data[offset + 4] == REPLY:
                size = HEADER_BYTES + 4 * _REPLY_WORDS.unpack_from(data, offset)[0]
            else:
                size = HEADER_BYTES  # Longer events are cut to this.
            if not size or offset + 4 + size > end:
                break
            yield client, is_request, offset
            offset += 4 + size
