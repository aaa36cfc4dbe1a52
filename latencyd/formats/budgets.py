"""Budget files, in TOML."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from latencyd.analysis.budget import KINDS, Budget, Limit, suggestion
from latencyd.errors import UsageError
from latencyd.formats.toml import read_toml

MAX_BYTES = 1 << 16
_SETTINGS: dict[str, tuple[str, tuple[type, ...]]] = {
    "screen_source": ("a name or a list of names", (str, list)),
    "section": ("a name", (str,)),
    "max_unanswered_pct": ("a number", (int, float)),
    "accept_lower_bound": ("true or false", (bool,)),
}


def read_budget(path: Path) -> Budget:
    document = read_toml(path, MAX_BYTES)
    try:
        return _budget(document)
    except RecursionError:
        raise UsageError(f"The budget {path} has a name with too many dots.") from None
    except UsageError as error:
        raise UsageError(f"The budget {path} {error.cause}", error.remedy) from None


def _budget(document: dict[str, Any]) -> Budget:
    limits, settings = [], {}
    for key, value in document.items():
        if key in KINDS and isinstance(value, dict):
            limits += [Limit(key, name, _number(name, bound)) for name, bound in _dotted(value)]
        elif key not in _SETTINGS:
            raise UsageError(
                f"has {key!r}, which is neither a table of limits nor a setting.",
                f"{suggestion(key, [*KINDS, *_SETTINGS])} Limits go under "
                f"{', '.join(f'[{kind}]' for kind in KINDS)}.".lstrip(),
            )
        elif type(value) not in _SETTINGS[key][1] or value in ("", []):
            raise UsageError(f"has {value!r} for {key}, which takes {_SETTINGS[key][0]}.")
        else:
            settings[key] = value
    if not limits:
        raise UsageError("sets no limit.", 'Add one, such as "display.fps" = 59 under [min].')
    sources = settings.pop("screen_source", [])
    if "max_unanswered_pct" in settings:
        _number("max_unanswered_pct", settings["max_unanswered_pct"])
    return Budget(
        limits, [sources] if isinstance(sources, str) else [*map(str, sources)], **settings
    )


def _dotted(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """TOML takes a dotted name without quotes for nested tables."""
    for key, value in table.items():
        if key in _SETTINGS:
            raise UsageError(f"has {key} inside a table.", "Settings go above the first table.")
        if isinstance(value, dict):
            yield from ((f"{key}.{name}", inner) for name, inner in _dotted(value))
        else:
            yield key, value


def _number(name: str, value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) < 1e15:
        raise UsageError(f"has {value!r} for {name}.", "A limit is a number, with no unit.")
    return float(value)
