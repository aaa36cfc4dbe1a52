"""Tells other tools' files apart by their content, and reads them."""

import re
from pathlib import Path

import numpy as np

from latencyd.errors import UsageError
from latencyd.formats import harness, mangohud, presentmon
from latencyd.formats.delimited import HEAD_BYTES, find_header
from latencyd.formats.imported import Import, no_frames
from latencyd.formats.swap_chains import SwapChain
from latencyd.recording.model import Recording

READABLE = (
    "latencyd reads its own run folders, UTF-8 CSV from PresentMon, FrameView, OCAT, CapFrameX and "
    "MangoHud, CapFrameX JSON, and PZ_Optimization harness folders."
)
_LOOKALIKES = {
    b"Percentile FPS": "it is MangoHud's summary, which holds no frames; the log lies beside it.",
    b"Hardware monitoring log": "it is MSI Afterburner's monitoring log, which holds no frames.",
}


def import_recording(path: Path, swap_chain: SwapChain | None) -> Recording:
    try:
        # Readers test what they compute, so arithmetic on damaged numbers needs no warning.
        with np.errstate(all="ignore"):
            imported = harness.read(path) if path.is_dir() else _import_file(path, swap_chain)
    except UsageError as error:
        raise UsageError(f"Cannot read {path}: {error.cause}", error.remedy) from None
    except MemoryError:
        raise UsageError(f"Cannot read {path}: there is not enough memory.") from None
    return imported.recording(path)


def _import_file(path: Path, swap_chain: SwapChain | None) -> Import:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        if re.match(rb"(\xef\xbb\xbf)?\s*[{[]\s*[\"{}]", head):
            from latencyd.formats import capframex

            return capframex.read(file, head, swap_chain)
        if header := find_header(head, _is_header):
            if presentmon.is_header(set(header.keys)):
                return presentmon.read(file, header, swap_chain)
            return mangohud.read(file, header)
    if not head.strip():
        raise no_frames()
    causes = [cause for mark, cause in _LOOKALIKES.items() if mark in head]
    raise UsageError(causes[0] if causes else "no frames were recognised in it.", READABLE)


def is_log(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    return bool(find_header(head, _is_header)) or b'"CaptureData"' in head


def _is_header(keys: set[str]) -> bool:
    return presentmon.is_header(keys) or mangohud.is_header(keys)
