"""What the recorder asks of a probe."""

from typing import Protocol


class Probe(Protocol):
    def poll(self, now_ns: int) -> None:
        """Put what is new into the sink, without blocking. Called several times a second."""

    def close(self) -> None: ...
