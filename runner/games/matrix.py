"""Any game that is given by a table of payoffs, played once or for several rounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.core.errors import ParamError
from runner.core.ranges import Count
from runner.core.spec import Spec
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View


@dataclass(frozen=True)
class MatrixParams:
    payoffs: list[Any]
    cooperative: bool
    rounds: Count


class Matrix:
    """Everyone sees the share of the rounds played, then each one's last action, one-hot."""

    kept = ("played", "last")

    def __init__(self, copies: int, params: MatrixParams) -> None:
        self.payoffs = _table(params)  # an axis for each agent's action, then one for who is paid
        self.rounds = params.rounds
        *choices, count = self.payoffs.shape
        agents = [f"{'agent' if params.cooperative else 'player'}_{i}" for i in range(count)]
        seen = spaces.Box(0, 1, (1 + sum(choices),))
        self.spec = Spec(
            dict.fromkeys(agents, seen),
            {agent: spaces.Discrete(n) for agent, n in zip(agents, choices, strict=True)},
            state_space=seen,
        )
        self._offsets = 1 + np.cumsum(choices) - choices
        self._everyone = np.ones((copies, count), bool)
        self.played = np.zeros(copies, np.int64)
        self.last = np.zeros((copies, count), np.int64)

    def reset(self, rows: Array) -> View:
        self.played[rows] = 0
        return self._view()

    def step(self, actions: Tree, rows: Array) -> Outcome:
        for group, chosen in zip(self.spec.groups, self.spec.split(actions), strict=True):
            self.last[:, group.columns] = chosen
        self.played += 1
        done = self.played >= self.rounds
        reward = self.payoffs[tuple(self.last.T)]
        return Outcome(self._view(), reward, self._everyone & done[:, None], ~self._everyone, done)

    def _view(self) -> View:
        state = np.zeros((len(self.played), 1 + sum(self.payoffs.shape[:-1])), np.float32)
        state[:, 0] = self.played / self.rounds
        np.put_along_axis(state, self.last + self._offsets, self.played[:, None] > 0, axis=1)
        obs = [state[:, None].repeat(len(group.agents), 1) for group in self.spec.groups]
        return View(self.spec.join(obs), self._everyone, self._everyone, state=state)


def _table(params: MatrixParams) -> Array:
    try:
        table = np.array(params.payoffs, np.float64)
    except (ValueError, TypeError):
        table = np.zeros(0)
    if not table.size or not np.isfinite(table).all():
        raise ParamError("payoffs", "should be a table of numbers whose rows are equally long")
    if params.cooperative:
        return table[..., None].repeat(table.ndim, -1)
    if table.shape[-1] != table.ndim - 1:
        raise ParamError(
            "payoffs",
            "should hold a payoff for each player in every cell, as in "
            "[[[3,3],[0,5]],[[5,0],[1,1]]]; for one shared payoff, set env.cooperative=true",
        )
    return table
