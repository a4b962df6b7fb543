"""The four interfaces that everything else builds on: game, team, policy and learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from runner.core.clock import Clock
from runner.core.spec import Spec
from runner.core.stored import stored
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View

Metrics: TypeAlias = Mapping[str, float]
Weights: TypeAlias = Mapping[str, Array]
TestMode: TypeAlias = Literal["greedy", "sample"]
Mode: TypeAlias = Literal["greedy", "sample", "explore"]


class Game(Protocol):
    """E copies of one game. It is built with `copies` and `rng`, and never resets itself.

    It may reuse the arrays that it returns: the platform copies them.
    """

    spec: Spec

    def reset(self, rows: Array) -> View:
        """Begin a new episode in the copies where `rows[E]` is set. Returns all copies' view."""

    def step(self, actions: Tree, rows: Array) -> Outcome:
        """Play one tick with `actions[E, A, ...]`, by group, which are valid and legal.

        A copy where `rows[E]` is not set is waiting for its reset. The game may step it or
        skip it; what it reports of it is ignored.
        """


class Team(Protocol):
    """One team's algorithm. It is built with a `context`, and needs nothing but `act`.

    It may also have:

    - `observe(outcome)`, called after every tick, whether or not the team acted.
    - `learn(clock)`, called whenever the flow lets it learn. It returns the metrics of the update
      that it made, a list of them if it made several, or `None`.
    - `overrule(actions, reported)`, called between `act` and `observe` if an outside simulator
      has taken actions of its own where `reported[E, A]` is set. `actions` are all that were taken.
    - `on_event(event)`.
    - `finish_learning()`, which waits for what it learns in the background. It is called before
      the team is tested or stored.
    - `weights()` and `load_weights(weights)`: what it has learned, as named arrays. With them,
      it can be stored, and tests play a frozen copy of it.
    - `policy()`: a frozen `Policy`, which then plays in tests.
    - `watches`: the names of other teams, whose moves in training it gets in `outcome.others`.
    - `counts`: running totals by name, which are logged as they are.
    - `reads_state = False`, if it never looks at `view.state`.
    """

    def act(self, view: View) -> Tree:
        """Actions `[E, A, ...]`, by group. Only those where `view.acts` is set are used."""


@stored("choice", actions="actions", memory="memory")
class Choice(NamedTuple):
    """What a policy returns: its actions and its new recurrent state."""

    actions: Tree  # [E, A, ...], by group
    memory: Tree = None  # [E, ...]: to be passed in with the next view of these copies


class Policy(Protocol):
    """A frozen mapping from views to actions.

    Its recurrent state is passed in and out as `memory`, so it can act on any subset of the copies.
    `greedy` takes the best action, `sample` draws from the policy as it was learned, and
    `explore` acts as in training. `memory=None` stands for empty memory.

    A policy that draws one of several policies for each episode may also have `members(mode)`,
    which lists them as pairs of a probability and a `Policy`. Exact evaluation averages over those.
    """

    def act(self, view: View, memory: Tree, rng: np.random.Generator, mode: Mode) -> Choice: ...

    def probabilities(self, view: View, memory: Tree, mode: Mode) -> Tree:
        """The probability of each discrete action under `act`: `[E, A, choices]`, by group.

        Exact evaluation multiplies the agents' probabilities. A policy whose agents do not draw
        their actions independently therefore returns `None`.
        """


@stored(
    "decisions",
    lane="lane",
    seen="seen",
    chosen="chosen",
    reward="reward",
    discount="discount",
    ends="ends",
    next="next",
)
class Decisions(NamedTuple):
    """A batch of N closed decisions (transitions). Those of one lane are in order of time.

    The one-step value target is `reward + discount * value(next)`.
    """

    lane: Array  # [N]: whose decision it was, as copy * A + agent
    seen: Tree  # [N, ...]: the observation that the decision was based on
    chosen: Tree  # [N, ...]: the action, and anything stored with it, such as its log-probability
    reward: Array  # [N]: the reward collected between opening and closing
    discount: Array  # [N]: 0 after a termination
    ends: Array  # [N]: whether the lane's next decision belongs to another episode
    next: Tree  # [N, ...]: the next observation, like `seen`, to bootstrap from


class Learner(Protocol):
    """Improves a policy from decisions, wherever they come from."""

    def add(self, decisions: Sequence[Decisions | None], ticks: float) -> None:
        """Take in the decisions of each group that were closed in `ticks` ticks of all copies."""

    def learn(self, clock: Clock) -> list[Metrics]:
        """Make the updates that are due, and return the metrics of each."""


@stored("event", kind="kind", clock="clock", figures="figures")
@dataclass(frozen=True)
class Event:
    """What `on_event` receives. After a test, `figures` holds the team's metrics."""

    kind: Literal["test", "checkpoint", "end"]
    clock: Clock
    figures: Metrics = field(default_factory=dict)
