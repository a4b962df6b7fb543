"""Puts the seeds' curves of a metric on common points, and gives their mean and its interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.comparison.groups import Group
from runner.comparison.metrics import Tag, choices, find_tag, is_test
from runner.comparison.runs import StoredRun
from runner.comparison.scoring import scored_teams
from runner.comparison.statistics import Estimate, student
from runner.core.errors import InputError
from runner.core.trees import Array


@dataclass(frozen=True)
class Curve:
    """One metric of one group. N of its seeds have it, at K points in all."""

    group: Group
    tag: str
    runs: list[StoredRun]  # [N]
    x: Array  # [K]
    values: Array  # [N, K]; NaN where a seed has no value

    @property
    def seed_counts(self) -> Array:
        return np.isfinite(self.values).sum(0)

    @property
    def title(self) -> str:
        teams = self.runs[0].summary["teams"]
        return Tag.parse(self.tag, teams).title(with_team=len(teams) > 1)

    def estimate(self) -> Estimate:
        """At each point, the mean of the seeds that have a value there, and its interval."""
        result = np.full((len(Estimate._fields), len(self.x)), np.nan)
        for index, column in enumerate(self.values.T):
            present = column[np.isfinite(column)]
            if len(present):
                result[:, index] = student(present)
        return Estimate(*result)


def score_curves(tasks: Mapping[str, Sequence[Group]], x_axis: str) -> list[Curve]:
    """Each group's curve of the metric that it is scored by."""
    curves = [_curve(group, group.tag, x_axis) for groups in tasks.values() for group in groups]
    return [curve for curve in curves if curve]


def metric_curves(tasks: Mapping[str, Sequence[Group]], name: str, x_axis: str) -> list[Curve]:
    """The curves of any metric, for the groups that have logged it."""
    curves = []
    all_tags: set[str] = set()
    all_teams: set[str] = set()
    for groups in tasks.values():
        tags = {tag for group in groups for run in group.counted for tag in run.tags}
        teams = scored_teams(groups)
        if tag := find_tag(name, tags, teams):
            curves += [curve for group in groups if (curve := _curve(group, tag, x_axis))]
        all_tags |= tags
        all_teams.update(teams)
    if tasks and not curves:
        hint = choices(name, all_tags, all_teams)
        raise InputError(f"--curve {name} is no metric of a run that is counted. {hint}")
    return curves


def _curve(group: Group, tag: str, x_axis: str) -> Curve | None:
    """The seeds' values at the points of all of them, by linear interpolation.

    A policy does not change before its training or after it, so the tests at those two ends hold
    beyond them. A metric of training has no value there.
    """
    is_even = not any(run.mark for run in group.counted)
    if tag == group.tag and x_axis == "steps" and is_even:
        return Curve(group, tag, group.counted, group.steps, group.curves)
    points = {}
    for run in group.counted:
        if tag in run.tags and run.tests_the_usual_game(tag, group.other_games):
            lines = run.tests if is_test(tag) else run.metric_lines()
            if series := _series(lines, tag, x_axis):
                points[run] = series
    if not points:
        return None
    x = np.unique([position for series in points.values() for position in series])
    after_end = None if is_test(tag) else np.nan
    rows = []
    for run, series in points.items():
        before_start = None if is_test(tag) and run.tests[0]["steps"] == 0 else np.nan
        rows.append(np.interp(x, list(series), list(series.values()), before_start, after_end))
    return Curve(group, tag, list(points), x, np.array(rows))


def _series(lines: Sequence[Mapping[str, Any]], tag: str, x_axis: str) -> dict[float, float]:
    """A run's values by their position, in order. One that was not finite is NaN."""
    series = {}
    for line in lines:
        if tag in line and line.get(x_axis) is not None:
            series[line[x_axis]] = np.nan if line[tag] is None else line[tag]
    return dict(sorted(series.items()))
