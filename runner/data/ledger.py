"""Turns ticks into decisions, the same way for simultaneous play, turns and deaths."""

import numpy as np

from runner.core.protocols import Decisions
from runner.core.stored import stored
from runner.core.trees import Array, Tree, every, gather, some, tree_map, widen
from runner.core.view import Outcome


@stored("ledger", is_open="is_open", reward="reward", weight="weight", held="held")
class Ledger:
    """Turns ticks into `Decisions`: transitions from one action of an agent to its next.

    Call `open` in a team's `act`, and `close` in its `observe`.

    - `lanes`: L = E * A. A lane is one agent in one copy, and has the number `copy * A + agent`.
    - `per_tick`: whether gamma, g below, applies once per tick, and not once per decision.
    - `rewards`: if given, a lane gets a vector of that many rewards on each tick, not one.

    A decision opens when its lane acts, collects the rewards that follow, and closes when:

    | Cause                              | Discount  | Ends | Bootstraps from       |
    |------------------------------------|-----------|------|-----------------------|
    | the lane is to act again           | g or g^k  | no   | the new observation   |
    | terminated, even if truncated too  | 0         | yes  |                       |
    | truncated, was to act next         | g or g^k  | yes  | the final observation |
    | truncated, alive but off turn      | g or g^k  | yes  | its own observation   |
    | truncated, dead                    | 0         | yes  |                       |
    | abandoned by an outside simulator  | 1         | yes  | its own observation   |

    No critic has seen an off-turn observation, and to drop that decision would hide time-outs.
    An abandoned decision has no reward, so its target is the value that it already has.
    With `per_tick`, a decision that lasts k ticks is discounted by g^k and its i-th reward by
    g^i; otherwise it is discounted by g, and its rewards are simply added.

    The ledger keeps the arrays that it is given, and never changes them. Nor may the caller.
    """

    def __init__(self, lanes: int, per_tick: bool = False, rewards: int | None = None) -> None:
        self.per_tick = per_tick
        self.lanes = np.arange(lanes)
        self.is_open = np.zeros(lanes, bool)
        self.reward = np.zeros(lanes if rewards is None else (lanes, rewards))
        self.weight = np.ones(lanes)  # the discount of the next reward
        self.held: Tree = None  # (seen, chosen) of the open decisions

    def record(
        self, acts: Array, seen: Tree, chosen: Tree, outcome: Outcome, after: Tree, gamma: float
    ) -> Decisions | None:
        """`open(acts, seen, chosen)` and then `close(outcome, after, gamma)`, but faster."""
        everyone_continues = every(acts) and every(outcome.view.acts)
        if not everyone_continues or some(outcome.terminated) or some(outcome.truncated):
            self.open(acts, seen, chosen)
            return self.close(outcome, after, gamma)
        # As on most ticks of simultaneous play, every decision lasts this one tick.
        self.held = seen, chosen
        self.is_open.fill(False)
        reward = outcome.reward.astype(np.float32).reshape(self.reward.shape)
        discount = np.empty(len(reward), np.float32)
        discount.fill(gamma)
        ends = self.is_open.copy()
        return Decisions(self.lanes, seen, chosen, reward, discount, ends, after)

    def open(self, acts: Array, seen: Tree, chosen: Tree) -> None:
        """Open a decision in each lane where `acts`, `[E, A]` or `[L]`, is set.

        `seen` is the observation and `chosen` the action. Each is an array `[L, ...]`, or a tuple
        or a dict of such arrays.
        """
        acts = acts.ravel()
        if every(acts):
            self.held = seen, chosen
            self.is_open.fill(True)
            self.reward.fill(0)
            self.weight.fill(1)
            return
        self.held = (seen, chosen) if self.held is None else _where(acts, (seen, chosen), self.held)
        self.is_open |= acts
        self.reward[acts] = 0
        self.weight[acts] = 1

    def close(self, outcome: Outcome, seen: Tree, gamma: float) -> Decisions | None:
        """Add a tick's rewards, and return the decisions that it closes, or else `None`.

        Call it after every tick. `seen[L, ...]` is made from `outcome.view` in the same way as for
        `open`, and `gamma` is the discount factor.
        """
        acts_next = outcome.view.acts.ravel()
        tick_reward = outcome.reward.reshape(self.reward.shape)
        if self.per_tick:
            tick_reward = tick_reward * widen(self.weight, tick_reward)
            if outcome.waiting is None:
                self.weight *= gamma
            else:
                self.weight[~self._of_lanes(outcome.waiting)] *= gamma
        self.reward += tick_reward

        ends = (outcome.terminated | outcome.truncated).ravel()
        closing = self.is_open & (ends | acts_next)
        if not some(closing):
            return None
        self.is_open ^= closing

        reward = self.reward.astype(np.float32)
        discount = np.empty(len(acts_next), np.float32)
        discount[:] = self.weight if self.per_tick else gamma
        held_seen, chosen = self.held
        next_seen = seen
        if some(ends):
            bootstraps = _bootstraps_after_truncation(outcome)
            discount[ends & ~bootstraps] = 0
            if outcome.waiting is not None:
                abandoned = self._of_lanes(outcome.waiting) & bootstraps
                discount[abandoned] = 1
                reward[abandoned] = 0
            if some(closing & ~acts_next):
                next_seen = _where(acts_next, seen, held_seen)
        decisions = Decisions(self.lanes, held_seen, chosen, reward, discount, ends, next_seen)
        return decisions if every(closing) else gather(decisions, np.flatnonzero(closing))

    def _of_lanes(self, of_copies: Array) -> Array:
        return of_copies.repeat(len(self.lanes) // len(of_copies))


def _bootstraps_after_truncation(outcome: Outcome) -> Array:
    """The lanes whose episode was cut short, and that could still have earned rewards."""
    return (outcome.truncated & ~outcome.terminated & outcome.view.alive).ravel()


def _where(mask: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`np.where` for the rows of two trees."""
    return tree_map(lambda x, y: np.where(widen(mask, x), x, y), if_true, if_false)
