"""What a report says: each group's figures, and each method's over all tasks."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from runner.comparison import statistics
from runner.comparison.groups import SLACK, Group
from runner.comparison.runs import StoredRun
from runner.comparison.statistics import Estimate, bootstrap
from runner.core.trees import Array

AGGREGATES = {
    "IQM": statistics.iqm,
    "median": statistics.median,
    "mean": statistics.mean,
    "optimality gap": statistics.optimality_gap,
}
MOST_METHODS, MOST_TASKS, MOST_PAIRED = 10, 12, 5  # in a figure; methods that all meet each other


class Sheet(NamedTuple):
    """A table as text. Its first `words` columns are no numbers."""

    title: str
    heading: list[str]
    rows: list[list[str]]
    words: int


class Study:
    def __init__(self, runs: Sequence[StoredRun], groups: Sequence[Group], pick: str) -> None:
        self.runs, self.groups, self.pick = runs, groups, pick
        self.scored = [group for group in groups if len(group.scores)]
        self.tasks: dict[str, list[Group]] = {}
        for group in self.scored:
            self.tasks.setdefault(group.task, []).append(group)
        scores: dict[str, list[Array]] = {}
        for of_task in self.tasks.values():
            for group, own in zip(of_task, _normalized(of_task), strict=True):
                scores.setdefault(group.method, []).append(own)
        self.partial = [name for name, own in scores.items() if len(own) < len(self.tasks)]
        whole = {name: own for name, own in scores.items() if name not in self.partial}
        self.scores = dict(sorted(whole.items(), key=lambda item: -statistics.iqm(item[1])))
        self.aggregates = {
            method: {name: bootstrap(statistic, own) for name, statistic in AGGREGATES.items()}
            for method, own in self.scores.items()
        }
        self.leading = list(self.scores)[:MOST_METHODS]
        least = min((own.min() for name in self.leading for own in self.scores[name]), default=0)
        self.thresholds = np.linspace(max(least - 0.2 * (1 - least) - 0.01, 0), 1, 101)
        profile = partial(statistics.profile, self.thresholds)
        self.profiles = {name: bootstrap(profile, self.scores[name]) for name in self.leading}
        pairs = list(combinations(self.leading, 2))
        pairs = pairs if len(self.leading) <= MOST_PAIRED else pairs[: len(self.leading) - 1]
        self.improvements = {
            (x, y): bootstrap(statistics.improvement, self.scores[x], self.scores[y])
            for x, y in pairs
        }

    @property
    def scoring(self) -> str:
        return "the last test" if self.pick == "last" else "the longer test of the best policy"

    def sheets(self) -> list[Sheet]:
        rows = []
        for group in self.groups:
            counted, figures = len(group.scores), ["-"] * 4
            if counted:
                estimate = statistics.student(group.scores)
                iqm = float(statistics.iqm([group.scores]))
                size = max(np.abs(own.scores).max() for own in self.tasks[group.task]) or 1
                form = f".{max(3 - int(np.floor(np.log10(size))), 0)}f"  # alike within a task
                figures = [f"{group.steps[-1]:,.0f}", f"{estimate.value:{form}}"]
                figures += [_interval(estimate, form), f"{iqm:{form}}"]
            seeds = f"{counted}" + (f" of {len(group.runs)}" if counted < len(group.runs) else "")
            seeds += "*" * any(run.mark for run in group.runs)
            figure = group.figure + " (less is better)" * (group.sign < 0)
            rows.append([group.task, group.method, figure, seeds, *figures])
        heading = ["task", "method", "figure", "seeds", "steps", "mean", "95% interval", "IQM"]
        sheets = [Sheet(f"Scores in {self.scoring}", heading, rows, 3)]
        if len(self.aggregates) > 1 or (self.aggregates and len(self.tasks) > 1):
            rows = [
                [method, *(f"{e.value:.3f} {_interval(e, '.3f')}" for e in own.values())]
                for method, own in self.aggregates.items()
            ]
            title = f"Normalised scores over {len(self.tasks)} task{'s' * (len(self.tasks) > 1)}"
            sheets.append(Sheet(title, ["method", *AGGREGATES], rows, 1))
        marked = [
            [str(run.path), run.mark, "counted" if run.counts else "left out"]
            for run in self.runs
            if run.mark
        ]
        return sheets + [Sheet("Marked runs (*)", ["run", "why", ""], marked, 3)] * bool(marked)

    def notes(self) -> list[str]:
        """What a reader could otherwise get wrong."""
        counts = [{len(own) for own in scores} for scores in self.scores.values()]
        budgets = [[group.steps[-1] for group in groups] for groups in self.tasks.values()]
        notes = {
            "One seed gives no interval.": any(len(g.scores) == 1 for g in self.scored),
            "With under five seeds, bootstrap intervals are too narrow.": any(
                1 < min(own) < 5 for own in counts
            ),
            "The methods have trained for different numbers of steps.": any(
                min(ends) < (1 - SLACK) * max(ends) for ends in budgets
            ),
            "Tasks with more seeds weigh more in the IQM.": any(len(own) > 1 for own in counts),
            f"Not run on every task, so not among the normalised scores: "
            f"{', '.join(self.partial)}.": self.partial,
            f"The figures show the best {MOST_METHODS} methods.": any(
                len(own) > MOST_METHODS for own in self.tasks.values()
            ),
            f"The curves show the first {MOST_TASKS} tasks.": len(self.tasks) > MOST_TASKS,
        }
        return [note for note, applies in notes.items() if applies]


def _normalized(groups: Sequence[Group]) -> list[Array]:
    """0 and 1 are the worst and the best that any run on the task has scored in any test."""
    seen = np.concatenate([g.sign * own.ravel() for g in groups for own in (g.curves, g.scores)])
    spread = np.ptp(seen)
    return [
        (g.sign * g.scores - seen.min()) / spread if spread else np.ones(len(g.scores))
        for g in groups
    ]


def _interval(estimate: Estimate, form: str) -> str:
    if np.isnan(estimate.low):
        return "(one seed)"
    return f"[{estimate.low:{form}}, {estimate.high:{form}}]"
