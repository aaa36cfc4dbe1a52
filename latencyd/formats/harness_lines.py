"""The harness's text files, in which damaged lines occur."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from latencyd.analysis.arrays import Ints
from latencyd.errors import UsageError
from latencyd.formats.delimited import HEAD_BYTES, MAX_ROWS
from latencyd.units import SECOND

_MAX_COMMENTS = 1000


class Lines:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damaged: Counter[str] = Counter()
        self.comments: defaultdict[str, list[str]] = defaultdict(list)

    def present(self) -> list[Path]:
        return [*self.folder.glob("pzopt-*.out"), *self.folder.glob("*.txt")]

    def matching(self, name: str, pattern: str) -> Iterator[tuple[str, ...]]:
        """The groups of each line that matches, once its blanks are single. None is damaged."""
        path, expected = self.folder / name, re.compile(pattern, re.ASCII)
        if not path.is_file():
            return
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for count, line in enumerate(iter(lambda: file.readline(HEAD_BYTES), "")):
                if len(line) == HEAD_BYTES or count > MAX_ROWS:
                    raise UsageError(f"its {name} has an endless line, or too many.")
                text, _, comment = " ".join(line.split()).partition("#")
                if comment and len(self.comments[name]) < _MAX_COMMENTS:
                    self.comments[name].append(comment.strip())
                if found := text and expected.fullmatch(text.rstrip()):
                    yield found.groups()
                elif text:
                    self.damaged[name] += 1

    def table(
        self, name: str, widths: tuple[int, ...], time_column: int, unit_ns: int
    ) -> tuple[Ints, Ints]:
        """Rows of whole numbers, padded with 0, and the count of damaged lines before each."""
        widest = max(widths)
        cells, losses = array("q"), array("q")
        pattern = rf"(\d{{1,18}}(?: \d{{1,18}}){{{min(widths) - 1},{widest - 1}}})"
        for (text,) in self.matching(name, pattern):
            row = text.split()
            cells.extend([*map(int, row), *[0] * (widest - len(row))])
            losses.append(self.damaged[name])
        rows = np.array(cells, np.int64).reshape(-1, widest)
        sound = near_neighbours(rows[:, time_column] * float(unit_ns))
        if not sound.all():
            self.damaged[name] += int((~sound).sum())
        return rows[sound], (np.array(losses, np.int64) + np.cumsum(~sound))[sound]


def near_neighbours(time_ns: np.ndarray) -> np.ndarray:
    """False for a time that has lost or gained digits. 0, which means unknown, passes."""
    sound = np.ones(len(time_ns), bool)
    if len(times := time_ns[time_ns != 0]):
        # Among rising times, each is the median of its neighbourhood, however long the pauses.
        around = np.lib.stride_tricks.sliding_window_view(np.pad(times, 2, "reflect"), 5)
        sound[time_ns != 0] = (np.abs(times - np.median(around, axis=1)) < SECOND) & (times < 4e18)
    return sound
