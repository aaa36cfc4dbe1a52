"""Which of several swap chains is wanted."""

from typing import NamedTuple

from latencyd.errors import UsageError


class SwapChain(NamedTuple):
    """For a run, the address is the X window. Processes can share an address, such as 0x0."""

    address: int
    pid: int | None = None

    def __str__(self) -> str:
        return f"{self.address:#x}" if self.pid is None else f"{self.pid}:{self.address:#x}"


def parse_swap_chain(text: str) -> SwapChain:
    pid, _, address = text.rpartition(":")
    try:
        return SwapChain(int(address, 0), int(pid) if pid else None)
    except ValueError:
        raise UsageError(
            f"{text!r} does not name a swap chain.", "Write it as 0x2A70D2CAC00 or PID:ADDRESS."
        ) from None
