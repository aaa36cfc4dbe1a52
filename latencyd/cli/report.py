"""Show a run or another tool's file."""

import argparse
import sys
from pathlib import Path

from latencyd.cli.reading import add_selection, print_json
from latencyd.errors import UsageError
from latencyd.recording.folders import DESCRIPTION, data_folder, latest_run
from latencyd.report.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="RUN|FILE", nargs="*", type=Path)
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_selection(parser)


def run(args: argparse.Namespace) -> int:
    from latencyd.formats.opening import open_analysis

    analysis = open_analysis((args.paths or [_latest()])[0], args.section, args.swap_chain)
    if args.json:
        print_json(analysis.summary)
    else:
        from latencyd.report.terminal import print_report

        print_report(analysis)
    return 0


def _latest() -> Path:
    """A measurement started by Steam has no terminal, so its failure is shown here."""
    try:
        path = latest_run()
    except UsageError:
        _show_failure(since_ns=0)
        raise
    _show_failure((path / DESCRIPTION).stat().st_mtime_ns)
    return path


def _show_failure(since_ns: int) -> None:
    note = data_folder() / "last-error.txt"
    if note.is_file() and note.stat().st_mtime_ns > since_ns:
        message = printable(note.read_text("utf-8", errors="replace").strip(), lines=True)
        older = " The report below is of an earlier run." if since_ns else ""
        print(f"latencyd: The latest measurement failed.{older}\n{message}", file=sys.stderr)
