"""Computes what a report says: each group's score, and each method's aggregates over tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from runner.comparison import statistics
from runner.comparison.curves import Curve, metric_curves, score_curves
from runner.comparison.differences import differences
from runner.comparison.groups import Group, group_by, natural_order
from runner.comparison.labels import position
from runner.comparison.runs import StoredRun
from runner.comparison.score_table import ScoreTable, score_table
from runner.comparison.scoring import STEP_TOLERANCE
from runner.comparison.statistics import Estimate, bootstrap
from runner.core.trees import Array
from runner.reporting.fonts import Fonts

AGGREGATES = {
    "IQM": statistics.iqm,
    "median": statistics.median,
    "mean": statistics.mean,
    "optimality gap": statistics.optimality_gap,
}
MAX_METHODS = 10  # in a figure
MAX_TASKS = 12  # in the figure of curves
MAX_FULLY_PAIRED = 5  # with more methods, only the best is compared with each of the others


class TextTable(NamedTuple):
    """A table of strings. Its first `text_columns` columns hold words, and the rest numbers."""

    title: str
    heading: list[str]
    rows: list[list[str]]
    text_columns: int


@dataclass(frozen=True)
class Options:
    """What the flags of `marl-report` ask of the tables and figures."""

    pick: str
    method_order: Sequence[str]  # these methods come first
    curves: Sequence[str]  # metrics that each get a figure
    x_axis: str
    width: float  # of the figures, in inches
    transpose: bool


class Study:
    """The statistics of a set of scored groups, with the tables and notes that present them.

    `scores` has an array of normalised scores for each task, by method, with the best IQM first.
    Methods that were not run on every task are in `incomplete_methods` instead. A method's
    place in `methods` decides its look in all figures.
    """

    def __init__(
        self, runs: Sequence[StoredRun], groups: Sequence[Group], options: Options
    ) -> None:
        self.runs = runs
        self.groups = groups
        self.options = options
        self.methods = self._in_order(sorted({group.method for group in groups}, key=natural_order))
        self.scored = [group for group in groups if len(group.scores)]
        self.tasks = group_by(lambda group: group.task, self.scored)

        self.score_curves = score_curves(self.tasks, options.x_axis)
        self.metric_curves = {}
        for metric in options.curves:
            if curves := metric_curves(self.tasks, metric, options.x_axis):
                self.metric_curves[metric] = curves
        self.names = list(dict.fromkeys([*self.tasks, *(group.method for group in self.scored)]))
        self.fonts = Fonts([*self.names, *(curve.title for curve in self.all_curves())])

        scores = self._normalized_scores_by_method()
        self.incomplete_methods = [name for name in scores if len(scores[name]) < len(self.tasks)]
        ranking = [name for name in scores if name not in self.incomplete_methods]
        ranking.sort(key=lambda method: -statistics.iqm(scores[method]))
        self.scores = {method: scores[method] for method in ranking}
        self.aggregates = {
            method: _aggregates(scores[method]) for method in self._in_order(ranking)
        }

        self.top_methods = self._in_order(ranking[:MAX_METHODS])
        self.thresholds = self._profile_thresholds()
        profile = partial(statistics.profile, self.thresholds)
        self.profiles = {method: bootstrap(profile, scores[method]) for method in self.top_methods}
        self.improvements = {
            (first, second): bootstrap(statistics.improvement, scores[first], scores[second])
            for first, second in self._compared_pairs(ranking[:MAX_METHODS])
        }

    def all_curves(self) -> list[Curve]:
        """The curves of all figures, each once."""
        curves = chain(self.score_curves, *self.metric_curves.values())
        unique: dict[tuple[Group, str], Curve] = {}
        for curve in curves:
            unique.setdefault((curve.group, curve.tag), curve)
        return list(unique.values())

    def shown(self, curves: Sequence[Curve]) -> list[Curve]:
        """Of one task's curves, those of the best `MAX_METHODS` methods."""
        best_first = sorted(curves, key=lambda curve: -curve.group.sign * curve.group.scores.mean())
        groups = {curve.group for curve in best_first[:MAX_METHODS]}
        return [curve for curve in curves if curve.group in groups]

    def paper_table(self) -> ScoreTable:
        scored_methods = {group.method for group in self.scored}
        methods = [method for method in self.methods if method in scored_methods]
        table = score_table(self.tasks, methods, self.options.pick)
        return table.transposed() if self.options.transpose else table

    def tables(self) -> list[TextTable]:
        tables = [self._score_table()]
        difference_table = self._difference_table()
        if difference_table.rows:
            tables.append(difference_table)
        if len(self.aggregates) > 1 or (self.aggregates and len(self.tasks) > 1):
            tables.append(self._aggregate_table())
        marked = [
            [str(run.path), run.mark, "counted" if run.is_counted else "left out"]
            for run in self.runs
            if run.mark
        ]
        if marked:
            tables.append(TextTable("Marked runs (*)", ["run", "why", ""], marked, text_columns=3))
        return tables

    def notes(self) -> list[str]:
        """Caveats that a reader of the tables and figures could otherwise miss."""
        seed_counts = [{len(task) for task in scores} for scores in self.scores.values()]
        notes = []
        if any(len(group.scores) == 1 for group in self.scored):
            notes.append("One seed gives no interval.")
        if any(1 < min(counts) < 5 for counts in seed_counts):
            notes.append("With under five seeds, bootstrap intervals are too narrow.")
        for task, groups in self.tasks.items():
            last_steps = [group.steps[-1] for group in groups]
            if min(last_steps) < (1 - STEP_TOLERANCE) * max(last_steps):
                notes.append(f"On {task}, the methods have trained for different numbers of steps.")
        if partnered := [group for group in self.scored if group.counted[0].has_partners]:
            notes.append(
                "Tested beside their frozen partners, and not as a whole team: "
                f"{self._group_names(partnered)}. Compare them by flow=cross_play or flow=evaluate."
            )
        if any(len(counts) > 1 for counts in seed_counts):
            notes.append("Tasks with more seeds weigh more in the IQM.")
        if self.incomplete_methods:
            names = ", ".join(self.incomplete_methods)
            notes.append(f"Not run on every task, so not among the normalised scores: {names}.")
        if any(len(groups) > MAX_METHODS for groups in self.tasks.values()):
            notes.append(f"The figures show the best {MAX_METHODS} methods.")
        if len(self.tasks) > MAX_TASKS:
            notes.append(f"The curves show the first {MAX_TASKS} tasks.")
        return notes + self._curve_notes() + self.fonts.notes()

    def _curve_notes(self) -> list[str]:
        notes = []
        staged = [g for g in self.scored if g.counted[0].stages and not g.is_scored_on_other_game]
        if staged:
            notes.append(
                f"Each stage is tested on its own game: {self._group_names(staged)}. For curves "
                "of one game, train with flow.test_on, and use --figure test_on.NAME.METRIC."
            )
        for metric, curves in self.metric_curves.items():
            drawn = {curve.group for curve in curves}
            if lacking := [group for group in self.scored if group not in drawn]:
                notes.append(f"No curve of {metric}: {self._group_names(lacking)}.")
        for metric, curves in {"the score": self.score_curves, **self.metric_curves}.items():
            if thinned := [curve.group for curve in curves if _lacks_seeds(curve)]:
                notes.append(
                    f"Some points of {metric} are not of all seeds, since runs end at different "
                    f"points or lack values (see curves.csv): {self._group_names(thinned)}."
                )
        return notes

    def _group_names(self, groups: Sequence[Group]) -> str:
        """Such as `ippo, mappo on tag`. A method stands alone if all of its groups are meant."""
        others = {group.method for group in self.scored if group not in groups}
        names = [f"{g.method} on {g.task}" if g.method in others else g.method for g in groups]
        return ", ".join(dict.fromkeys(names))

    def _in_order(self, methods: Sequence[str]) -> list[str]:
        return sorted(methods, key=lambda method: position(method, self.options.method_order))

    def _normalized_scores_by_method(self) -> dict[str, list[Array]]:
        by_method: dict[str, list[Array]] = {}
        for groups in self.tasks.values():
            for group, scores in zip(groups, _normalized_scores(groups), strict=True):
                by_method.setdefault(group.method, []).append(scores)
        return by_method

    def _profile_thresholds(self) -> Array:
        """From a little under the lowest score that is shown, up to 1."""
        minima = [task.min() for method in self.top_methods for task in self.scores[method]]
        lowest = min(minima, default=0)
        return np.linspace(max(lowest - 0.2 * (1 - lowest) - 0.01, 0), 1, 101)

    def _compared_pairs(self, ranking: Sequence[str]) -> list[tuple[str, str]]:
        if len(ranking) <= MAX_FULLY_PAIRED:
            return list(combinations(self._in_order(ranking), 2))
        best, *others = ranking
        return [(best, other) for other in self._in_order(others)]

    def _score_table(self) -> TextTable:
        is_last = self.options.pick == "last"
        test = "the last test" if is_last else "the longer test of the best policy"
        heading = ["task", "method", "metric", "seeds", "steps", "mean", "95% interval", "IQM"]
        rows = []
        for group in self.groups:
            metric = f"{group.metric} (less is better)" if group.sign < 0 else group.metric
            seeds = _seeds_text(group)
            rows.append([group.task, group.method, metric, seeds, *self._score_cells(group)])
        return TextTable(f"Scores in {test}", heading, rows, text_columns=3)

    def _score_cells(self, group: Group) -> list[str]:
        """The steps, mean, interval and IQM. All groups of a task get the same decimal places."""
        if not len(group.scores):
            return ["-"] * 4
        estimate = statistics.student(group.scores)
        iqm = float(statistics.iqm([group.scores]))
        largest = max(np.abs(other.scores).max() for other in self.tasks[group.task]) or 1
        decimals = max(3 - int(np.floor(np.log10(largest))), 0)
        return [
            f"{group.steps[-1]:,.0f}",
            f"{estimate.value:.{decimals}f}",
            _interval_text(estimate, decimals),
            f"{iqm:.{decimals}f}",
        ]

    def _difference_table(self) -> TextTable:
        rows = []
        for task, groups in self.tasks.items():
            for key, kind, methods_by_value in differences(groups):
                for value, methods in methods_by_value.items():
                    rows.append([task, key, kind, value, ", ".join(methods)])
        title = "Methods that differ in budget or in tuned keys"
        return TextTable(title, ["task", "key", "kind", "value", "methods"], rows, text_columns=5)

    def _aggregate_table(self) -> TextTable:
        rows = []
        for method, estimates in self.aggregates.items():
            cells = [
                f"{estimate.value:.3f} {_interval_text(estimate, decimals=3)}"
                for estimate in estimates.values()
            ]
            rows.append([method, *cells])
        noun = "tasks" if len(self.tasks) > 1 else "task"
        title = f"Normalised scores over {len(self.tasks)} {noun}"
        return TextTable(title, ["method", *AGGREGATES], rows, text_columns=1)


