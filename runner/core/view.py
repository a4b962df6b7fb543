"""What passes between a game and its teams on each tick, batched over E copies and A agents."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.core.stored import stored
from runner.core.trees import Array, Tree


@stored(
    "view",
    obs="obs",
    acts="acts",
    alive="alive",
    legal="legal",
    state="state",
    first="first",
    test="test",
)
@dataclass(slots=True)  # not frozen, which would make it four times as slow to build
class View:
    """What agents see before they act. A game shows all agents; a team gets only its own.

    `obs` and `legal` come by group (see `Spec`). The observation of an agent that does not act
    may be out of date.
    """

    obs: Tree  # [E, A, ...], nested like the observation space
    acts: Array  # [E, A]: whose action counts on this tick
    alive: Array  # [E, A]: who is in the game, whether or not it is their turn
    legal: Tree = None  # [E, A, choices], nested like the action space; a game may leave it out
    state: Tree = None  # [E, ...]: the global state, where the game has one
    first: Array = None  # type: ignore[assignment]  # [E]: an episode begins
    test: bool = False  # whether this is a test; like `first`, it is set by the platform


@stored(
    "outcome",
    view="view",
    reward="reward",
    terminated="terminated",
    truncated="truncated",
    done="done",
    info="info",
    others="others",
    waiting="waiting",
)
@dataclass(slots=True)
class Outcome:
    """The result of one tick: rewards, terminations, truncations and the next view.

    `view` is what follows, before any reset, so it holds the final observation of a finished
    copy. Its `acts` and `alive` say who would have continued had there been no truncation.
    """

    view: View
    reward: Array  # [E, A]
    terminated: Array  # [E, A]: no more reward will come to this agent
    truncated: Array  # [E, A]: the agent's episode was stopped from outside
    done: Array  # [E]: the episode is over for all teams
    info: Mapping[str, Array] = field(default_factory=dict)  # [E, A] each; NaN where not given
    others: Mapping[str, "Move"] = field(default_factory=dict)  # of the teams that this one watches
    # [E], with env=external: no step was played, as the simulator has not reported one. Nobody is
    # to act there, and there is no reward. A copy that is also `done` has been abandoned.
    waiting: Array | None = None


@stored("move", view="view", actions="actions", outcome="outcome")
class Move(NamedTuple):
    """One team's view, actions and outcome on one tick."""

    view: View
    actions: Tree  # blank where `view.acts` is not set
    outcome: Outcome
