"""Show what the daemon is doing."""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from latencyd.report.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Every command that asks the daemon has these."""
    parser.add_argument(
        "--daemon", type=Path, metavar="SOCKET", help="(your own daemon's, else the service's)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from latencyd.daemon.calls import Daemon

    status = Daemon(args.daemon).ask("GET", "/v1/status")
    if args.json:
        print(json.dumps(status, indent=1))
    else:
        for name, text in _lines(status):
            print(f"{name:<10} {printable(text)}")
    return 0


def _lines(status: dict[str, Any]) -> Iterator[tuple[str, str]]:
    since = time.strftime("%Y-%m-%d %H:%M", time.localtime(status["started_s"]))
    yield "Daemon", f"latencyd {status['version']}, process {status['pid']}, since {since}"
    if status["display"]:
        yield "Display", status["display"] + ("" if status["display_up"] else ", which is down")
    else:
        yield "Display", "none in the profile; clients' own displays get XTEST"
    if devices := status["devices"]:
        yield "Devices", devices["problem"] or ", ".join(map(" ".join, devices["nodes"].items()))
    yield "Measuring", _job(status["measuring"]) if status["measuring"] else "nothing"
    for job in status["queue"]:
        yield "Queued", _job(job)
    if passive := status["passive"]:
        kept = f"keeps {passive['minutes']:g} min of {passive['following']!r}"
        yield "Passive", passive["problem"] or kept
        yield "Stamps", passive["stamps"]
    if listen := status["listen"]:
        yield "Metrics", f"{listen['host']} port {listen['port']}"
    yield "Disk", f"{status['free_bytes'] / 1e9:.1f} GB free"


def _job(job: dict[str, Any]) -> str:
    text = " ".join(filter(None, (job["id"], job["mode"], job["label"], f"for user {job['uid']}")))
    match job["progress"]:
        case {"for": what}:
            return f"{text}: waiting for {what}"
        case {"done": done, "total": total, "unit": unit}:
            return f"{text}: {done:.0f}{f'/{total:g}' if total else ''} {unit}"
    return text