def _lacks_seeds(curve: Curve) -> bool:
    """Whether a seed has no value at some point after all seeds have begun."""
    is_complete = curve.seed_counts == len(curve.group.counted)
    return not is_complete[is_complete.argmax() :].all()


def _aggregates(scores: statistics.Scores) -> dict[str, Estimate]:
    return {name: bootstrap(statistic, scores) for name, statistic in AGGREGATES.items()}


def _normalized_scores(groups: Sequence[Group]) -> list[Array]:
    """The scores of one task's groups, where 0 and 1 are any run's worst and best in any test."""
    signed = []
    for group in groups:
        signed += [group.sign * group.all_test_scores, group.sign * group.scores]
    values = np.concatenate(signed)
    value_range = np.ptp(values)
    if not value_range:
        return [np.ones(len(group.scores)) for group in groups]
    return [(group.sign * group.scores - values.min()) / value_range for group in groups]


def _seeds_text(group: Group) -> str:
    """Such as `3`, or `2 of 3*` if a run is marked and left out."""
    text = str(len(group.scores))
    if len(group.scores) < len(group.runs):
        text += f" of {len(group.runs)}"
    if any(run.mark for run in group.runs):
        text += "*"
    return text


def _interval_text(estimate: Estimate, decimals: int) -> str:
    if np.isnan(estimate.low):
        return "(one seed)"
    return f"[{estimate.low:.{decimals}f}, {estimate.high:.{decimals}f}]"
