"""What the daemon and systemd tell each other. Outside systemd, none of it needs systemd-python."""

import logging
import os
import sys
from typing import Any

from latencyd.errors import UsageError


def systemd_python() -> tuple[Any, Any]:
    try:
        from systemd import daemon, journal
    except ImportError as error:
        raise UsageError(
            "As a systemd service, latencyd needs systemd-python.",
            "Install libsystemd-dev and pkg-config, then latencyd with its [systemd] extra.",
        ) from error
    return daemon, journal


class Supervisor:
    def __init__(self) -> None:
        self._daemon: Any = None
        handler: logging.Handler = logging.StreamHandler()
        if "NOTIFY_SOCKET" in os.environ or os.environ.get("LISTEN_PID") == str(os.getpid()):
            self._daemon, journal = systemd_python()
            if _logs_to_journal():
                handler = journal.JournalHandler(SYSLOG_IDENTIFIER="latencyd")
        logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
        # It would write a traceback for each piece of rubbish on the socket.
        logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
        microseconds = os.environ.get("WATCHDOG_USEC", "")
        self.watchdog_s = int(microseconds) / 1e6 if microseconds.isdecimal() else None

    def activated_socket(self) -> int | None:
        return next(iter(self._daemon.listen_fds()), None) if self._daemon else None

    def notify(self, state: str) -> None:
        if self._daemon:
            self._daemon.notify(state)


def _logs_to_journal() -> bool:
    found = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{found.st_dev}:{found.st_ino}"
