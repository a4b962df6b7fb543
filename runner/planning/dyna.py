"""Dyna (Sutton 1991): an off-policy learner also learns from imagined (model) rollouts.

Rollouts are short and begin in real states, so errors have little time to compound (Janner et al.
2019). They go into replay buffers of their own.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from runner.config.limits import check_fits
from runner.config.needs import Need, Needs, needs_learning
from runner.config.ranges import Count, Many, NonNegativeInt
from runner.core.clock import Clock, Trigger
from runner.core.context import Context
from runner.core.protocols import Metrics
from runner.core.stored import stored
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View
from runner.learn.off_policy import OffPolicy
from runner.nets.devices import device_memory
from runner.planning.imagination import ImaginingParams, ImaginingTeam


@dataclass(frozen=True)
class DynaParams(ImaginingParams):
    horizon: Count
    imagined_replay: Count
    real_every: NonNegativeInt
    real_updates: Many
    imagined_every: NonNegativeInt
    imagined_updates: Many

    NEEDS: ClassVar[Needs] = (
        needs_learning("real_every real_updates imagined_every imagined_updates"),
        needs_learning("imagined_replay rollouts horizon"),
        Need("real_updates", "a real_every above 0", lambda params, _: params.real_every),
        Need(
            "imagined_updates imagined_replay rollouts horizon",
            "an imagined_every above 0",
            lambda params, _: params.imagined_every,
        ),
        Need(
            "learner.warmup learner.updates_per_step",
            "a learner outside dyna, whose warmup, real_every and imagined_every replace it",
            lambda _, __: False,
        ),
    )


@stored("dyna_team", replays="replays", from_real="real_trigger", from_imagined="imagined_trigger")
class Dyna(ImaginingTeam[DynaParams]):
    """The team of `team=dyna`. Its `replays` hold imagined decisions, and its learner's real."""

    inner_base = OffPolicy
    inner_options = "a learner from replay, such as sac, td3, dqn or qmix"
    inner: Any

    def __init__(self, context: Context, params: DynaParams) -> None:
        super().__init__(context, params)
        self.label = f"Dyna, {self.inner.label}"
        self.watches = self.inner.watches
        self.real_trigger = Trigger(params.warmup, params.real_every)
        self.imagined_trigger = Trigger(params.warmup, params.imagined_every)
        self.replays = []
        learner = self.inner
        if context.learn:
            self.check_memory(params.horizon)
            size = params.imagined_replay
            check_fits(size * learner.row_bytes, device_memory(context.device), "imagined_replay")
            self.replays = [learner.empty_replay(size) for _ in learner.replays]

    def choose(self, view: View) -> Tree:
        return self.inner.act(view)

    def overrule(self, actions: Tree, reported: Array) -> None:
        super().overrule(actions, reported)
        self.inner.overrule(actions, reported)

    def observe(self, outcome: Outcome) -> None:
        super().observe(outcome)
        self.inner.observe(outcome)

    def rejoin(self) -> None:
        self.real_trigger.passed = self.imagined_trigger.passed = 0

    def learn(self, clock: Clock) -> list[Metrics]:
        params = self.params
        self.fit_if_due(clock)
        self.test_if_due(clock)
        if not len(self.experience.replay):
            return []
        real_rounds = self.real_trigger.times(clock.steps)
        imagined_rounds = self.imagined_trigger.times(clock.steps) if self.model.ready else 0
        for _ in range(imagined_rounds):
            self._add_imagined_rollouts()

        updates: list[Metrics] = []
        for replays, count in (
            (self.inner.replays, real_rounds * params.real_updates),
            (self.replays, imagined_rounds * params.imagined_updates),
        ):
            for _ in range(count):
                if any(replays):
                    update_clock = replace(clock, updates=clock.updates + len(updates))
                    updates.append(self.inner.learn_from(replays, update_clock))
        return updates

    def _add_imagined_rollouts(self) -> None:
        for closed in self.imagine(self.params.horizon):
            for replay, decisions in zip(self.replays, closed, strict=True):
                if decisions is not None:
                    replay.add(decisions)
