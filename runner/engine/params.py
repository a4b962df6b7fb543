"""The `flow.*` keys that several flows share."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import MaxLen

from runner.config.needs import Need, Needs
from runner.config.params import Entry
from runner.config.ranges import (
    MAX_VARIANTS,
    Count,
    FewOrZero,
    Many,
    NonNegativeInt,
    Positive,
    TestSize,
)
from runner.core.errors import ParamError
from runner.core.spec import Spec
from runner.data.episodes import ExtraMetrics, InfoMetric
from runner.engine.budget import Budget
from runner.engine.hosts.protocol import TeamHandle

TESTS = "tests: a flow.test_episodes above 0"  # what some keys need


@dataclass(frozen=True)
class FlowParams:
    """The keys of every flow that has tests and an objective."""

    envs: Many
    workers: FewOrZero
    actors: FewOrZero
    timeout: Positive | None
    video: bool
    infos: tuple[str, ...]
    agent_returns: bool
    test_on: Annotated[dict[str, dict[str, Any]], MaxLen(MAX_VARIANTS)] | None
    callbacks: tuple[Entry, ...]
    objective: str | None
    direction: Literal["auto", "max", "min"]
    target: float | None
    require_target: bool

    def __post_init__(self) -> None:
        if self.require_target and self.target is None:
            raise ParamError("require_target", "needs a target. Set flow.target")

    def extra_metrics(self, game: Spec) -> ExtraMetrics:
        """What to log on request. The infos that the game names come before `flow.infos`."""
        if self.agent_returns and len(set(map(str, game.agents))) < len(game.agents):
            raise ParamError(
                "agent_returns",
                f"needs agent ids that differ as text, which {list(game.agents)} do not. Rename "
                "the agents",
            )
        infos = [InfoMetric.parse(text) for text in dict.fromkeys([*game.infos, *self.infos])]
        return ExtraMetrics(infos, self.agent_returns)


def _may_have_replay(host: TeamHandle) -> bool:
    """A team that learns from rollouts has none."""
    return host.traits.learns and not host.traits.rollout


@dataclass(frozen=True)
class TrainingParams(FlowParams, Budget):
    """The keys of conf/base/training.yaml. A flow with more keys subclasses this."""

    unit: Literal["steps", "episodes"]
    align_episodes: bool
    train_after: NonNegativeInt
    train_every: Count
    test_after: NonNegativeInt
    test_every: NonNegativeInt | Literal["auto"] | None
    test_episodes: TestSize
    best_episodes: TestSize | Literal["auto"]
    log_every: Count | Literal["auto"]
    checkpoint_every: NonNegativeInt | Literal["auto"] | None
    checkpoint_keep: Count
    checkpoint_replay: bool
    horizon: Literal["first", "current"]

    NEEDS: ClassVar[Needs] = (
        Need(
            "test_after test_every best_episodes objective direction",
            TESTS,
            lambda params, _: params.test_episodes,
        ),
        Need(
            "train_after train_every",
            "a team that learns",
            lambda _, flow: any(host.traits.learns for host in flow.hosts.values()),
        ),
        Need(
            "checkpoint_replay",
            "a team with a replay buffer",
            lambda _, flow: any(map(_may_have_replay, flow.hosts.values())),
        ),
    )

    def __post_init__(self) -> None:
        FlowParams.__post_init__(self)
        self.check_budget()
        needs_tests = {
            "target": self.target is not None,
            "callbacks": self.callbacks,
            "video": self.video,
            "test_on": self.test_on,
        }
        for name, is_set in needs_tests.items():
            if is_set and not self.test_episodes:
                raise ParamError(name, "is of no use without tests. Raise flow.test_episodes")

    def check_budget(self) -> None:
        if not (self.steps or self.episodes or self.seconds):
            raise ParamError("steps", "leaves no budget. Set it, flow.episodes or flow.seconds")

    @property
    def goal(self) -> tuple[float | None, ...]:
        """The settings that end the run. If a resume changes them, an ended run may continue."""
        return self.steps, self.episodes, self.seconds, self.target
