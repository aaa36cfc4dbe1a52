"""Remove what install put there."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--root", type=Path, default="/", metavar="DIR", help="only remove the files, below DIR"
    )


def run(args: argparse.Namespace) -> int:
    from latencyd.daemon.installation import uninstall

    if uninstall(args.root):
        print("Removed. /etc/latencyd, the runs in /var/lib/latencyd and their accounts are kept.")
    else:
        print("latencyd's service is not installed.")
    return 0
