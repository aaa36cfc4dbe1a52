"""What a measurement is asked to do, checked before anything starts."""

import contextlib
import math
import re
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from latencyd.errors import UsageError
from latencyd.inject.controls import DEVICES, MOTION, Control, control

if TYPE_CHECKING:
    from latencyd.inject.script import Script

MODES = ("pacing", "reflex", "pixel")
MAX_PRESSES = 100_000
_DEFAULT_PRESSES = 40
_PRESSES_FOR_PRECISION = 1000
_MONTH_S = 31 * 86_400
_CHOICES = {
    "mode": MODES,
    "gaps": ("even", "random"),
    "injector": ("auto", "xtest", "uinput"),
    "boost_method": ("prefer-maximum", "locked"),
}
_RANGES = {
    "presses": (1, MAX_PRESSES),
    "hold": (0, 60),
    "wait": (0.1, _MONTH_S),
    "duration": (0.01, _MONTH_S),
    "refresh": (1, 600),
    "cap": (1, 100_000),
    "precision": (0.01, 1000),
    "seed": (0, 2**53),
}
_WHOLE = ("presses", "refresh", "seed")
_TEXTS = ("button", "pad_button", "label", "start", "until", "window", "script", "rig")
_MAX_TEXT = 1024


@dataclass(frozen=True)
class Options:
    """Named as the flags of `latencyd measure` are. Times are in seconds."""

    mode: str = "pacing"
    input: tuple[str, ...] = ("key",)
    presses: int | None = None
    key: tuple[str, ...] = ("a", "d")
    button: str | None = None
    pad_button: str = "a"
    hold: float | None = None
    gaps: str = "even"
    precision: float | None = None
    """In milliseconds."""
    seed: int | None = None
    script: str | None = None
    """The script's text."""
    injector: str = "auto"
    assume_focus: bool = False
    region: tuple[int, ...] | None = None
    window: str | None = None
    headless: bool = False
    refresh: int | None = None
    wait: float = 120
    start: str | None = None
    until: str | None = None
    duration: float | None = None
    stop_game: bool = False
    cap: float | None = None
    boost: bool = False
    boost_method: str = "prefer-maximum"
    label: str | None = None
    rig: str | None = None
    """The rig's name."""

    def __post_init__(self) -> None:
        self._check_types()
        self._check_values()
        self._check_combinations()

    @classmethod
    def from_mapping(cls, settings: dict[str, Any]) -> "Options":
        """From flags, a profile or JSON: lists may be comma-separated text, and None is unset."""
        known = {field.name for field in fields(cls)}
        if unknown := sorted(settings.keys() - known):
            import difflib

            close = difflib.get_close_matches(unknown[0], known, 1)
            raise UsageError(
                f"Unknown option {unknown[0]!r}.", f"Did you mean {close[0]!r}?" if close else ""
            )
        given = {name: value for name, value in settings.items() if value is not None}
        for name in given.keys() & {"input", "key", "region"}:
            items = given[name]
            items = re.split(r"[,;\s]+", items.strip()) if isinstance(items, str) else items
            if not isinstance(items, list | tuple):
                raise UsageError(f"{_flag(name)} must be a list.")
            words = [str(item).lower() for item in items if item != ""]
            digits = name == "region" and all(re.fullmatch("[0-9]{1,5}", word) for word in words)
            given[name] = tuple(map(int, words) if digits else words)
        for name in given.keys() & {"start", "button", "window", "label"}:
            given[name] = str(given[name]) if type(given[name]) in (int, float) else given[name]
        for name in given.keys() & _RANGES.keys():
            if isinstance(given[name], str):
                with contextlib.suppress(ValueError):
                    given[name] = (int if name in _WHOLE else float)(given[name])
        for name in given.keys() & _CHOICES.keys():
            given[name] = given[name].lower() if isinstance(given[name], str) else given[name]
        return cls(**given)

    @property
    def press_count(self) -> int:
        """For each device; with a precision or a span to fill, the most."""
        if self.presses:
            return self.presses
        if self.duration or self.until:
            return MAX_PRESSES
        return _PRESSES_FOR_PRECISION if self.precision else _DEFAULT_PRESSES

    @property
    def presses_anything(self) -> bool:
        return self.mode != "pacing"

    @property
    def devices(self) -> tuple[str, ...]:
        if script := self.parsed_script():
            return script.devices
        return tuple(dict.fromkeys(self.input)) if self.presses_anything else ()

    def controls(self, device: str) -> list[Control]:
        """Those that are pressed in turn."""
        button = self.button or (MOTION if self.mode == "pixel" else "left")
        names = {"key": self.key, "mouse": (button,), "pad": (self.pad_button,)}[device]
        return [control(device, name) for name in names]

    def all_controls(self) -> list[Control]:
        """Every one that the run can press."""
        if script := self.parsed_script():
            return list(script.controls)
        return [each for device in self.devices for each in self.controls(device)]

    def parsed_script(self) -> "Script | None":
        if self.script is None:
            return None
        from latencyd.inject.script import parse_script

        return parse_script(self.script)

    def _check_types(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if isinstance(field.default, bool) and not isinstance(value, bool):
                raise UsageError(f"{_flag(name)} must be true or false.")
            if name in _TEXTS and not isinstance(value, str):
                raise UsageError(f"{_flag(name)} must be text.")
            if name in _TEXTS and name != "script" and not 0 < len(value) <= _MAX_TEXT:
                raise UsageError(f"{_flag(name)} must have 1 to {_MAX_TEXT} characters.")
            if name in _CHOICES and value not in _CHOICES[name]:
                raise UsageError(f"{_flag(name)} must be one of: {', '.join(_CHOICES[name])}.")
            if name in _RANGES:
                low, high = _RANGES[name]
                kinds, noun = (
                    ((int,), "whole number") if name in _WHOLE else ((int, float), "number")
                )
                if type(value) not in kinds or not low <= value <= high:
                    raise UsageError(f"{_flag(name)} must be a {noun} from {low} to {high}.")

    def _check_values(self) -> None:
        if not self.input or not set(self.input) <= set(DEVICES):
            raise UsageError(f"--input takes a list of: {', '.join(DEVICES)}.")
        if not 0 < len(self.key) <= 64:
            raise UsageError("--key takes 1 to 64 keys.")
        if self.presses_anything:
            for device in DEVICES:
                self.controls(device)
        if self.region is not None and not (
            len(self.region) == 4
            and all(type(n) is int and 0 <= n < 1 << 15 for n in self.region)
            and all(self.region[2:])
        ):
            raise UsageError("--region takes X,Y,WIDTH,HEIGHT in the window's pixels.")
        if self.start not in (None, "signal") and not mark_name(self.start):
            try:
                seconds = float(self.start or "")
            except ValueError:
                seconds = math.nan
            if not 0 <= seconds <= _MONTH_S:
                raise UsageError("--start takes SECONDS, mark:NAME or signal.")
        if self.until is not None and not mark_name(self.until):
            raise UsageError("--until takes mark:NAME.", "For a time, use --duration.")

    def _check_combinations(self) -> None:
        if not self.presses_anything:
            for name in ("presses", "script", "precision"):
                if getattr(self, name) is not None:
                    raise UsageError(
                        f"{_flag(name)} needs presses, and --mode pacing makes none.",
                        "Add --mode reflex, or --mode pixel for a game without stamps.",
                    )
        if self.script is not None and (self.mode != "reflex" or self.precision):
            raise UsageError("--script works with --mode reflex, and without --precision.")
        if self.region and self.mode != "pixel":
            raise UsageError("--region is for --mode pixel.")
        if self.refresh and not self.headless:
            raise UsageError("--refresh sets the rate of the private screen.", "Add --headless.")
        if self.headless and ("pad" in self.devices or self.injector == "uinput"):
            raise UsageError(
                "A pad, like all uinput, goes to the machine's real seat, which --headless "
                "leaves alone.",
                "Use --input key,mouse there, or measure on a real display.",
            )
        if self.injector == "xtest" and "pad" in self.devices:
            raise UsageError("XTEST has no pad.", "Leave --injector out.")


def mark_name(condition: str | None) -> str | None:
    """The NAME of mark:NAME."""
    kind, _, name = (condition or "").partition(":")
    return name.strip() if kind.lower() == "mark" else None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
