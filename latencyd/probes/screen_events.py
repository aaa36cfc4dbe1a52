"""One connection for the game's Present completions, its DAMAGE and reads of its pixels.

The server answers in order, so an image holds exactly the drawing whose events came before it.
"""

import select
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from Xlib import X
from Xlib.display import Display
from Xlib.ext import damage
from Xlib.protocol import request

from latencyd.errors import MeasureError
from latencyd.recording.sink import Sink
from latencyd.recording.streams import DAMAGE, FLIPS
from latencyd.units import MS, SECOND, US
from latencyd.x11 import present
from latencyd.x11.connection import Address
from latencyd.x11.server import unwrap_ms
from latencyd.x11.wire import ERROR, GENERIC_EVENT, HEADER_BYTES, REPLY, Wire, packets, sequence_of

DAMAGE_EVENT = np.dtype(
    {
        "names": ["sequence", "window", "time", "x", "y", "width", "height"],
        "formats": ["u2", "u4", "u4", "i2", "i2", "u2", "u2"],
        "offsets": [2, 4, 12, 16, 18, 20, 22],
        "itemsize": 32,
    }
)
_REPLY_TIMEOUT_NS = 30 * SECOND
# An event's arrival is known if we had looked this recently, or were woken for it alone.
_RECENT_NS = 2 * MS
_HISTORY = 64


@dataclass
class Decoded:
    flips: np.ndarray
    flip_ends: list[int]
    """Where in the bytes each completion ended."""
    damage: np.ndarray
    flips_before: list[int]
    replies: dict[int, tuple[bytes | None, int]] = field(default_factory=dict)
    """By request number: the data, or None for an error, and the damage events before it."""
    used: int = 0


def decode(
    data: bytes, present_opcode: int | None, damage_code: int | None, ignored: set[int]
) -> Decoded:
    """`ignored` are the numbers of requests whose damage reports are not drawing."""
    flips, flip_ends, rectangles, flips_before = [], [], [], []
    replies: dict[int, tuple[bytes | None, int]] = {}
    end = 0
    for start, end in packets(data):
        code = data[start]
        if code == GENERIC_EVENT:
            if (
                data[start + 1] == present_opcode
                and end - start == present.COMPLETE_EVENT.itemsize
                and data[start + 8] == present.COMPLETE_NOTIFY
                and data[start + 10] == present.KIND_PIXMAP
            ):
                flips.append(data[start:end])
                flip_ends.append(end)
        elif code == damage_code:
            if sequence_of(data, start) not in ignored:
                rectangles.append(data[start:end])
                flips_before.append(len(flips))
        elif code in (ERROR, REPLY):
            body = data[start + HEADER_BYTES : end] if code == REPLY else None
            replies[sequence_of(data, start)] = body, len(rectangles)
    return Decoded(
        np.frombuffer(b"".join(flips), present.COMPLETE_EVENT),
        flip_ends,
        np.frombuffer(b"".join(rectangles), DAMAGE_EVENT),
        flips_before,
        replies,
        end,
    )


