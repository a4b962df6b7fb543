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
    """A batched game: E environment copies that step together. It needs no base class.

    Its constructor may take `copies`, which is E, and `rng`, a numpy generator for all its
    randomness. Its other parameters are keys of `env`. Its attribute `spec` is a `Spec` of all A
    agents.

    It never resets itself. It may reuse the arrays that it returns, as they are copied.
    """

    spec: Spec

    def reset(self, rows: Array) -> View:
        """Begin an episode where the boolean `rows[E]` is set, and return all copies' view."""

    def step(self, actions: Tree, rows: Array) -> Outcome:
        """Play one tick with `actions[E, A, ...]`, by group, and return its `Outcome`.

        The actions are valid and legal. A copy where `rows[E]` is not set is waiting for its reset.
        The game may step it or skip it; what it reports of it is ignored.
        """


class Team(Protocol):
    """The algorithm that plays a team's agents. It needs no base class, and no method but `act`.

    Its constructor may take a `context`, and its other parameters are config keys.

    A team may also have:

    - `observe(outcome)`, called after every tick, whether or not the team acted.
    - `learn(clock)`, called whenever the flow lets it learn. It returns the metrics of the update
      that it made, a list of them if it made several, or `None`.
    - `overrule(actions, reported)`, called between `act` and `observe` if an outside simulator
      has taken actions of its own where `reported[E, A]` is set. `actions` are all that were taken.
    - `on_event(event)`, called with an `Event` after a test, before a checkpoint and at the end.
    - `finish_learning()`, which waits for what it learns in the background. It is called before
      the team is tested or stored.
    - `weights()` and `load_weights(weights)`: what it has learned, as named arrays. With them,
      it can be stored, and tests play a frozen copy of it.
    - `policy()`: a frozen `Policy`, which then plays in tests.
    - `state_dict()` and `load_state_dict(state)`: what a checkpoint holds, if not its attributes.
    - `close()`, called when the run is over.
    - `watches`: the names of other teams, whose moves in training it gets in `outcome.others`.
    - `counts`: running totals by name, which are logged as they are.
    - `reads_state = False`, if it never looks at `view.state`.
    """

    def act(self, view: View) -> Tree:
        """Return actions `[E, A, ...]`, by group. Only those where `view.acts` is set are used."""


@stored("choice", actions="actions", memory="memory")
class Choice(NamedTuple):
    """What `Policy.act` returns.

    - `actions[E, A, ...]`: by group, and nested like the action space.
    - `memory[E, ...]`: the new recurrent state, to be passed in with these copies' next view.
    """

    actions: Tree
    memory: Tree = None


class Policy(Protocol):
    """A frozen mapping from views to actions, which keeps no state of its own.

    Its recurrent state is passed in and out as `memory`, so it can act on any subset of the copies.

    A policy that draws one of several policies for each episode may also have `members(mode)`,
    which lists them as pairs of a probability and a `Policy`. Exact evaluation averages over those.
    """

    def act(self, view: View, memory: Tree, rng: np.random.Generator, mode: Mode) -> Choice:
        """Choose the actions for `view`, and return them with the new memory.

        - `memory`: that of the last `Choice` for these copies, or `None` for empty memory.
        - `rng`: the source of all its randomness.
        - `mode`: `"greedy"` takes the best action, `"sample"` draws from the policy as it was
          learned, and `"explore"` acts as in training.
        """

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
    """A batch of N decisions: transitions from one action of an agent to its next.

    - `lane[N]`: whose decision it was, as `copy * A + agent`. Those of one lane are in order of
      time.
    - `seen[N, ...]`: the observation that the decision was based on.
    - `chosen[N, ...]`: the action, and anything stored with it, such as its log-probability.
    - `reward[N]`: the reward collected until the agent's next action, or its episode's end.
    - `discount[N]`: the factor on the next value. It is 0 after a termination.
    - `ends[N]`: whether the lane's next decision belongs to another episode.
    - `next[N, ...]`: the observation to bootstrap from, in the form of `seen`.

    The one-step value target is `reward + discount * value(next)`.
    """

    lane: Array
    seen: Tree
    chosen: Tree
    reward: Array
    discount: Array
    ends: Array
    next: Tree


class Learner(Protocol):
    """Improves a policy from decisions, wherever they come from."""

    def add(self, decisions: Sequence[Decisions | None], ticks: float) -> None:
        """Take in the decisions that were closed during `ticks` ticks of all copies.

        `decisions` has an entry for each group, which is `None` if the group closed none.
        """

    def learn(self, clock: Clock) -> list[Metrics]:
        """Make the updates that are due, and return the metrics of each."""


@stored("event", kind="kind", clock="clock", figures="figures")
@dataclass(frozen=True)
class Event:
    """What a team's `on_event` is given.

    - `kind`: `"test"` after a test, `"checkpoint"` before one is written, or `"end"` at the run's
      end.
    - `clock`: the run's progress.
    - `figures`: after a test and at the end, the team's metrics in the latest test.
    """

    kind: Literal["test", "checkpoint", "end"]
    clock: Clock
    figures: Metrics = field(default_factory=dict)
