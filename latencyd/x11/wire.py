"""An X connection whose replies and events are read as bytes, to be decoded in bulk."""

import contextlib
import select
import struct
from collections.abc import Iterator
from typing import Any

from Xlib.error import ConnectionClosedError

from latencyd.errors import MeasureError
from latencyd.x11.connection import Address, connect_bare

ERROR, REPLY, GENERIC_EVENT = 0, 1, 35
HEADER_BYTES = 32
# A whole 16K screen at four bytes a pixel fits.
MAX_PACKET_BYTES = 1 << 29
_READ_BYTES = 1 << 18
_LENGTH = struct.Struct("=4xI")
_SEQUENCE = struct.Struct("=2xH")


def sequence_of(data: bytes | bytearray, offset: int) -> int:
    """The last request that the server had read when it sent this packet."""
    return int(_SEQUENCE.unpack_from(data, offset)[0])


def packets(data: bytes | bytearray) -> Iterator[tuple[int, int]]:
    """The start and end of each whole packet. Core events come between those asked for."""
    start, size = 0, len(data)
    length_at = _LENGTH.unpack_from
    while start + HEADER_BYTES <= size:
        end = start + HEADER_BYTES
        if data[start] in (GENERIC_EVENT, REPLY):
            end += 4 * length_at(data, start)[0]
            if end > size:
                if end - start > MAX_PACKET_BYTES:
                    raise MeasureError("The X server sent a packet of impossible size.")
                return
        yield start, end
        start = end


class Wire:
    """python-xlib makes the connection and encodes the requests; nothing else goes through it."""

    def __init__(self, address: Address) -> None:
        self._connection = connect_bare(address)
        self._socket = self._connection.socket
        self._socket.setblocking(False)
        self._sequence = 0
        self._scratch = memoryview(bytearray(_READ_BYTES))
        self.received = bytearray()
        """What has been read. The decoder deletes what it has used."""

    def fileno(self) -> int:
        return int(self._socket.fileno())

    @property
    def client(self) -> int:
        return int(self._connection.info.resource_id_base)

    def new_id(self) -> int:
        return int(self._connection.allocate_resource_id())

    def send(self, *requests: tuple[Any, dict[str, Any]]) -> int:
        """Send (request class, fields) pairs in one write. Returns the first one's number."""
        data = b"".join(kind._request.to_binary(**fields) for kind, fields in requests)
        first, self._sequence = self._sequence + 1, self._sequence + len(requests)
        self._socket.setblocking(True)
        try:
            self._socket.sendall(data)
        except OSError as error:
            raise ConnectionClosedError("server") from error
        self._socket.setblocking(False)
        return first & 0xFFFF

    def drain(self, wait_s: float = 0) -> bool:
        """Read all that is there, waiting this long for the first byte. True if there was any."""
        if wait_s:
            select.select([self], [], [], wait_s)
        before = len(self.received)
        with contextlib.suppress(BlockingIOError):
            count = _READ_BYTES
            while count == _READ_BYTES:
                try:
                    count = self._socket.recv_into(self._scratch)
                except ConnectionError:
                    count = 0
                if not count:
                    raise ConnectionClosedError("server")
                self.received += self._scratch[:count]
        return len(self.received) > before

    def close(self) -> None:
        self._socket.close()
