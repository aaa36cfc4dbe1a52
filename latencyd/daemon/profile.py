"""The [service] table of a rig profile: all that the administrator decides, and no client can."""

import re
from dataclasses import dataclass
from typing import Any

from latencyd.errors import UsageError
from latencyd.inject.controls import DEVICES, control, key_code
from latencyd.measure.rig import Rig

# A list of what is harmless, since the kernel has dozens of keys that act on the machine. It has
# no modifier, lock, Enter or function key, so it can neither run a line nor switch consoles.
DEFAULT_KEYS = (
    *"abcdefghijklmnopqrstuvwxyz0123456789",
    *(f"kp{digit}" for digit in range(10)),
    *("space", "tab", "esc", "backspace", "up", "down", "left", "right"),
    *("home", "end", "pageup", "pagedown", "minus", "equal", "leftbrace", "rightbrace"),
    *("semicolon", "apostrophe", "grave", "backslash", "comma", "dot", "slash"),
)
_TEXTS = ("display", "xauthority", "desktop_user")
_LISTS = ("launchers", "devices", "keys", "targets")
_RANGES = {"queue": (0, 32), "keep_runs": (1, 10**9), "passive_minutes": (0.05, 60)}
_SETTINGS = (*_TEXTS, *_LISTS, *_RANGES, "assume_focus")


@dataclass(frozen=True)
class Profile:
    """docs/daemon.md describes each setting."""

    name: str | None = None
    window: str | None = None
    cap: float | None = None
    display: str | None = None
    xauthority: str | None = None
    desktop_user: str | None = None
    launchers: tuple[str, ...] = ()
    devices: tuple[str, ...] = DEVICES
    keys: tuple[str, ...] = DEFAULT_KEYS
    targets: tuple[str, ...] | None = None
    assume_focus: bool = False
    queue: int = 8
    keep_runs: int | None = None
    passive_minutes: float | None = None

    def allows_key(self, name: str) -> bool:
        return key_code(name) in map(key_code, self.keys)

    def has_display(self, name: str) -> bool:
        return self.display is not None and display_number(name) == display_number(self.display)


def display_number(name: str) -> int:
    """Only a display of this machine has one: any other name would be a network connection."""
    if not (found := re.fullmatch(r"(?:unix/?)?:([0-9]{1,5})(?:\.[0-9]{1,2})?", name)):
        raise UsageError(
            f"The daemon uses only local displays, such as :0, and {name[:80]!r} is not one.",
            "Unset DISPLAY to use the rig's display, or add --headless.",
        )
    return int(found[1])


def service_profile(rig: Rig) -> Profile:
    try:
        named = {key.lower().replace("-", "_"): value for key, value in rig.service.items()}
        settings = {name: _checked(name, value) for name, value in named.items()}
        options = rig.options({})
        profile = Profile(options.rig, options.window, options.cap, **settings)
        if profile.passive_minutes and not (profile.display and profile.window):
            raise UsageError("passive_minutes needs a display, and a window above the table.")
    except UsageError as error:
        raise UsageError(f"{rig.path}: [service]: {error.cause}", error.remedy) from error
    return profile


def _checked(name: str, value: Any) -> Any:
    if name not in _SETTINGS:
        raise UsageError(f"Unknown setting {name!r}.", f"There are: {', '.join(_SETTINGS)}.")
    if name in _LISTS:
        return _listed(name, value)
    if name in _RANGES:
        low, high = _RANGES[name]
        whole = isinstance(low, int)
        if type(value) not in ((int,) if whole else (int, float)) or not low <= value <= high:
            raise UsageError(f"{name} must be a {'whole ' * whole}number from {low} to {high}.")
    elif name in _TEXTS and not _is_text(value):
        raise UsageError(f"{name} must be text.")
    elif name == "assume_focus" and not isinstance(value, bool):
        raise UsageError(f"{name} must be true or false.")
    elif name == "display":
        try:
            display_number(value := value.strip())
        except UsageError as error:
            raise UsageError(error.cause) from None
    return value


def _listed(name: str, value: Any) -> tuple[str, ...]:
    items = re.split("[,;]", value) if isinstance(value, str) else value
    if not isinstance(items, list) or not all(i == "" or _is_text(i) for i in items):
        raise UsageError(f"{name} must be a list of texts.")
    words = [item.strip() for item in items if item.strip()]
    if name != "launchers":
        words = [word.lower() for word in words]
    if name == "devices" and not set(words) <= set(DEVICES):
        raise UsageError(f"devices takes a list of: {', '.join(DEVICES)}.")
    if name == "keys":
        named = [control("key", word).name for word in words if word != "default"]
        return (*named, *(DEFAULT_KEYS if "default" in words else ()))
    return tuple(words)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != "" and value.isprintable()
