"""A team that a run stores and tests as some frozen policy, such as a mixture."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from runner.core.clock import Clock
from runner.core.protocols import Event
from runner.core.spec import with_stored_entities
from runner.core.trees import Tree
from runner.engine.hosts.inline import InlineHost
from runner.engine.hosts.protocol import Traits
from runner.engine.hosts.recipe import Recipe
from runner.populations.mixture import MIXTURE, mixture_for
from runner.state.snapshot import Snapshot

FROZEN = Traits(
    label="frozen", learns=False, has_weights=True, tested_live=False, watches=(), reads_state=True
)


class FrozenTeam:
    """A `TeamHandle` for whichever snapshot `policy()` returns. It has no state to store."""

    remote = False

    def __init__(
        self, recipe: Recipe, policy: Callable[[], Snapshot], traits: Traits = FROZEN
    ) -> None:
        self.recipe = recipe
        self.spec = recipe.spec
        self.policy = policy
        self.traits = traits

    @classmethod
    def of(cls, recipe: Recipe, snapshot: Snapshot) -> "FrozenTeam":
        return cls(recipe, lambda: snapshot)

    def snapshot(self) -> Snapshot:
        """With this team's ids. It keeps the sizes and entities that its weights are for."""
        policy = self.policy()
        if policy.weights and not policy.is_for(self.spec):
            is_mixture = policy.algorithm == MIXTURE
            return mixture_for(policy, self.spec.describe()) if is_mixture else policy
        spec = with_stored_entities(self.spec, policy.groups) if policy.weights else self.spec
        return replace(policy, groups=spec.describe())

    def test_copy(self, copies: int) -> InlineHost:
        return InlineHost.start(self.recipe.frozen(self.snapshot()), copies, test=True)

    def finish_learning(self) -> None:
        """A frozen policy has no pending updates."""

    def answer(self) -> Tree:
        return None

    def notify(self, event: Event) -> None:
        """A frozen policy ignores events."""

    def metrics(self, clock: Clock) -> dict[str, float]:
        return {}

    def capture(self, replays: bool) -> Any:
        return None

    def restore(self, data: Any) -> list[str]:
        return []
