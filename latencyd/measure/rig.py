"""Rig profiles: a rig's target, devices, keys and options in one TOML file."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from latencyd.errors import UsageError
from latencyd.formats.toml import read_toml
from latencyd.measure.options import Options

SYSTEM_PROFILE = Path("/etc/latencyd/rig.toml")
MAX_PROFILE_BYTES = 1 << 16
# Settings that only some modes take. A profile may hold them for whichever mode is asked for.
_ONLY_IN = {
    "presses": ("reflex", "pixel"),
    "precision": ("reflex", "pixel"),
    "script": ("reflex",),
    "region": ("pixel",),
}


@dataclass(frozen=True)
class Rig:
    path: Path | None = None
    command: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    """By the names of `Options`."""
    service: dict[str, Any] = field(default_factory=dict)
    """The [service] table, which only the daemon reads."""

    def options(self, flags: dict[str, Any]) -> Options:
        """The profile's settings, overridden by those flags that were given."""
        given = {name: value for name, value in flags.items() if value is not None}
        mode = str(given.get("mode", self.settings.get("mode", Options.mode))).lower()
        own = {k: v for k, v in self.settings.items() if mode in _ONLY_IN.get(k, (mode,))}
        return Options.from_mapping(own | given)


def find_rig(path: Path | None = None) -> Rig:
    """The named profile, or else this user's, or else the machine's, or else an empty one."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    named = path or os.environ.get("LATENCYD_RIG")
    defaults = (each for each in (config / "latencyd/rig.toml", SYSTEM_PROFILE) if each.exists())
    found = Path(named) if named else next(defaults, None)
    return load_rig(found) if found else Rig()


def load_rig(path: Path) -> Rig:
    document = read_toml(path, MAX_PROFILE_BYTES)
    try:
        return _rig(path, document)
    except UsageError as error:
        raise UsageError(f"{path}: {error.cause}", error.remedy) from error


def _rig(path: Path, document: dict[str, Any]) -> Rig:
    settings = {key.lower().replace("-", "_"): value for key, value in document.items()}
    service, command = settings.pop("service", {}), settings.pop("command", [])
    try:
        command = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise UsageError(f"command: {error}.") from error
    if not isinstance(command, list) or not all(isinstance(word, str) for word in command):
        raise UsageError("command must be text, or a list of texts.")
    if not isinstance(service, dict):
        raise UsageError("service must be a table.")
    settings["rig"] = settings.pop("name", os.uname().nodename)
    if isinstance(script := settings.get("script"), str):
        from latencyd.inject.script import load_script

        settings["script"] = load_script(path.parent / script).text
    rig = Rig(path, tuple(command), settings, service)
    rig.options({})
    rig.options({"mode": "reflex"})
    return rig
