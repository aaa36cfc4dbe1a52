"""Blanking, locking and switching away, on real servers and a real logind."""

import contextlib
import os
import time

import pytest

from latencyd.inject.screen import ScreenKeeper
from tests.hardware.machine import run, wait_for
from tests.hardware.servers import VT

pytestmark = pytest.mark.hardware


@pytest.mark.parametrize("setting", ["s 3", "dpms 3 3 3"])
def test_the_screen_stays_awake_only_during_a_run(xorg, connect, setting):
    display = connect(xorg)

    def problem():
        with contextlib.closing(ScreenKeeper(display)) as keeper:
            return keeper.problem()

    try:
        with contextlib.closing(ScreenKeeper(display)) as keeper:
            run("xset", "s", "reset", *setting.split())
            time.sleep(4)
            assert keeper.problem() is None
            assert "latencyd" in run("systemd-inhibit", "--list")
        assert "latencyd" not in run("systemd-inhibit", "--list")
        wait_for(
            lambda: (
                display.screen().root.screensaver_query_info().state == 1
                or "Monitor is Off" in run("xset", "q")
            ),
            "the screen to blank",
        )
        assert problem() == "the screen is blanked"
    finally:
        run("xset", "s", "600", "s", "reset", "dpms", "600", "600", "600", "dpms", "force", "on")
    assert problem() is None


def test_a_compositors_blanking_is_seen_in_the_kernel(xorg):
    """Xorg stands in for the compositor: the keeper is given no display, as on native Wayland."""
    env = os.environ | xorg.env
    with contextlib.closing(ScreenKeeper(None)) as keeper:
        assert keeper.problem() is None
        run("xset", "dpms", "force", "off", env=env)
        try:
            assert keeper.problem() == "the screen is blanked"
        finally:
            run("xset", "dpms", "force", "on", env=env)


def test_a_switch_to_another_console_is_seen(servers):
    servers(None)
    run("busybox", "chvt", VT)
    with contextlib.closing(ScreenKeeper(None)) as keeper:
        assert keeper.problem() is None
        run("busybox", "chvt", 2)
        assert keeper.problem() == f"the seat has switched from tty{VT} to tty2"


def test_a_locked_session_is_seen(seat_session):
    def lock(state):
        session = ("org.freedesktop.login1.Session", "SetLockedHint", "b", state)
        run("busctl", "call", "org.freedesktop.login1", seat_session, *session)

    with contextlib.closing(ScreenKeeper(None)) as keeper:
        assert keeper.problem() is None
        lock("true")
        assert keeper.problem() == "the screen is locked"
        lock("false")
        assert keeper.problem() is None
