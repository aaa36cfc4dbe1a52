"""Independent observers of where input went."""

import contextlib
import fcntl
import selectors
import struct
import threading
import time
from pathlib import Path

import evdev
from Xlib import X

_EVIOCSCLOCKID = 0x400445A0
_INPUT = X.KeyPressMask | X.KeyReleaseMask | X.ButtonPressMask | X.ButtonReleaseMask


class Bystander:
    """Another program's window, on top, which notes the keys and buttons that it gets."""

    def __init__(self, display, x, y, width, height, managed=False):
        self.display = display
        self.window = display.screen().root.create_window(
            *(x, y, width, height, 0, X.CopyFromParent),
            background_pixel=0,
            event_mask=_INPUT,
            override_redirect=not managed,
        )
        self.window.map()
        display.sync()
        self._events = []

    def received(self):
        self.display.sync()
        while self.display.pending_events():
            kind = self.display.next_event().type
            if X.KeyPress <= kind <= X.ButtonRelease:
                self._events.append(kind)
        return self._events


class SeatWitness:
    """While it is entered, notes every input device that appears and all that they send."""

    def __init__(self):
        self.events = []
        """(device name, code, value), without the SYN events."""
        self.stamps_ns = []
        """The kernel's time for each of them."""
        self.new_devices = []
        self._selector = selectors.DefaultSelector()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._open_new()
        self.new_devices.clear()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        self._read(0)
        for key in list(self._selector.get_map().values()):
            key.fileobj.close()
        self._selector.close()

    def _watch(self):
        while not self._done.is_set():
            self._open_new()
            self._read(0.1)

    def _open_new(self):
        known = {key.fileobj.path for key in self._selector.get_map().values()}
        for path in set(map(str, Path("/dev/input").glob("event*"))) - known:
            with contextlib.suppress(OSError):
                device = evdev.InputDevice(path)
                fcntl.ioctl(device.fd, _EVIOCSCLOCKID, struct.pack("i", time.CLOCK_MONOTONIC))
                self._selector.register(device, selectors.EVENT_READ)
                self.new_devices.append(device.name)

    def _read(self, timeout):
        for key, _ in self._selector.select(timeout):
            device = key.fileobj
            try:
                for event in device.read():
                    if event.type:
                        self.events.append((device.name, event.code, event.value))
                        self.stamps_ns.append(event.sec * 10**9 + event.usec * 1000)
            except OSError:
                self._selector.unregister(device)
                device.close()
