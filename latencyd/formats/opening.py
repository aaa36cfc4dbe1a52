"""Opens whatever holds frames: a run folder, another tool's file, or a folder of those."""

from pathlib import Path

from latencyd.analysis.summary import Analysis, analyse
from latencyd.formats.swap_chains import SwapChain
from latencyd.recording.model import Recording
from latencyd.recording.reader import read_run


def open_recording(path: Path, swap_chain: SwapChain | None = None) -> Recording:
    return read_run(path)


def open_analysis(
    path: Path, section: str | None = None, swap_chain: SwapChain | None = None
) -> Analysis:
    return analyse(open_recording(path, swap_chain), section, swap_chain and swap_chain.address)
