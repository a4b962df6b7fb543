"""The base class of model-based teams."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from runner.config.needs import Needs, needs_learning
from runner.config.ranges import Count, NonNegativeInt
from runner.config.schedules import Rate
from runner.core.clock import Clock, Trigger
from runner.core.context import Context
from runner.core.protocols import Weights
from runner.core.stored import stored
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View
from runner.planning.experience import Experience
from runner.planning.model import Model


@dataclass(frozen=True)
class ModelTeamParams:
    model: dict[str, Any]
    warmup: NonNegativeInt
    fit_every: Count
    test_model_every: NonNegativeInt
    random_share: Rate | None

    NEEDS: ClassVar[Needs] = (
        needs_learning("warmup fit_every test_model_every random_share"),
        needs_learning("model.lr model.batch model.updates model.holdout model.error_steps"),
    )


P = TypeVar("P", bound=ModelTeamParams)


@stored(
    "model_team",
    model="model",
    experience="experience",
    fitting="fit_trigger",
    testing="test_trigger",
    counts="counts",
)
class ModelTeam(ABC, Generic[P]):
    """A team that keeps its real transitions, and periodically fits and tests a model on them.

    The transitions from before the model is ready are its warm-up.
    """

    architecture_keys = tuple(f"model.{name}" for name in Model.architecture_keys)
    reads_state = False

    def __init__(self, context: Context, params: P) -> None:
        self.context = context
        self.params = params
        self.model = Model(context, params.model)
        self.experience = Experience(
            self.model.joint,
            context.copies,
            holdout=self.model.params.holdout,
            segment_length=self.model.params.error_steps,
            rng=context.rng,
        )
        self.fit_trigger = Trigger(params.warmup, params.fit_every)
        self.test_trigger = Trigger(params.warmup, params.test_model_every)
        self.counts = {"imagined_steps": 0}

    @abstractmethod
    def choose(self, view: View) -> Tree:
        """The team's actions in the real game."""

    def act(self, view: View) -> Tree:
        actions = self.choose(view)
        if self.context.learn:
            self.experience.open(view, actions, warmup=not self.model.ready)
        return actions

    def overrule(self, actions: Tree, reported: Array) -> None:
        """Where `reported[E, A]` is set, the game has taken `actions`, not those of `act`."""
        self.experience.overrule(actions, reported.sum(1) > 0)

    def observe(self, outcome: Outcome) -> None:
        if self.context.learn:
            self.experience.close(outcome)

    def weights(self) -> Weights:
        return self.model.weights()

    def load_weights(self, weights: Weights) -> None:
        self.model.load_weights(weights)

    def fit_if_due(self, clock: Clock) -> bool:
        """Fit the model if a fit is due and there are data, and return whether it was fitted."""
        if not (len(self.experience.replay) and self.fit_trigger.due(clock.steps)):
            return False
        random_share = self.params.random_share
        data = self.experience.to_fit(None if random_share is None else random_share(clock))
        if data is None:
            return False
        self.model.fit(data, self.context.rng, clock)
        return True

    def test_if_due(self, clock: Clock) -> None:
        if self.test_trigger.due(clock.steps):
            for name, value in self.model.test(self.experience).items():
                self.context.log(name, value)
