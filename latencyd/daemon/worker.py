"""Work that touches a display runs in a forked process, which can hang or leak and be ended."""

import asyncio
import contextlib
import ctypes
import gc
import json
import os
import select
import signal
import socket
import stat
import time
import traceback
from collections.abc import Callable, Collection
from typing import Any

from latencyd.errors import LatencydError

Message = dict[str, Any]

_PR_SET_PDEATHSIG = 1
_MAX_MESSAGE_BYTES = 1 << 17
_MAX_TEXT = 4000


def failure(error: BaseException) -> Message:
    """An error as the API gives it."""
    if not isinstance(error, LatencydError):
        error = LatencydError(f"The daemon failed: {error!r}.", "Its log has the details.")
    cause, remedy = error.cause[:_MAX_TEXT], error.remedy[:_MAX_TEXT]
    return {"cause": cause, "remedy": remedy, "exit_status": error.exit_status}


def die_with(parent: int) -> None:
    """An orphan would keep the virtual devices alive, with whatever keys were down."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


class Channel:
    """JSON messages, each with at most one descriptor."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end

    def fileno(self) -> int:
        return self._end.fileno()

    def send(self, message: Message, descriptor: int | None = None) -> None:
        descriptors = [] if descriptor is None else [descriptor]
        socket.send_fds(self._end, [json.dumps(message).encode()], descriptors)

    def receive(self, timeout_s: float = 0) -> tuple[Message, int | None] | None:
        """Raises EOFError once the other process has gone."""
        if not select.select([self], [], [], timeout_s)[0]:
            return None
        try:
            data, descriptors, _, _ = socket.recv_fds(self._end, _MAX_MESSAGE_BYTES, 1)
        except ConnectionResetError:
            # It left messages of ours unread. Those that it sent are still to come.
            return self.receive()
        if not data:
            raise EOFError
        return json.loads(data), next(iter(descriptors), None)

    def close(self) -> None:
        self._end.close()


def fork(work: Callable[[], None], channel: Channel) -> int:
    """The child never returns. It reports a crash on the channel."""
    parent = os.getpid()
    if pid := os.fork():
        return pid
    try:
        die_with(parent)
        work()
    except BaseException as error:
        trace = traceback.format_exc()[-_MAX_TEXT:]
        channel.send({"event": "crashed", "error": failure(error), "traceback": trace})
    finally:
        os._exit(0)


class Worker:
    """The daemon's side. Forking spares each run the imports, and lends it the devices."""

    def __init__(
        self, work: Callable[[Channel], None], keep: Collection[int] = (), devices: bool = False
    ) -> None:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.setblocking(False)
        self._channel = Channel(ours)
        self._heard_s = time.monotonic()

        def begin() -> None:
            _leave_the_daemon({theirs.fileno(), *keep}, devices)
            work(Channel(theirs))

        with theirs:
            self.pid = fork(begin, Channel(theirs))

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self._heard_s

    def tell(self, message: Message, descriptor: int | None = None) -> None:
        """A worker that is dead or takes no messages is noticed by its silence."""
        with contextlib.suppress(OSError):
            self._channel.send(message, descriptor)

    async def receive(self, timeout_s: float) -> Message | None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._channel, readable.set)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    await readable.wait()
        finally:
            loop.remove_reader(self._channel)
        if received := self._channel.receive():
            self._heard_s = time.monotonic()
        return received[0] if received else None

    def end(self) -> bool:
        """Whether it had ended by itself."""
        os.kill(self.pid, signal.SIGKILL)
        self._channel.close()
        return os.waitpid(self.pid, 0)[1] == 0


def _leave_the_daemon(keep: set[int], devices: bool) -> None:
    """Let go of other clients' connections and, unless they are lent, of the devices."""
    gc.freeze()
    signal.set_wakeup_fd(-1)
    # The daemon says when to stop. The helpers that release keys and clocks inherit this, and so
    # outlive the signal that systemd sends to all of a dead service's processes.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGABRT):
        signal.signal(number, signal.SIG_IGN)
    # The numbers stay taken, since the daemon's objects still hold them.
    nothing = os.open(os.devnull, os.O_RDONLY)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - keep - {0, 1, 2, nothing}:  # noqa: PTH208
        with contextlib.suppress(OSError):
            if not (stat.S_ISCHR(os.fstat(descriptor).st_mode) and devices):
                os.dup2(nothing, descriptor, inheritable=False)
