"""Each team's metrics for each episode, accumulated over its ticks."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from runner.core.errors import InputError
from runner.core.stored import stored
from runner.core.trees import Array, some
from runner.core.view import Outcome

REDUCTIONS = ("mean", "sum", "last")
METRICS = ("return", "return_sum", "win_rate", "length", "cut_rate")
AGENT_RETURN = "agent_return"
TEST_ON = "test_on"  # a metric of a game in `flow.test_on` is `test_on/NAME/METRIC`
# numpy adds these in half the time that it takes for a Python number.
ONE = np.array(1.0)
ONE_TICK = np.array(1)


class Episodes(NamedTuple):
    """N finished episodes. A metric is NaN in an episode that does not have it."""

    copy: Array  # [N]: the copy in which each was played
    metrics: dict[str, dict[str, Array]]  # [N], by team and name


class InfoMetric(NamedTuple):
    """A metric read from the game's infos, requested as `name` or `name:reduction`."""

    name: str
    reduction: str  # over the ticks of an episode; over a team's agents it is the mean

    @classmethod
    def parse(cls, text: str) -> "InfoMetric":
        name, colon, reduction = text.rpartition(":")
        if colon and reduction not in REDUCTIONS:
            raise InputError(
                f"flow.infos has {text}, but {reduction} is not one of {', '.join(REDUCTIONS)}. "
                f"Write {name} or, for instance, {name}:sum."
            )
        return cls(name, reduction) if colon else cls(text, "mean")

    @property
    def tag(self) -> str:
        suffix = "" if self.reduction == "mean" else f"_{self.reduction}"
        return f"info/{self.name}{suffix}"


class ExtraMetrics(NamedTuple):
    """The metrics of an episode that are logged on request, beside `METRICS`."""

    infos: Sequence[InfoMetric] = ()
    agent_returns: bool = False


NO_EXTRA_METRICS = ExtraMetrics()


def agent_return_tag(agent: Hashable) -> str:
    return f"{AGENT_RETURN}/{agent}"


@stored(
    "episode_totals",
    returns="returns",
    length="length",
    info_names="info_names",
    info_totals="info_totals",
)
class EpisodeTotals:
    """The running totals of the current episode in each copy."""

    def __init__(
        self,
        copies: int,
        agents: Sequence[Hashable],
        teams: Mapping[str, list[int]],
        verdict: str,
        extra_metrics: ExtraMetrics,
    ) -> None:
        """`teams` has each team's columns in `agents`. The info `verdict` says who won."""
        self.agents = agents
        self.teams = teams
        self._team_sizes = np.array([[len(columns)] for columns in teams.values()], float)
        self.verdict = verdict
        self.extra_metrics = extra_metrics
        self.returns = np.zeros((copies, len(agents)))
        self.length = np.zeros(copies, np.int64)
        self.info_names: set[str] = set()  # every info that the game has reported
        names = [verdict, *(metric.name for metric in extra_metrics.infos)]
        # For each info: the count, the sum and the last of the values that were reported.
        self.info_totals = {name: np.zeros((3, copies, len(agents))) for name in names}

    def add(self, outcome: Outcome, cut: Array) -> Episodes | None:
        """Count a tick, and return the episodes that it ends.

        `cut[E]` marks the copies that `env.max_steps` has truncated.
        """
        self.returns += outcome.reward
        self.length += ONE_TICK if outcome.waiting is None else ~outcome.waiting
        self.info_names.update(outcome.info)
        for name, totals in self.info_totals.items():
            if name in outcome.info:
                _add_info(totals, outcome.info[name])
        if not some(outcome.done):
            return None
        rows = outcome.done.nonzero()[0]
        episodes = Episodes(rows, self._metrics(rows, cut))
        self.clear(rows)
        return episodes

    def clear(self, rows: Array) -> None:
        self.returns[rows] = 0
        self.length[rows] = 0
        for totals in self.info_totals.values():
            totals[:, rows] = 0

    def _metrics(self, rows: Array, cut: Array) -> dict[str, dict[str, Array]]:
        """Each team's metrics in these copies. Without a verdict, the highest mean return wins."""
        returns = self.returns[rows]
        sums = [returns[:, columns].sum(1) for columns in self.teams.values()]
        mean_returns = np.array(sums) / self._team_sizes
        leads = _sole_leader(mean_returns)
        verdicts = self.info_totals[self.verdict].take(rows, 1)
        metrics = {}
        for index, (team, columns) in enumerate(self.teams.items()):
            wins = leads[index]
            if self.verdict in self.info_names:
                count, _, last = verdicts
                wins = np.where(count.any(1), (last[:, columns] > 0).any(1), wins)
            metrics[team] = {
                "return": mean_returns[index],
                "return_sum": sums[index],
                "win_rate": wins,
                "length": self.length[rows],
                "cut_rate": cut[rows],
            }
            for metric in self.extra_metrics.infos:
                totals = self.info_totals[metric.name][:, rows][..., columns]
                metrics[team][metric.tag] = _reduce_info(totals, metric.reduction)
            if self.extra_metrics.agent_returns:
                for column in columns:
                    metrics[team][agent_return_tag(self.agents[column])] = returns[:, column]
        return metrics


def _add_info(totals: Array, values: Array) -> None:
    """Add a tick's `values[E, A]`, except for NaNs, to the counts, sums and last values."""
    count, total, last = totals[0], totals[1], totals[2]  # to unpack an array takes longer
    missing = np.isnan(values)
    if some(missing):
        reported = ~missing
        count += reported
        np.add(total, values, out=total, where=reported)
        np.copyto(last, values, where=reported)
    else:
        count += ONE
        total += values
        last[...] = values


def _sole_leader(returns: Array) -> Array:
    """`[teams, N]`: whether a team's return is above all others'. A lone team never leads."""
    if len(returns) == 1:
        return np.zeros(returns.shape, bool)
    best = returns.max(0)
    # Means of equal rewards over teams of different sizes can differ in the last digit.
    highest = returns >= best - 1e-12 * np.abs(best)
    return highest & (highest.sum(0) == 1)


def _reduce_info(totals: Array, reduction: str) -> Array:
    """`[N]` from `totals[3, N, A]`: reduced over ticks, then averaged over the reporting agents."""
    count, total, last = totals[0], totals[1], totals[2]
    by_agent = last if reduction == "last" else total
    if reduction == "mean":
        by_agent = total / np.maximum(count, 1)
    reporting = (count > 0).sum(1)
    return np.where(reporting > 0, by_agent.sum(1) / np.maximum(reporting, 1), np.nan)


@stored("running_means", sums="_sums")
class RunningMeans:
    """Running means by name. NaN stands for no value."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[float, int]] = {}  # each sum, and its count

    def add(self, name: str, value: float, count: int = 1) -> None:
        """`value` is the sum of `count` values."""
        if not math.isnan(value):
            old_total, old_count = self._sums.get(name, (0.0, 0))
            self._sums[name] = old_total + value, old_count + count

    def add_all(self, metrics: Mapping[str, Array]) -> None:
        for name, values in metrics.items():
            total = float(values.sum())
            if math.isnan(total):
                values = values[~np.isnan(values)]
                total = float(values.sum())
            self.add(name, total, values.size)

    def take(self, other: "RunningMeans") -> None:
        """Move the other's values here."""
        while other._sums:
            name, (total, count) = other._sums.popitem()
            self.add(name, total, count)

    def drain(self) -> dict[str, float]:
        """Return the means so far, and reset them."""
        sums = self._sums
        self._sums = {}
        return {name: total / count for name, (total, count) in sums.items() if count}
