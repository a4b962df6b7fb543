"""What a small game offers, as its attribute `exact`, so that policies can be judged exactly."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

from runner.core.trees import Array
from runner.core.view import View

# For each level, `[N, J]`: the chance that a team's own choices lead to a situation and then to
# each of its J joint actions. Unlike chances of actions, plans can be averaged.
Plan: TypeAlias = list[Array]


class Level(NamedTuple):
    """The N situations in which a team has made equally many decisions."""

    view: View  # of the whole game, with a row for each
    parent: Array  # [N]: the row, in the level before, of the team's last decision
    action: Array  # [N]: its joint action there; the first agent's is the leading digit


class Exact(Protocol):
    """A team is given by the columns of its agents, whose actions are `Discrete`."""

    ticks: int  # of the longest episode

    def levels(self, team: list[int]) -> list[Level] | None:
        """`None` if the best response of such a team cannot be found."""

    def returns(self, teams: Sequence[list[int]], plans: Sequence[Plan]) -> tuple[Array, Array]:
        """`[T]` each: what each team expects, and the most that it could by changing alone."""
