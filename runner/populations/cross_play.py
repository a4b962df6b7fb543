"""The cross-play gap: how much more players get with their own partners than with strangers."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from runner.core.trees import Array

MIN_PLAYERS_FOR_INTERVAL = 3  # a gap takes two, and the jackknife leaves one out


class Gap(NamedTuple):
    own: float  # the mean of the diagonal
    strange: float  # the mean of all other cells
    margin: float  # the half-width of the gap's 95% interval; NaN with too few players

    @property
    def gap(self) -> float:
        return self.own - self.strange


def cross_play_gap(returns: Array) -> Gap:
    """From the mean returns `[P, P]` of P independently trained players.

    Cells that share a player are not independent, so the interval is the jackknife's over players.
    With g_i as the gap among all players but i,

        margin = t(0.975, P - 1) * sqrt((P - 1) / P * sum_i (g_i - mean g)^2)
    """
    players = len(returns)
    if players < MIN_PLAYERS_FOR_INTERVAL:
        return Gap(*_own_and_strange(returns), margin=math.nan)
    gaps = []
    for left_out in range(players):
        own, strange = _own_and_strange(np.delete(np.delete(returns, left_out, 0), left_out, 1))
        gaps.append(own - strange)
    standard_error = math.sqrt((players - 1) * np.var(gaps))
    margin = float(stats.t.ppf(0.975, players - 1)) * standard_error
    return Gap(*_own_and_strange(returns), margin=margin)


def _own_and_strange(returns: Array) -> tuple[float, float]:
    is_own = np.eye(len(returns), dtype=bool)
    return float(returns[is_own].mean()), float(returns[~is_own].mean())
