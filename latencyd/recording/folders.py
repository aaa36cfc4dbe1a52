"""Where runs are kept."""

import os
import re
import time
from pathlib import Path

from latencyd.errors import UsageError

DESCRIPTION = "run.json"
STREAM_SUFFIX = ".arrows"


def data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "latencyd"


def runs_folder() -> Path:
    return data_folder() / "runs"


def new_run_folder(label: str | None = None, parent: Path | None = None) -> Path:
    """Create an empty folder named by the time and the label."""
    parent = parent or runs_folder()
    slug = re.sub(r"[^A-Za-z0-9]+", "-", label or "").strip("-")[:40]
    stem = time.strftime("%Y%m%d-%H%M%S") + (f"-{slug}" if slug else "")
    path, tries = parent / stem, 1
    while True:
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            tries += 1
            path = parent / f"{stem}-{tries}"
        except OSError as error:
            raise UsageError(
                f"Cannot create {path}: {error.strerror}.", "Choose a folder with --output."
            ) from error
        else:
            return path


def is_run(path: Path) -> bool:
    return (path / DESCRIPTION).is_file()


def latest_run() -> Path:
    """After `measure --repeat`, the folder of its runs."""
    descriptions = [
        *runs_folder().glob(f"*/{DESCRIPTION}"),
        *runs_folder().glob(f"*/*/{DESCRIPTION}"),
    ]
    if not descriptions:
        raise UsageError(
            f"There is no run in {runs_folder()}.", "Name one, or make one with `latencyd measure`."
        )
    newest = max(descriptions, key=lambda path: path.stat().st_mtime_ns)
    return runs_folder() / newest.relative_to(runs_folder()).parts[0]
