"""Put back GPU settings that a killed run left behind."""

import argparse

from latencyd.errors import MeasureError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Holds of runs that are still alive are left alone."


def run(args: argparse.Namespace) -> int:
    from latencyd.gpu.restore import restore_abandoned

    outcome = restore_abandoned()
    for line in outcome.restored:
        print(f"Restored {line}")
    for line in outcome.ignored:
        print(f"Ignored: {line}")
    if outcome.failed:
        raise MeasureError("\n".join(outcome.failed), "Then run `latencyd restore-clocks` again.")
    if not outcome.restored:
        print("No GPU setting needed restoring.")
    return 0
