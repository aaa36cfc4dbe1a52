"""Reads the runs of a comparison, or of a check, from their paths."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from latencyd.analysis.budget import REGRESSION, Result, check
from latencyd.analysis.compare import ENOUGH_RUNS, Run, compare, digest
from latencyd.analysis.metrics import Block
from latencyd.errors import UsageError
from latencyd.formats.budgets import read_budget
from latencyd.formats.opening import find_recordings, open_analysis
from latencyd.formats.swap_chains import SwapChain


def compare_paths(
    a: Sequence[Path], b: Sequence[Path], section: str | None, swap_chain: SwapChain | None
) -> Block:
    return compare(*(_side(find_recordings(each), section, swap_chain, True) for each in (a, b)))


def check_paths(
    paths: Sequence[Path],
    budget_path: Path,
    baseline: Sequence[Path],
    section: str | None,
    swap_chain: SwapChain | None,
) -> Result:
    budget = read_budget(budget_path)
    if section and budget.section not in (None, section):
        raise UsageError(f"The budget is for section {budget.section!r}, not {section!r}.")
    budget = replace(budget, section=section or budget.section)
    sides = find_recordings(paths), find_recordings(baseline)
    relative = any(limit.kind == REGRESSION for limit in budget.limits)
    intervals = relative and len(sides[0]) * len(sides[1]) > 1
    return check(budget, *(_side(side, budget.section, swap_chain, intervals) for side in sides))


def _side(
    paths: list[Path], section: str | None, swap_chain: SwapChain | None, intervals: bool
) -> list[Run]:
    stretches = intervals and len(paths) < ENOUGH_RUNS
    return [digest(open_analysis(path, section, swap_chain), stretches) for path in paths]
