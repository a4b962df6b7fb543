"""Aggregates over seeds and tasks, with stratified bootstrap intervals (Agarwal et al. 2021).

Scores are a list with an array `[..., N]` for each task, whose last axis is its seeds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import stdtrit

from runner.core.trees import Array

Scores: TypeAlias = Sequence[Array]

RESAMPLES = 5000


class Estimate(NamedTuple):
    """The ends of a 95% interval are NaN if a task has only one seed."""

    value: Array
    low: Array
    high: Array


def iqm(scores: Scores) -> Array:
    """The mean of all runs but the lowest and the highest quarter, which is rounded down."""
    ordered = np.sort(np.concatenate(scores, -1))
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(-1)


def mean(scores: Scores) -> Array:
    return np.mean([own.mean(-1) for own in scores], 0)


def median(scores: Scores) -> Array:
    """Of the tasks' means."""
    return np.median([own.mean(-1) for own in scores], 0)


def optimality_gap(scores: Scores) -> Array:
    """By how much a run falls short of 1."""
    return 1 - mean([np.minimum(own, 1) for own in scores])


def profile(thresholds: Array, scores: Scores) -> Array:
    """`[..., K]`: the share of runs that score above each of `thresholds[K]`."""
    return mean([own[..., None, :] > thresholds[:, None] for own in scores])


def improvement(scores: Scores, others: Scores) -> Array:
    """The chance that a run of the first beats one of the second on a task. A tie counts half."""
    leads = (x[..., :, None] - y[..., None, :] for x, y in zip(scores, others, strict=True))
    return np.mean([(np.sign(lead).mean((-2, -1)) + 1) / 2 for lead in leads], 0)


def bootstrap(statistic: Callable[..., Array], *methods: Scores) -> Estimate:
    """Seeds are drawn anew within each task and method. The same scores give the same interval."""
    value, rng = statistic(*methods), np.random.default_rng(0)
    if min(len(own) for scores in methods for own in scores) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    drawn = ([rng.choice(own, (RESAMPLES, len(own))) for own in scores] for scores in methods)
    return Estimate(value, *np.percentile(statistic(*drawn), [2.5, 97.5], axis=0))


def student(values: Array) -> Estimate:
    """The mean of `values[N, ...]`. With few seeds, a bootstrap's interval would be too narrow."""
    centre, count = values.mean(0), len(values)
    margin = centre * np.nan
    if count > 1:
        margin = stdtrit(count - 1, 0.975) * values.std(0, ddof=1) / np.sqrt(count)
    return Estimate(centre, centre - margin, centre + margin)
