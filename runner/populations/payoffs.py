"""The empirical payoff table: the results of matches between the members of the teams' pools."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from runner.core.stored import stored_state_dict
from runner.core.trees import Array

Profile: TypeAlias = tuple[int, ...]  # for each of T teams, a member of its pool

Z_95 = 1.959964  # standard errors on either side of a 95% interval


class Match(NamedTuple):
    """The result of one profile, over its episodes. The arrays are `[T]`, by team."""

    episodes: int
    returns: Array  # the mean
    variances: Array  # of one episode's return; NaN if there was only one
    wins: Array  # the win rate

    @classmethod
    def of(cls, teams: Sequence[Mapping[str, Array]]) -> "Match":
        """Summarise each team's metrics, which have a value for each episode."""
        returns = np.array([metrics["return"] for metrics in teams])
        wins = np.array([metrics["win_rate"] for metrics in teams])
        episodes = returns.shape[1]
        variances = returns.var(1, ddof=1) if episodes > 1 else np.full(len(teams), math.nan)
        return cls(episodes, returns.mean(1), variances, wins.mean(1))

    def result(self, team: int) -> tuple[float, float, float]:
        """A team's mean return, the half-width of that mean's 95% interval, and its win rate.

        The interval is by the normal approximation.
        """
        margin = Z_95 * math.sqrt(self.variances[team] / self.episodes)
        return self.returns[team], margin, self.wins[team]

    def score(self, team: int, other: int) -> float:
        """The mean Elo score: 1 if only `team` wins, 0 if only `other` does, and else a half."""
        return float(1 + self.wins[team] - self.wins[other]) / 2


@stored_state_dict("payoffs", "columns")
class Payoffs:
    """The match of each profile. It calls `play` for a profile when that is first needed."""

    def __init__(self, play: Callable[[list[Profile]], list[Match]]) -> None:
        self.play = play
        self.matches: dict[Profile, Match] = {}

    def fill(self, profiles: Iterable[Profile]) -> None:
        """Play the profiles that have no match yet."""
        new = [profile for profile in dict.fromkeys(profiles) if profile not in self.matches]
        self.matches.update(zip(new, self.play(new), strict=True))

    def table(self, sizes: Sequence[int]) -> Array:
        """The mean returns `[T, *sizes]` among the first `sizes[t]` members of each pool."""
        profiles = list(product(*map(range, sizes)))
        self.fill(profiles)
        returns = np.array([self.matches[profile].returns for profile in profiles])
        return returns.T.reshape(-1, *sizes)

    def state_dict(self) -> dict[str, list[Array]]:
        """The matches as a few long columns, since a checkpoint has a file for each array."""
        rows = [(profile, *match) for profile, match in self.matches.items()]
        return {"columns": [np.array(column) for column in zip(*rows, strict=True)]}

    def load_state_dict(self, state: dict[str, list[Array]]) -> None:
        self.matches = {
            tuple(profile.tolist()): Match(int(episodes), returns, variances, wins)
            for profile, episodes, returns, variances, wins in zip(*state["columns"], strict=True)
        }
