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
    """What A agents see in E environment copies before they act.

    A game gives the view of all agents, and a team gets that of its own.

    - `obs[E, A, ...]`: by group (see `Spec`), and nested like the observation space. It may be out
      of date for an agent that does not act.
    - `acts[E, A]`: whose action counts on this tick.
    - `alive[E, A]`: who is in the game, whether or not it is their turn.
    - `legal[E, A, choices]`: the action masks, by group, and nested like the action space, with
      `None` for a Box. A game without illegal actions leaves it out.
    - `state[E, ...]`: the global state, or `None`.
    - `first[E]`: whether an episode begins. A game leaves it out.
    - `test`: whether this is a test (an evaluation). A game leaves it out.
    """

    obs: Tree
    acts: Array
    alive: Array
    legal: Tree = None
    state: Tree = None
    first: Array = None  # type: ignore[assignment]
    test: bool = False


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
    """The result of one tick, for A agents in E environment copies.

    - `view`: the next `View`, before any reset, so it holds a finished copy's final observation.
      Its `acts` and `alive` say who would have continued had there been no truncation.
    - `reward[E, A]`: each agent's reward, whether or not it acted.
    - `terminated[E, A]`: no more reward will come to this agent.
    - `truncated[E, A]`: the agent's episode was stopped from outside, as by a time limit.
    - `done[E]`: the episode is over for all teams.
    - `info`: arrays `[E, A]` by name, with NaN where there is no value.
    - `others`: the `Move` of each team that this one `watches`, by name. A game leaves it out.
    - `waiting[E]`: only with `env=external`. No step was played, as the simulator has not reported
      one. Nobody is to act there, and there is no reward. A copy that is also `done` has been
      abandoned.
    """

    view: View
    reward: Array
    terminated: Array
    truncated: Array
    done: Array
    info: Mapping[str, Array] = field(default_factory=dict)
    others: Mapping[str, "Move"] = field(default_factory=dict)
    waiting: Array | None = None


@stored("move", view="view", actions="actions", outcome="outcome")
class Move(NamedTuple):
    """One team's part in one tick.

    - `view`: what it saw.
    - `actions[E, A, ...]`: what it did, by group. They are nearest to zero where `view.acts` is not
      set.
    - `outcome`: what followed.
    """

    view: View
    actions: Tree
    outcome: Outcome
