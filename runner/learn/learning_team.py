"""What `OnPolicy` and `OffPolicy` share: turning ticks into decisions, and scaling rewards."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, cast

from torch import Tensor

from runner.config.needs import Needs, needs_learning
from runner.config.schedules import Power, Rate
from runner.core.context import Context
from runner.core.errors import InputError
from runner.core.protocols import Decisions
from runner.core.stored import stored
from runner.core.view import Outcome
from runner.data.team_ledgers import AgentLedgers, JointLedger
from runner.learn.batch import Batch
from runner.learn.reward_unit import RewardUnit
from runner.learn.team import NeuralTeam


@stored("learning_team", ledgers="ledgers")
class LearningTeam(NeuralTeam):
    """A team that learns from its decisions' rewards: the base of `OnPolicy` and `OffPolicy`."""

    @dataclass(frozen=True)
    class Params(NeuralTeam.Params):
        gamma: Rate
        discount_per: Literal["decision", "tick"]
        normalize_rewards: bool | Literal["auto"]

        NEEDS: ClassVar[Needs] = (needs_learning("gamma discount_per normalize_rewards"),)

    params: Params
    _has_run_base_setup = False
    _spreads_epsilon = False  # whether asynchronous actors each take a power of its key `epsilon`

    def __init__(self, context: Context, params: Params) -> None:
        if context.learn and type(self).update is LearningTeam.update:
            raise InputError(f"{type(self).__name__} needs a method update(self, batch) to learn.")
        epsilon, exponent = getattr(params, "epsilon", None), context.role.epsilon_exponent
        if self._spreads_epsilon and epsilon and exponent != 1:
            changes: Any = {"epsilon": Power(epsilon, exponent)}
            params = replace(params, **changes)
        super().__init__(context, params)
        self.ledgers = self.make_ledgers(context.copies)

    def _checked_setup(self) -> None:
        super()._checked_setup()
        if not self._has_run_base_setup:
            raise InputError(f"{type(self).__name__}.setup must first call super().setup().")

    def setup(self) -> None:
        """Make what only learning needs: critics, optimisers, target networks and counters.

        An override calls `super().setup()` first. Torch is seeded here. It runs only where the team
        makes updates: not in a frozen copy, nor on a Ray actor.
        """
        self._has_run_base_setup = True
        if self.params.normalize_rewards:
            self.networks["reward_unit"] = RewardUnit()

    @abstractmethod
    def add(self, decisions: Sequence[Decisions | None], ticks: float) -> None:
        """Take in what each ledger has closed in `ticks` ticks of all copies."""

    def update(self, batch: Batch) -> Any:
        """Learn from a batch. Where independent agents form several groups, each has its own.

        `OnPolicy` passes a whole rollout, and ignores the result. `OffPolicy` passes a sample of
        n-step decisions, and takes the TD errors `[N, ...]` as their priorities, or `None`.
        """

    def rewards(self, batch: Batch) -> Tensor:
        """The rewards to learn from, in the shape of `batch.reward`. By default they are that.

        `batch` has one-step decisions, whose rewards are divided by `reward_unit`. `OnPolicy` calls
        it once for each rollout. `OffPolicy` calls it whenever it samples, before n-step returns
        and `reward_scale`, so a bonus is never out of date. Reported returns stay the game's.
        """
        return batch.reward

    def update_normalizers(self, batch: Batch) -> None:
        """Add observations to the input statistics of critics and other such networks.

        It gets each new observation once. `OnPolicy` calls it after `update`, except for the first
        rollout. An override calls `super().update_normalizers(batch)`.
        """

    def _update_input_statistics(self, batch: Batch) -> None:
        """The actors' come first, and cannot be overridden: without them an actor sees nothing."""
        for group, _, seen in batch.groups:
            features = seen.obs.features if seen.acts is None else seen.obs.features[seen.acts]
            self.actors[group].network.normalizer.update(features)
        self.update_normalizers(batch)

    @property
    def reward_unit(self) -> float:
        """What the game's rewards are divided by. It is 1 with `normalize_rewards=false`."""
        return self.networks["reward_unit"]() if self.params.normalize_rewards else 1.0

    def _update_reward_unit(self, decisions: Decisions) -> None:
        if self.params.normalize_rewards:
            cast(RewardUnit, self.networks["reward_unit"]).update(decisions.reward)

    def make_ledgers(self, copies: int) -> AgentLedgers | JointLedger:
        ledgers = JointLedger if self.encoder.critic == "joint" else AgentLedgers
        return ledgers(self.context.spec, copies, self.params.discount_per == "tick")

    def observe(self, outcome: Outcome) -> None:
        if self.context.learn:
            gamma = self.params.gamma(self.context.clock)
            closed = self.ledgers.record(self.acted, outcome, self.encode(outcome.view), gamma)
            ticks = 1 if outcome.waiting is None else 1 - float(outcome.waiting.mean())
            (self.collector or self).add(closed, ticks=ticks)
