"""What the platform and the flows ask of a team, wherever it runs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from runner.core.clock import Clock
from runner.core.protocols import Event, Weights
from runner.core.spec import Spec
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View
from runner.data.episodes import Episodes
from runner.data.fragments import PackedDecisions
from runner.engine.hosts.recipe import Recipe
from runner.state.snapshot import Snapshot


class Traits(NamedTuple):
    """What the engine needs to know about a team's algorithm."""

    label: str  # the algorithm in a few words
    learns: bool
    has_weights: bool
    tested_live: bool  # whether the team itself plays the tests, as it cannot be frozen
    watches: tuple[str, ...]  # the teams whose moves it wants to see in training
    reads_state: bool  # if no team does, an outside game is not asked for it
    rollout: int | None = None  # as `NeuralTeam.rollout`; None if actors cannot feed it
    unmet_needs: tuple[tuple[str, str], ...] = ()  # keys that have no effect, with what each needs
    misnamed_learn: str | None = None  # a method that may have been meant to be `learn`
    handles_tests: bool = False  # it tells tests from training itself, and is never frozen
    kernels: str | None = None  # which of its parts run as compiled kernels
    inputs: str | None = None  # how it reads each part of an observation
    concludes_ticks: bool = False  # whether it needs `Host.conclude_tick`
    can_be_overruled: bool = True  # False if it would learn from others' actions as from its own


class PolicyWeights(NamedTuple):
    """A learner's policy, for its copies on the Ray actors."""

    updates: int  # that the learner has made
    weights: Weights | None  # None if they have not changed


class TeamHandle(Protocol):
    """A team as the run sees it between ticks: to log, test, store and restore."""

    recipe: Recipe
    spec: Spec
    traits: Traits
    remote: bool  # whether it runs in another process

    def finish_learning(self) -> None:
        """Have the team make its pending updates. Call `answer` next, which waits for them."""

    def answer(self) -> Tree:
        """Wait for the last `ask`, `request_weights` or `finish_learning`; return its result."""

    def notify(self, event: Event) -> None:
        """Call the team's `on_event`."""

    def metrics(self, clock: Clock) -> dict[str, float]:
        """The means of what the team has reported since the last call, and its schedules."""

    def snapshot(self) -> Snapshot | None:
        """The team as it is now. `None` if it learns but does not give its weights."""

    def test_copy(self, copies: int) -> "Host":
        """A frozen copy of the team, to play a test; or the team itself if it is tested live."""

    def capture(self, replays: bool) -> Any:
        """The team's state, for a checkpoint. `replays` includes its replay buffers."""

    def restore(self, data: Any) -> list[str]:
        """Restore what `capture` returned. Returns the parts that could not be restored."""


class Host(TeamHandle, Protocol):
    """A team that also plays and learns, wherever it runs."""

    def ask(self, view: View, clock: Clock) -> None:
        """Request the team's actions. All teams are asked first, so that they act in parallel."""

    def overrule(self, actions: Tree, reported: Array) -> None:
        """Tell the team of the actions that an outside simulator has taken in place of its own."""

    def observe(self, outcome: Outcome) -> None: ...

    def conclude_tick(self, view: View, episodes: Episodes | None) -> None:
        """Give HMP's adapter its next view, after the resets, and the episodes that have ended."""

    def learn(self, clock: Clock) -> None: ...

    def absorb(self, packed: Mapping[int, Sequence[PackedDecisions | None]], ticks: float) -> None:
        """Give the learner the decisions of a fragment from a Ray actor."""

    def note_masks(self, agents: set[int]) -> None:
        """Note the columns of the agents that have had illegal actions on a Ray actor."""

    def request_weights(self, known_updates: int | None) -> None:
        """Request the `PolicyWeights`, which `answer` then returns.

        The weights are left out if the learner has made no update beyond `known_updates`.
        """

    def change_game(self, recipe: Recipe, is_trial: bool = False) -> list[str]:
        """Have the learner carry on in the game of `recipe`, once all its episodes have ended.

        Returns lines for the log. With `is_trial`, it only refuses a game that does not fit.
        """

    def close(self) -> None: ...
