"""`latencyd doctor`, and the udev rule that it prescribes."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import evdev
import pytest

from tests.hardware.machine import LATENCYD, PATIENCE_S, run
from tests.hardware.witnesses import SeatWitness

pytestmark = pytest.mark.hardware


def doctor(options):
    done = subprocess.run(
        [LATENCYD, "doctor", "--json"], capture_output=True, timeout=PATIENCE_S, **options
    )
    assert done.returncode in (0, 3), done.stderr
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    return {check["name"]: check for check in report["checks"]}


def test_a_prepared_rig_passes_and_nothing_is_pressed(xorg, kms, user):
    with SeatWitness() as seat:
        checks = doctor(user.options(xorg.env))
    assert seat.events == []
    monitor = [f"{what} {kms.connector_name}" for what in ("DRM", "VRR", "vblank")]
    for name in ("display", "X extensions", "screen", "uinput", "seat", *monitor):
        assert checks[name]["ok"], checks[name]
    assert "from {} to {} Hz".format(*kms.kernel_range_hz()) in checks[monitor[1]]["detail"]


def test_a_user_without_the_groups_is_told_to_join_them(xorg, kms, user):
    checks = doctor(user.options(xorg.env, groups=[]))
    assert checks["uinput"]["ok"] is False
    assert f"usermod -aG latencyd {user.name}" in checks["uinput"]["fix"]
    assert checks[f"DRM {kms.connector_name}"]["ok"] is False
    assert "usermod -aG video" in checks[f"DRM {kms.connector_name}"]["fix"]


def test_the_prescribed_commands_cure_a_missing_rule(servers, user, udev_rule):
    servers(None)
    rule, copy = udev_rule.read_text(), Path("/etc/udev/rules.d", udev_rule.name)
    assert not copy.exists(), "take the installed rule away for this test"
    udev_rule.unlink()
    try:
        run("udevadm", "control", "--reload")
        os.chown("/dev/uinput", 0, 0)
        before = doctor(user.options())["uinput"]
        assert before["ok"] is False
        run("sh", "-ec", before["fix"].replace("sudo ", ""))
        assert doctor(user.options())["uinput"]["ok"]
    finally:
        copy.unlink(missing_ok=True)
        udev_rule.write_text(rule)
        run("udevadm", "control", "--reload")
        run("udevadm", "trigger", "--settle", "--sysname-match=uinput")


def test_the_seats_user_needs_no_group_and_can_read_no_other_keyboard(seat_session, user):
    assert doctor(user.options(groups=[]))["uinput"]["ok"]
    with contextlib.closing(evdev.UInput(name="another program's keyboard")) as other:
        run("udevadm", "settle")
        assert subprocess.call(["test", "-r", other.device.path], **user.options()) == 1
