"""Finds the rewards of each move of a turn-based (AEC) game, in agreement with its `last()`."""

import logging
from collections.abc import Hashable, Mapping
from typing import Any

from runner.games.adapters.step_result import reward_as_float

log = logging.getLogger(__name__)

ROUNDING = 1e-6  # relative; games may sum their rewards in float32


class TurnRewards:
    """Divides the rewards that `last()` gives among the moves of an episode.

    `last()` gives an agent's total since its last turn, which games keep in `_cumulative_rewards`.
    A total is paid as it grows, and whatever then remains when `last()` is due: at the agent's turn
    or end. A game's `rewards` only says when, since it may be stale or never written.

    Two kinds of totals are mistakes, and `rewards` stands in for them: those that stay at 0, and
    those that are not cleared at an agent's turn.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        # Whether `last()` may give something other than what the game's attributes hold.
        self.has_own_last = not type(env).last.__module__.startswith("pettingzoo.")
        self._warned = False

    def reset(self) -> None:
        self._totals = self._read_totals()
        self._paid: dict[Hashable, float] = {}  # to each agent, since its last turn
        # What has held on every move of this episode.
        self._totals_stay_zero = self._totals_only_add = not any(self._totals.values())
        self._rewards_stay_zero = True
        # A reset pays nothing in a run, so the first mover gets this with its move.
        self._opening: dict[Hashable, float] = {}
        self.settle(self.env.agent_selection, self._opening)

    def of_move(self, mover: Hashable, agents_before: list[Hashable]) -> dict[Hashable, float]:
        """The rewards of the move that was just made, as far as the game tells them now."""
        before = self._totals
        totals = self._totals = self._read_totals()
        rewards = _as_floats(getattr(self.env, "rewards", None))
        if not self._totals_stay_zero:  # or else it is an advance on totals that may yet come
            self._paid[mover] = 0.0
        payments, self._opening = self._opening, {}
        if self._totals_stay_zero and not (any(totals.values()) or any(rewards.values())):
            return payments  # the usual move of a board game

        self._totals_stay_zero = self._totals_stay_zero and not any(totals.values())
        self._rewards_stay_zero = self._rewards_stay_zero and not any(rewards.values())
        self._totals_only_add = self._totals_only_add and all(
            _agree(total, before.get(agent, 0.0), rewards.get(agent, 0.0))
            for agent, total in totals.items()
        )
        trusts_rewards = self._totals_stay_zero or self._totals_only_add
        for agent in rewards | totals:
            if agent not in agents_before and agent not in self.env.agents:
                self._paid.pop(agent, None)  # it has left, whatever the game's dicts still hold
                continue
            reward = rewards.get(agent, 0.0)
            paid = self._paid.get(agent, 0.0)
            if trusts_rewards or agent not in totals or _agree(totals[agent], paid, reward):
                self._pay(agent, reward, payments)
            elif totals[agent] != before.get(agent) or self._rewards_stay_zero:
                self._pay(agent, totals[agent] - paid, payments)
            # Otherwise the total may be left over from before the agent's turn. It can wait.
        return payments

    def settle(self, agent: Hashable, payments: dict[Hashable, float], ends: bool = False) -> None:
        """Add to `payments` what `last()` gives the agent beyond what it has been paid."""
        total = self._totals.get(agent)
        if self.has_own_last and agent == self.env.agent_selection and agent in self.env.agents:
            given = _as_floats({agent: self.env.last()[1]})[agent]
            if given != (total or 0.0):
                self._totals_stay_zero = self._totals_only_add = False
                total = given
        paid = self._paid.get(agent, 0.0)
        if total is None or _agree(total, paid, 0.0):
            return
        if self._totals_stay_zero:
            if ends:
                self._warn("gives none of the rewards. Call _accumulate_rewards() in step")
        elif self._totals_only_add:
            self._warn("repeats rewards. Set the mover's _cumulative_rewards to 0 in step")
        else:
            self._pay(agent, total - paid, payments)

    def after_removal(self, agent: Hashable) -> None:
        """Take note of the `None` step that has removed a finished agent."""
        self._paid.pop(agent, None)  # it may join again
        self._totals = self._read_totals()

    def _pay(self, agent: Hashable, amount: float, payments: dict[Hashable, float]) -> None:
        payments[agent] = payments.get(agent, 0.0) + amount
        self._paid[agent] = self._paid.get(agent, 0.0) + amount

    def _read_totals(self) -> dict[Hashable, float]:
        return _as_floats(getattr(self.env, "_cumulative_rewards", None))

    def _warn(self, fault: str) -> None:
        if not self._warned:
            log.warning("The game's last() %s. Its `rewards` are used instead.", fault)
        self._warned = True


def _agree(total: float, earlier: float, reward: float) -> bool:
    """Whether `total` is `earlier + reward`, but for rounding."""
    error = abs(total - earlier - reward)
    return error <= ROUNDING * max(abs(total), abs(earlier))


def _as_floats(rewards: Mapping[Any, Any] | None) -> dict[Hashable, float]:
    """A copy with plain floats: games change their dicts and arrays in place."""
    if not rewards:
        return {}
    try:
        return {agent: float(reward) for agent, reward in rewards.items()}
    except (TypeError, ValueError):
        return {agent: reward_as_float(reward, agent) for agent, reward in rewards.items()}
