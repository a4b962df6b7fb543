"""The table for a paper: the score of each method on each task, with the best in bold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from runner.comparison.groups import Group
from runner.comparison.metrics import Tag
from runner.comparison.statistics import student, welch

SIGNIFICANCE = 0.05
DIGITS = 3  # of a task's largest mean
MAX_EXTRA_DECIMALS = 4  # to show how a cell that is not bold differs from the best
LESS_IS_BETTER = "↓"
UNTESTED = "†"


class Cell(NamedTuple):
    mean: str
    margin: str  # half of the 95% interval; empty with one seed
    is_bold: bool
    is_untested: bool  # whether it or the best has one seed, so that they cannot be compared


class ScoreTable(NamedTuple):
    corner: str
    columns: list[str]
    rows: list[tuple[str, list[Cell | None]]]  # a cell is None if no run is scored there
    caption: str

    def transposed(self) -> "ScoreTable":
        """The same table, with a row for each method."""
        rows = [
            (name, [cells[index] for _, cells in self.rows])
            for index, name in enumerate(self.columns)
        ]
        return ScoreTable("Method", [name for name, _ in self.rows], rows, self.caption)


def score_table(
    tasks: Mapping[str, Sequence[Group]], methods: Sequence[str], pick: str
) -> ScoreTable:
    """A row for each task, and a column for each method."""
    teams = {task: groups[0].counted[0].summary["teams"] for task, groups in tasks.items()}
    tags = {task: Tag.parse(groups[0].tag, teams[task]) for task, groups in tasks.items()}
    metrics = {task: tag.title(with_team=False) for task, tag in tags.items()}
    has_one_metric = len(set(metrics.values())) == 1
    rows: list[tuple[str, list[Cell | None]]] = []
    for task, groups in tasks.items():
        name = task if has_one_metric else f"{task}: {metrics[task]}"
        if tags[task].team and len(teams[task]) > 1:
            name += f" ({tags[task].team})"
        if groups[0].sign < 0:
            name += f" {LESS_IS_BETTER}"
        cells = _cells(groups)
        rows.append((name, [cells.get(method) for method in methods]))

    metric = next(iter(metrics.values())) if has_one_metric else "scores"
    all_groups = [group for groups in tasks.values() for group in groups]
    all_cells = [cell for _, row in rows for cell in row]
    return ScoreTable("Task", list(methods), rows, _caption(metric, pick, all_groups, all_cells))


def _cells(groups: Sequence[Group]) -> dict[str, Cell]:
    """One task's cells, by method. A method that is alone on its task is not bold."""
    # Of equal means, the one with more seeds gives the better test.
    best = max(groups, key=lambda group: (group.sign * group.scores.mean(), len(group.scores)))
    bold = set()
    untested = set()
    for group in groups:
        if np.isclose(group.scores.mean(), best.scores.mean(), rtol=1e-6, atol=0):
            bold.add(group)
        elif min(len(group.scores), len(best.scores)) < 2:
            untested.add(group)
        elif welch(group.scores, best.scores) >= SIGNIFICANCE:
            bold.add(group)

    decimals = _decimals(best, groups, [group for group in groups if group not in bold])
    cells = {}
    for group in groups:
        mean, _, high = student(group.scores)
        cells[group.method] = Cell(
            mean=_number(mean, decimals),
            margin="" if np.isnan(high) else _number(high - mean, decimals),
            is_bold=group in bold and len(groups) > 1,
            is_untested=group in untested,
        )
    return cells


def _decimals(best: Group, groups: Sequence[Group], worse: Sequence[Group]) -> int:
    largest = max(abs(group.scores.mean()) for group in groups) or 1
    usual = max(DIGITS - 1 - int(np.floor(np.log10(largest))), 0)
    for decimals in range(usual, usual + MAX_EXTRA_DECIMALS + 1):
        others = [_number(group.scores.mean(), decimals) for group in worse]
        if _number(best.scores.mean(), decimals) not in others:
            break
    return decimals


def _number(value: float | np.ndarray, decimals: int) -> str:
    rounded = round(float(value), decimals) + 0.0  # which turns -0 into 0
    return f"{rounded:.{decimals}f}"


def _caption(metric: str, pick: str, groups: Sequence[Group], cells: Sequence[Cell | None]) -> str:
    policy = "last" if pick == "last" else "best"
    subject = f"{metric[0].upper()}{metric[1:]} of the {policy} policy"
    counts = sorted({len(group.scores) for group in groups})
    if max(counts, default=1) == 1:
        sentences = [f"{subject}, for one seed."]
    else:
        seeds = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        sentences = [f"{subject}: the mean of {seeds} seeds ± half of its 95% confidence interval."]
    if any(cell and cell.is_bold for cell in cells):
        sentences.append(
            "Bold: the best mean on a task, and those that a two-sided Welch's t-test cannot tell "
            f"from it (p of {SIGNIFICANCE} or more, not corrected for multiple comparisons)."
        )
    if any(cell and cell.is_untested for cell in cells):
        sentences.append(f"{UNTESTED} Not tested against the best, as one of the two has one seed.")
    if any(group.sign < 0 for group in groups):
        sentences.append(f"{LESS_IS_BETTER} Lower is better.")
    if None in cells:
        sentences.append("A dash: no score.")
    return " ".join(sentences)
