"""Looks out for the marks that `--start` and `--until` name."""

from latencyd.measure.options import Options, mark_name
from latencyd.probes.stamps import StampProbe

_MAX_SEEN = 20


class Marks:
    def __init__(self, options: Options) -> None:
        self._start, self._until = mark_name(options.start), mark_name(options.until)
        self.start_ns: int | None = None
        self.until_ns: int | None = None
        self.seen: list[str] = []
        """The first few names, to show when the one wanted never comes."""

    def note(self, time_ns: int, name: str) -> None:
        if name not in self.seen and len(self.seen) < _MAX_SEEN:
            self.seen.append(name)
        if self._start and self.start_ns is None:
            self.start_ns = time_ns if name == self._start else None
        elif name == self._until and self.until_ns is None:
            self.until_ns = time_ns

    def read(self, stamps: StampProbe | None) -> None:
        while stamps and stamps.fresh_marks:
            self.note(*stamps.fresh_marks.popleft())
