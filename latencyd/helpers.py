"""Starts the small processes that tidy up after us, even after `kill -9`."""

import subprocess
import sys
from pathlib import Path


def start_helper(module: str, *arguments: str) -> subprocess.Popen[bytes]:
    """It learns of our end when its input closes. Its own session spares it our signals."""
    return subprocess.Popen(
        [sys.executable, "-m", module, *arguments],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # `-m` looks in the working folder first, and the user's may hold anything.
        cwd=Path(__file__).parent.parent,
        start_new_session=True,
    )
