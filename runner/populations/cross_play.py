"""The cross-play gap: how much more players get with their own partners than with others."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from runner.core.trees import Array

MIN_PLAYERS_FOR_INTERVAL = 3  # a gap takes two, and the jackknife leaves one out


class Gap(NamedTuple):
    """The mean returns of players with their own partners and with the others'."""

    self_play: float  # the mean of the diagonal
    cross_play: float  # the mean of all other cells
    margin: float  # the half-width of the gap's 95% interval; NaN with too few players

    @property
    def gap(self) -> float:
        return self.self_play - self.cross_play

    @property
    def interval(self) -> list[float] | None:
        """The ends of the gap's 95% interval, if it has one."""
        if math.isnan(self.margin):
            return None
        return [self.gap - self.margin, self.gap + self.margin]


def cross_play_gap(returns: Array) -> Gap:
    """The gap, from the mean returns `[P, P]` of P independently trained players.

    Cells that share a player are not independent, so the interval is the jackknife's over players.
    With g_i as the gap among all players but i,

        margin = t(0.975, P - 1) * sqrt((P - 1) / P * sum_i (g_i - mean g)^2)
    """
    players = len(returns)
    if players < MIN_PLAYERS_FOR_INTERVAL:
        return Gap(*_means(returns), margin=math.nan)
    gaps = []
    for left_out in range(players):
        others = np.delete(np.arange(players), left_out)
        self_play, cross_play = _means(returns[np.ix_(others, others)])
        gaps.append(self_play - cross_play)
    standard_error = math.sqrt((players - 1) * np.var(gaps))
    margin = float(stats.t.ppf(0.975, players - 1)) * standard_error
    return Gap(*_means(returns), margin=margin)


def _means(returns: Array) -> tuple[float, float]:
    """The means of the self-play returns and of the cross-play returns."""
    is_diagonal = np.eye(len(returns), dtype=bool)
    return float(returns[is_diagonal].mean()), float(returns[~is_diagonal].mean())
