"""Aggregates over seeds and tasks, with stratified bootstrap intervals (Agarwal et al. 2021).

Scores are a list with an array `[..., N]` for each task, whose last axis is its seeds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import stats
from scipy.special import stdtrit

from runner.core.trees import Array

Scores: TypeAlias = Sequence[Array]

RESAMPLES = 5000


class Estimate(NamedTuple):
    """A value and its 95% confidence interval, whose ends are NaN if a task has only one seed."""

    value: Array
    low: Array
    high: Array


def iqm(scores: Scores) -> Array:
    """The interquartile mean: of all runs but the lowest and highest quarter (rounded down)."""
    ordered = np.sort(np.concatenate(scores, -1))
    trimmed = ordered.shape[-1] // 4
    return ordered[..., trimmed : ordered.shape[-1] - trimmed].mean(-1)


def mean(scores: Scores) -> Array:
    """The mean of the tasks' means."""
    return np.mean([task.mean(-1) for task in scores], 0)


def median(scores: Scores) -> Array:
    """The median of the tasks' means."""
    return np.median([task.mean(-1) for task in scores], 0)


def optimality_gap(scores: Scores) -> Array:
    """The mean amount by which a run falls short of a score of 1."""
    return 1 - mean([np.minimum(task, 1) for task in scores])


def profile(thresholds: Array, scores: Scores) -> Array:
    """The performance profile `[..., K]`: the fraction of runs above each of `thresholds[K]`."""
    return mean([task[..., None, :] > thresholds[:, None] for task in scores])


def improvement(scores: Scores, others: Scores) -> Array:
    """The probability that a run of `scores` beats one of `others` on a task. Ties count half."""
    probabilities = []
    for task, other in zip(scores, others, strict=True):
        differences = task[..., :, None] - other[..., None, :]
        probabilities.append((np.sign(differences).mean((-2, -1)) + 1) / 2)
    return np.mean(probabilities, 0)


def bootstrap(statistic: Callable[..., Array], *methods: Scores) -> Estimate:
    """`statistic(*methods)`, with an interval from resampling the seeds of each task and method.

    The same scores always give the same interval.
    """
    value = statistic(*methods)
    if min(len(task) for scores in methods for task in scores) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    rng = np.random.default_rng(0)
    resampled = []
    for scores in methods:
        resampled.append([rng.choice(task, (RESAMPLES, len(task))) for task in scores])
    low, high = np.percentile(statistic(*resampled), [2.5, 97.5], axis=0)
    return Estimate(value, low, high)


def student(values: Array) -> Estimate:
    """The mean of `values[N, ...]`, with Student's t interval.

    With few seeds, a bootstrap interval would be too narrow.
    """
    centre = values.mean(0)
    count = len(values)
    margin = centre * np.nan
    if count > 1:
        margin = stdtrit(count - 1, 0.975) * values.std(0, ddof=1) / np.sqrt(count)
    return Estimate(centre, centre - margin, centre + margin)


def welch(first: Array, second: Array) -> float:
    """The two-sided p-value of Welch's t-test for equal means. Each sample needs two values.

    If neither varies, it is 1 for equal means and 0 for others.
    """
    if not (first.var() or second.var()):
        return float(first.mean() == second.mean())
    # From their moments, as `ttest_ind` warns of a sample whose values are all equal.
    test = stats.ttest_ind_from_stats(*_moments(first), *_moments(second), equal_var=False)
    return float(test.pvalue)


def _moments(sample: Array) -> tuple[float, float, int]:
    return sample.mean(), sample.std(ddof=1), len(sample)
