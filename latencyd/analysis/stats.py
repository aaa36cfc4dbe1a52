"""Distributions and the median's confidence interval."""

import math
from typing import Any

import numpy as np

from latencyd.analysis.arrays import Floats, known
from latencyd.units import MS

PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p99_9": 0.999}
_Z_95 = 1.96
_MIN_EVEN_SAMPLES = 16


def figure(value: Any) -> float | None:
    """A number as summaries hold it: None if unknown."""
    return round(float(value), 6) if value is not None and math.isfinite(value) else None


def percent(part: Any, whole: Any) -> float | None:
    return figure(100 * part / whole) if whole else None


def quantile(ordered: Floats, share: float) -> float:
    """Linear interpolation in values that are already sorted."""
    place = min(max(share, 0.0), 1.0) * (len(ordered) - 1)
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return float(low + (high - low) * (place % 1))


def median(values: Floats) -> float:
    """NaN if no value is known."""
    values = known(values)
    return quantile(np.sort(values), 0.5) if len(values) else math.nan


def distribution(values: Floats, unit: float = MS) -> dict[str, Any] | None:
    """Of the known values, in `unit` (nanoseconds become milliseconds); None if there are none."""
    return sorted_distribution(np.sort(known(values)), unit)


def sorted_distribution(ordered: Floats, unit: float = MS) -> dict[str, Any] | None:
    if not len(ordered):
        return None
    return {
        "count": len(ordered),
        "mean": figure(ordered.mean() / unit),
        **{name: figure(quantile(ordered, share) / unit) for name, share in PERCENTILES.items()},
        "max": figure(ordered[-1] / unit),
    }


def median_interval(values: Floats, phases: Floats) -> tuple[float, float] | None:
    """The 95% interval of the median; None if the sample is too small to give one.

    `phases` are the planned places of the presses in the frame period, NaN if there was no plan.
    """
    count = len(values)
    ordered = np.sort(values)
    if count >= _MIN_EVEN_SAMPLES and not np.isnan(phases).any():
        margin = _even_margin(values[np.argsort(phases)], ordered)
        return quantile(ordered, 0.5 - margin), quantile(ordered, 0.5 + margin)
    rank = _binomial_rank(count)
    return (float(ordered[rank - 1]), float(ordered[-rank])) if rank else None


def _even_margin(by_phase: Floats, ordered: Floats) -> float:
    """How far the share of samples below the true median can stray from a half.

    Evenly spread presses are a systematic sample, whose variance is estimated by successive
    differences (Wolter, Introduction to Variance Estimation, chapter 8): count how often
    neighbours in phase lie on opposite sides of a level. Where latency does not depend on phase,
    half of them do, and this becomes the binomial variance. Levels around the median are averaged
    to steady the count, and Student's t allows for how few crossings there are.
    """
    levels = np.array([quantile(ordered, share) for share in np.linspace(0.35, 0.65, 7)])
    below = by_phase <= levels[:, None]
    crossings = max(2.0, (below != np.roll(below, 1, axis=1)).sum(axis=1).mean())
    student = _Z_95 + (_Z_95**3 + _Z_95) / (4 * 2 * crossings)
    return float(student * math.sqrt(crossings / 2) / len(ordered))


def _binomial_rank(count: int) -> int:
    """The largest k for which the k-th values from each end hold the median 95% of the time."""
    tail, rank = 0.0, 0
    while True:
        ways = math.lgamma(count + 1) - math.lgamma(rank + 1) - math.lgamma(count - rank + 1)
        tail += math.exp(ways - count * math.log(2))
        if tail > 0.025:
            return rank
        rank += 1
