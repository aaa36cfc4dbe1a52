"""What runs inside a game: the stamp writer, the input latch and the frame pacer.

This needs only the standard library. For C and C++ there is `latencyd_stamps.h` in `INCLUDE_DIR`.
"""

from pathlib import Path

from latencyd.game.latch import InputLatch
from latencyd.game.pacer import Pacer, reflex_cap_hz
from latencyd.game.stamps import Stamps

INCLUDE_DIR = Path(__file__).parent

__all__ = ["INCLUDE_DIR", "InputLatch", "Pacer", "Stamps", "reflex_cap_hz"]
