"""Hands a game its input at the last moment, and stamps which frame took it."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from latencyd.game.stamps import Stamps

Press = TypeVar("Press")


class InputLatch(Generic[Press]):
    """Keeps presses from any thread until a step takes them, so that none is too short to count.

    `poll` reads the game's event sources and calls `press`.
    """

    def __init__(self, stamps: Stamps, poll: Callable[[], None] | None = None) -> None:
        self._stamps, self._poll = stamps, poll
        self._waiting: deque[tuple[str, Press]] = deque()

    def press(self, device: str, press: Press) -> None:
        """`device` is key, mouse or pad."""
        self._waiting.append((device, press))

    def take(self, frame: int) -> list[Press]:
        """Call right before the step."""
        self._stamps.stamp(frame, "input_sample")
        if self._poll:
            self._poll()
        taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
        for device, _ in taken:
            self._stamps.stamp(frame, "input", device)
        return [press for _, press in taken]
