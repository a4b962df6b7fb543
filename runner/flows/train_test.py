"""The main flow: all teams train against each other, and are tested now and then."""

import logging
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import MaxLen

from runner.config.needs import Need, Needs
from runner.config.params import Entry
from runner.config.ranges import MAX_VARIANTS, Count, Few, Many, NonNegative, Positive
from runner.core.errors import ParamError
from runner.core.seeds import stream
from runner.core.stored import stored
from runner.engine.params import TrainingParams
from runner.engine.platform import Platform
from runner.engine.pools.partners import add_partners
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.engine.stages import has_own_budget
from runner.engine.training import TrainingFlow

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainTestParams(TrainingParams):
    """The keys of conf/flow/train_test.yaml."""

    stages: Annotated[tuple[dict[str, Any], ...], MaxLen(MAX_VARIANTS)] | None
    record: bool
    partners: tuple[Entry, ...]
    learner_seats: Count
    mode: Literal["sync", "async"]
    fragment: Many | Literal["auto"]
    queue: Few
    max_lag: Positive
    epsilon_spread: NonNegative

    NEEDS: ClassVar[Needs] = (
        Need("learner_seats", "flow.partners", lambda params, _: params.partners),
        Need(
            "mode fragment", "flow.actors, as in flow=distributed", lambda params, _: params.actors
        ),
        Need(
            "queue max_lag epsilon_spread",
            "flow.actors, and flow.mode=async",
            lambda params, _: params.mode == "async",
        ),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.actors > self.envs:
            raise ParamError("actors", f"should be at most the {self.envs} copies of flow.envs")
        if self.mode == "async" and not self.actors:
            raise ParamError("mode", "needs actors. Use flow=distributed, or set flow.actors")
        if self.record and self.actors:
            raise ParamError("record", "cannot go with flow.actors. Record with flow=evaluate")
        if self.stages and self.actors:
            raise ParamError("actors", "cannot go with flow.stages. Use flow=train_test")
        if self.stages and self.record:
            raise ParamError("record", "cannot go with flow.stages. Record with flow=evaluate")
        if self.max_lag < self.queue:
            raise ParamError("max_lag", f"should be at least flow.queue, which is {self.queue}")

    def check_budget(self) -> None:
        if not has_own_budget(self.stages or ()):
            super().check_budget()


def train_test(setup: Setup, params: TrainTestParams) -> TrainingFlow[TrainTestParams]:
    """Build the flow, which collects in this process, or with `flow.actors` on Ray."""
    if setup.is_external:
        from runner.flows.external import ExternalTraining  # only now, as it builds on this module

        return ExternalTraining(setup, params)
    if params.partners:
        add_partners(setup, params.partners, params.learner_seats)
    if params.stages:
        from runner.flows.curriculum import Curriculum  # only now, as it imports this module

        return Curriculum(setup, params)
    if not params.actors:
        return TrainTest(setup, params)
    setup.connect(f"flow.actors={params.actors}")
    from runner.flows.distributed import Distributed  # only now, as it imports Ray

    return Distributed(setup, params)


# `rng` comes after `platform`, because restoring a game may draw from it.
@stored("train_test", replaces="distributed", platform="platform", rng="rng", recorder="recorder")
class TrainTest(TrainingFlow[TrainTestParams]):
    """All teams play on one platform, and learn between its ticks."""

    platform_class: type[Platform] = Platform

    def __init__(self, setup: Setup, params: TrainTestParams) -> None:
        copies = params.envs
        timeout = params.timeout
        self.teams = setup.start_teams(copies, timeout)
        super().__init__(setup, params, self.teams, metric="return")
        self.rng = stream(setup.seed, "train", "game")
        game = setup.open_game(copies, self.rng, params.workers, timeout)
        self.recorder = setup.recorder(copies) if params.record else None
        extra_metrics = params.extra_metrics(setup.spec)
        self.platform = self.platform_class(
            game,
            copies,
            setup.options,
            self.teams,
            extra_metrics,
            timeout=timeout,
            recorder=self.recorder,
            aligned=params.align_episodes,
        )
        self.platforms = [self.platform]

    def run(self, run: Run) -> None:
        if self.recorder:
            self.recorder.open(run.folder.path)
        super().run(run)

    def conclude(self) -> float | None:
        if self.recorder and not self.recorder.parts:
            log.warning("No episode has ended, so none was recorded. Raise the budget.")
        return super().conclude()

    def _advance(self, run: Run) -> None:
        self._tick(self.platform, run.clock, run, self.teams)
        self._learn_if_due(run, self.teams.values())

    def _checkpoint(self, run: Run) -> None:
        if self.recorder:
            self.recorder.flush()
        super()._checkpoint(run)