class ScreenEvents:
    def __init__(self, address: Address, display: Display, sink: Sink) -> None:
        self._sink = sink
        self._wire = Wire(address)
        self._present = present.opcode(display)
        self._damage = display.query_extension(damage.extname)
        if self._damage:
            version = {"major_version": 1, "minor_version": 1}
            self._wire.send((damage.QueryVersion, {"opcode": self._damage.major_opcode} | version))
        self._damaged: tuple[int, int] | None = None
        self._ignored: set[int] = set()
        self._reads: list[tuple[int, int, bool]] = []
        self._looked_ns = 0
        self.flips = 0
        self.rectangles = 0
        self.frames = 0
        """Roughly: a count to tell by that the game goes on."""
        self.last_flip_ns = 0
        """When the newest completion was decoded."""
        self.last_untimed_ns = 0
        self.recent_ns: list[int] = []
        """The times of the latest frames."""
        self.on_damage: Callable[[int, np.ndarray], None] | None = None
        """Given the first row's number and the rectangles."""

    def fileno(self) -> int:
        return self._wire.fileno()

    @property
    def client(self) -> int:
        return self._wire.client

    def watch(self, window: int) -> None:
        """Events go only to the very window presented to, so each one is selected."""
        if self._present is not None:
            fields = {"event_id": self._wire.new_id(), "mask": present.COMPLETE_NOTIFY_MASK}
            self._wire.send(
                (present.SelectInput, {"opcode": self._present, "window": window} | fields)
            )

    def watch_drawing(self, window: int | None) -> None:
        """DAMAGE covers a window's children too."""
        if not self._damage or window == (self._damaged and self._damaged[0]):
            return
        opcode = {"opcode": self._damage.major_opcode}
        if self._damaged:
            self._wire.send((damage.DamageDestroy, opcode | {"damage": self._damaged[1]}))
        self._damaged = (window, self._wire.new_id()) if window else None
        if self._damaged:
            level = damage.DamageReportRawRectangles
            fields = opcode | {"damage": self._damaged[1], "drawable": window, "level": level}
            # Creation reports the whole window. The second request gives later reports another
            # number; the third's reply tells when the first number can be forgotten.
            self._ignored.add(
                self._wire.send(
                    (damage.DamageCreate, fields),
                    (request.NoOperation, {}),
                    (request.GetInputFocus, {}),
                )
            )

    def drain(self, woken: bool = False) -> bool:
        """True if anything came. `woken` means that it ended a wait for it just now."""
        if came := self._wire.drain():
            now_ns = time.monotonic_ns()
            recent = now_ns - self._looked_ns < _RECENT_NS
            self._reads.append((len(self._wire.received), now_ns * (recent or woken), recent))
        self._looked_ns = time.monotonic_ns()
        return came

    def store(self) -> dict[int, tuple[bytes | None, int]]:
        """Decode what was drained. Returns the replies, with the damage rows before each."""
        if not self._wire.received:
            return {}
        damage_code = self._damage.first_event if self._damage else None
        found = decode(bytes(self._wire.received), self._present, damage_code, self._ignored)
        del self._wire.received[: found.used]
        self._ignored -= {(number - 2) & 0xFFFF for number in found.replies}
        replies = {n: (body, self.rectangles + rows) for n, (body, rows) in found.replies.items()}
        now_ns = time.monotonic_ns()
        if len(found.damage):
            self._store_damage(found, now_ns)
        if len(found.flips):
            self._store_flips(found, now_ns)
        self._reads.clear()
        return replies

    def image(self, window: int, box: tuple[int, int, int, int]) -> tuple[bytes | None, int]:
        """The pixels of (x, y, width, height), None if unreadable, and the damage rows in them."""
        area = dict(zip(("x", "y", "width", "height"), box, strict=True))
        fields = {"format": X.ZPixmap, "drawable": window, "plane_mask": 0xFFFFFFFF}
        return self._await(self._wire.send((request.GetImage, fields | area)))

    def sync(self) -> None:
        """Store everything that the server has sent until now."""
        self._await(self._wire.send((request.GetInputFocus, {})))

    def close(self) -> None:
        self._wire.close()

    def _await(self, number: int) -> tuple[bytes | None, int]:
        deadline_ns = time.monotonic_ns() + _REPLY_TIMEOUT_NS
        while time.monotonic_ns() < deadline_ns:
            self.drain()
            if next(packets(self._wire.received), None) and (reply := self.store().get(number)):
                return reply
            if select.select([self], [], [], 1)[0]:
                self.drain(woken=True)
        raise MeasureError("The X server does not answer.")

    def _store_flips(self, found: Decoded, now_ns: int) -> None:
        flips = found.flips
        ust_ns = flips["ust"].astype(np.int64) * US
        shown = flips["mode"] != present.MODE_SKIP
        arrival_ns = self._arrivals(found.flip_ends, shown)
        columns = {name: flips[name].copy() for name in ("msc", "window", "serial", "mode")}
        self._sink.extend(FLIPS, time_ns=ust_ns, arrival_ns=arrival_ns, **columns)
        self.flips += len(flips)
        self.last_flip_ns = now_ns
        if not ust_ns.all():
            self.last_untimed_ns = now_ns
        self._remember(ust_ns[shown])

    def _arrivals(self, ends: list[int], shown: np.ndarray) -> np.ndarray:
        if not any(time_ns for _, time_ns, _ in self._reads):
            return np.zeros(len(ends), np.int64)
        read_ends, time_ns, recent = np.array(self._reads, np.int64).T
        read = np.searchsorted(read_ends, ends)
        alone = np.bincount(read, shown, len(read_ends)) <= 1
        arrival_ns: np.ndarray = (time_ns * (alone | (recent > 0)))[read]
        return arrival_ns

    def _store_damage(self, found: Decoded, now_ns: int) -> None:
        rectangles = found.damage
        time_ns = unwrap_ms(rectangles["time"].astype(np.int64), now_ns)
        names = ("window", "x", "y", "width", "height")
        self._sink.extend(
            DAMAGE,
            time_ns=time_ns,
            flips_before=np.array(found.flips_before, np.int64) + self.flips,
            **{name: rectangles[name].copy() for name in names},
        )
        if self.on_damage:
            self.on_damage(self.rectangles, rectangles)
        self.rectangles += len(rectangles)
        if now_ns - self.last_flip_ns > SECOND and not len(found.flips):
            previous_ns = self.recent_ns[-1] if self.recent_ns else 0
            self._remember(time_ns[np.diff(time_ns, prepend=previous_ns) > 0])

    def _remember(self, time_ns: np.ndarray) -> None:
        self.frames += len(time_ns)
        self.recent_ns = (self.recent_ns + time_ns[-_HISTORY:].tolist())[-_HISTORY:]
