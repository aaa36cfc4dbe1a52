"""The command line. Each command's module is imported only when that command is called."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from latencyd import __version__
from latencyd.errors import LatencydError

COMMANDS = {
    "demo": "measure the reference game with and without the pacer, on a private screen",
    "measure": "record a game's pacing and input latency",
    "report": "show a run or another tool's file",
    "export": "write a run as CSV, Parquet, PresentMon CSV or a Perfetto trace",
    "compare": "say what changed between two runs, or two sets of runs",
    "check": "hold a run to a budget",
    "game": "run the reference game",
    "selftest": "find the instrument's own error on this display",
    "doctor": "check this machine and say how to fix what is missing",
    "serve": "run the daemon",
    "status": "show what the daemon is doing",
    "runs": "list stored runs",
    "save": "turn the daemon's last minutes of passive recording into a run",
    "install": "set this machine up as a rig, with the systemd service",
    "uninstall": "remove what install put there",
    "share-display": "admit the service and the rig's launchers to this desktop's display",
    "restore-clocks": "undo a GPU clock hold that a killed run left behind",
}
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from latencyd.cli.steam import tell_error

        tell_error(message)
        super().error(message)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # Spares the exit a search for cycles among all of numpy's and Arrow's objects.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(
        prog="latencyd",
        description="Frame pacing and input latency of Linux games.",
        epilog="Exit status: 0 done; 1 a budget was broken; 2 wrong call or unreadable input; "
        "3 could not measure or could not decide.",
    )
    parser.add_argument("--version", action="version", version=f"latencyd {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if arguments[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    # argparse treats a second "--" differently in every release, and Steam's commands have several.
    split = arguments.index("--") if arguments[:1] == ["measure"] and "--" in arguments else None
    args = parser.parse_args(arguments[:split] or ["--help"])
    if split is not None:
        args.command = [*args.command, *arguments[split + (not args.command) :]]
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except LatencydError as error:
        from latencyd.report.text import printable

        print(f"latencyd: {printable(str(error), lines=True)}", file=sys.stderr)
        return error.exit_status
    except MemoryError:
        print("latencyd: there is not enough memory for this.", file=sys.stderr)
        return LatencydError.exit_status
    except BrokenPipeError:
        # The reader, such as head, has had enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status
