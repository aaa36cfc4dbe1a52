"""Where probes put what they measure."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any

import pyarrow as pa

from latencyd.recording.streams import EVENTS, FORMAT_VERSION, Stream


class Sink(ABC):
    """Gathers rows cheaply and hands them on as one batch a stream at each `flush`."""

    def __init__(self) -> None:
        self.description: dict[str, Any] = {"format": FORMAT_VERSION, "complete": False}
        self._batches: defaultdict[Stream, list[pa.RecordBatch]] = defaultdict(list)
        self._rows: defaultdict[Stream, list[dict[str, Any]]] = defaultdict(list)
        self._warned: set[str] = set()

    def extend(self, stream: Stream, **columns: Any) -> None:
        """Add many rows, given every column as a numpy or Arrow array."""
        self._batches[stream].append(pa.record_batch(columns, schema=stream.schema))

    def add(self, stream: Stream, **row: Any) -> None:
        """Add one row. Columns that are left out are null."""
        self._rows[stream].append(row)

    def event(self, kind: str, text: str | None = None, time_ns: int | None = None) -> None:
        self.add(EVENTS, time_ns=time_ns or time.monotonic_ns(), kind=kind, text=text)

    def warn(self, code: str, message: str) -> None:
        """Put a warning in the run's summary, once for each code."""
        if code not in self._warned:
            self._warned.add(code)
            self.add(EVENTS, time_ns=time.monotonic_ns(), kind="warning", name=code, text=message)

    def describe(self, **facts: Any) -> None:
        """Set top-level keys of the run's description."""
        self.description.update(facts)

    def flush(self) -> None:
        rows, self._rows = self._rows, defaultdict(list)
        batches, self._batches = self._batches, defaultdict(list)
        for stream, pending in rows.items():
            batches[stream].append(pa.RecordBatch.from_pylist(pending, schema=stream.schema))
        for stream, parts in batches.items():
            self.store(stream, parts[0] if len(parts) == 1 else pa.concat_batches(parts))

    @abstractmethod
    def store(self, stream: Stream, batch: pa.RecordBatch) -> None:
        """Keep one batch."""
