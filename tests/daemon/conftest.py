import contextlib
import itertools

import pytest

from tests.daemon.served import Served


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts daemons. Their profile's [service] table is given as keywords."""
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC"):
        monkeypatch.delenv(name, raising=False)
    folders = (tmp_path / f"d{number}" for number in itertools.count())
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **service: stack.enter_context(
            contextlib.closing(Served(next(folders), *flags, **service))
        )
