"""What every driver's GPU offers."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, Protocol

Method = Literal["prefer-maximum", "locked"]
Pids = Callable[[], set[int]]
Sample = dict[str, float | int | str | None]


def system_root() -> Path:
    """The folder that holds sys/, proc/ and dev/shm/. Tests point it at a tree of their own."""
    return Path(os.environ.get("LATENCYD_GPU_ROOT") or "/")


class Setting(Protocol):
    """One driver setting that holds clocks up. Methods raise MeasureError, with the fix."""

    name: str

    def check(self) -> None:
        """Raise if it plainly cannot be changed. Changes nothing."""

    def held(self) -> str:
        """The value that holds the clocks."""

    def read(self) -> str | None:
        """The value now, or None if the driver never tells."""

    def restorable(self, previous: str, held: str) -> bool:
        """Whether a hold can have set `held`, and `write` can put `previous` back exactly."""

    def write(self, value: str) -> None:
        """If this raises, nothing has changed."""

    def shows(self, value: str) -> bool:
        """Whether the GPU is seen to be at this value."""


class Gpu(Protocol):
    address: str
    """On the PCI bus, as sysfs spells it."""
    name: str
    driver: str

    def setting(self, method: Method) -> Setting: ...

    def sample(self, clients: Sequence[Path]) -> Sample:
        """Columns of the GPU stream, given the game's fdinfo files. Never raises."""
