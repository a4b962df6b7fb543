"""The base of learners that make an update from each rollout, and then discard it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from runner.config.limits import check_fits
from runner.config.needs import Needs, needs_learning
from runner.config.ranges import Count, Positive
from runner.core.clock import Clock
from runner.core.protocols import Decisions, Metrics
from runner.core.stored import stored
from runner.core.trees import Array, gather
from runner.data.sequences import longest_first, pack, split
from runner.data.team_ledgers import JointObservation
from runner.data.trajectories import successors
from runner.learn.batch import Batch, by_group, each_group, shaped_like
from runner.learn.decision_batches import decision_batch
from runner.learn.footprint import gradient_bytes
from runner.learn.learning_team import LearningTeam
from runner.learn.needs import DISTRIBUTION_NEEDS
from runner.learn.policy import Actor
from runner.learn.rollout_buffer import RolloutBuffer
from runner.learn.stochastic_actor import make_stochastic_actor
from runner.nets.devices import device_memory
from runner.parallel import replicas

BACKLOG = 8  # rollouts that are kept while the flow gives no chance to learn

log = logging.getLogger(__name__)


@stored("on_policy", buffer="buffer")
class OnPolicy(LearningTeam):
    """The base of on-policy learners. It collects `rollout` ticks, and calls `update` with them.

    It has a stochastic policy for any action space. A subclass makes its critics and optimisers
    in `setup`, and writes `update(rollout)`. A subclass of `OnPolicy.Params` adds config keys.
    """

    @dataclass(frozen=True)
    class Params(LearningTeam.Params):
        rollout: Count
        distribution: Literal["gaussian", "beta"]
        initial_std: Positive

        NEEDS: ClassVar[Needs] = (needs_learning("rollout"), *DISTRIBUTION_NEEDS)

    params: Params
    architecture_keys = (*LearningTeam.architecture_keys, "distribution")
    label = "on-policy learner"
    buffer: Any = None
    _has_dropped = False

    @property
    def rollout_ticks(self) -> int:  # type: ignore[override]
        return self.params.rollout

    def make_actor(self, group: int) -> Actor:
        """Return the `Actor` of `self.groups[group]`: by default, a `StochasticActor`."""
        params = self.params
        return make_stochastic_actor(self, group, params.distribution, params.initial_std)

    def setup(self) -> None:
        super().setup()
        self.buffer = RolloutBuffer(self.params.rollout, BACKLOG * self.params.rollout)

    def _check_memory(self) -> None:
        steps = self.params.rollout * self.context.copies
        # A rollout is held as it came, where most observations are the `next` of another, and then
        # concatenated. For a recurrent policy it is also sorted into sequences.
        copies_held = 2.5 if self.params.recurrent else 1.75
        size = round(copies_held * steps * self.step_bytes())
        # Without PPO's key, the size of a minibatch is unknown, and a guess could refuse in error.
        minibatches = getattr(self.params, "minibatches", None)
        if isinstance(minibatches, int) and minibatches > 0:
            rows = [steps * len(group.agents) / minibatches for group in self.groups]
            size += gradient_bytes(self, rows)
        check_fits(size, device_memory(self.device), "rollout", "Lower it, or flow.envs")

    def actor(self, batch: Batch) -> Any:
        """The present policy's `ActionDistribution` for each row, with illegal actions masked.

        For a joint batch of several groups, it is a list with one for each.
        """
        policies = []
        for rows, outputs in zip(batch.groups, self.actor_outputs(batch), strict=True):
            policies.append(self.actors[rows.group](outputs, rows.seen.legal, rows.agent))
        return by_group(policies)

    def actor_outputs(self, batch: Batch) -> list[Tensor]:
        """For each of the batch's groups, the tensor that its actor turns into a distribution."""
        return [outputs.values for outputs in batch.forward(self.actors)]

    def minibatches(self, rollout: Batch, count: int) -> Iterator[Batch]:
        """One epoch: the rollout, shuffled and split into `count` minibatches.

        A recurrent policy gets whole sequences. There are fewer minibatches if there are too few
        rows or sequences.
        """
        sequences = split(rollout.successor, self._sequence_length)
        order = self.rng.permutation(sequences.shape[1])
        for chosen in np.array_split(order, min(count, len(order))):
            chosen = np.sort(replicas.share(chosen))  # rows in order are gathered faster
            yield rollout.select(*pack(longest_first(sequences[:, chosen])))

    def next_values(
        self, rollout: Batch, value: Tensor, value_of: Callable[[Batch], Tensor]
    ) -> Tensor:
        """`value_of(rollout.next)`, given that `value` is `value_of(rollout)`.

        Most decisions lead to another one of the rollout, whose value is already known.
        """
        next_value = value[rollout.successor]
        (last,) = (rollout.successor < 0).nonzero()
        next_value[last] = value_of(rollout.next.select(last))
        return next_value

    def add(self, decisions: Sequence[Decisions | None], ticks: float) -> None:
        if self.buffer.add(decisions, ticks) and not self._has_dropped:
            self._has_dropped = True
            log.warning(
                "Team %s has collected more than %s rollouts since its last update, and discards "
                "the oldest decisions. Lower flow.train_every or flow.train_after, or raise its "
                "rollout.",
                self.context.name,
                BACKLOG,
            )

    def learn(self, clock: Clock) -> list[Metrics]:
        """If a rollout is complete, call `update` for each group. Returns the update's metrics."""
        if not (self.updates_here and self.buffer.is_full):
            return []
        self.clock = clock
        closed = self.buffer.take()
        for decisions in closed.values():
            self._update_reward_unit(decisions)
        rollouts = [self._rollout(ledger, decisions) for ledger, decisions in closed.items()]

        # The input statistics change after the updates, so that those see the inputs as the policy
        # did when it acted. The first rollout is the exception: without statistics, inputs are 0.
        first = [rollout for rollout in rollouts if self._is_first(rollout)]
        for rollout in first:
            self._update_input_statistics(rollout)
        for rollout in rollouts:
            reward = shaped_like(rollout.reward, self.rewards(rollout), "rewards")
            self.update(rollout.with_fields(reward=reward.detach()))
        for rollout in rollouts:
            if rollout not in first:
                self._update_input_statistics(rollout)
        return [self.take_metrics()] if rollouts else []

    def _is_first(self, rollout: Batch) -> bool:
        normalizer = self.actors[rollout.groups[0].group].network.normalizer
        return not (normalizer.count or normalizer.epsilon)

    @property
    def _sequence_length(self) -> int:
        return self.params.sequence if self.params.recurrent else 1

    def _rollout(self, ledger: int, decisions: Decisions) -> Batch:
        decisions = decisions._replace(reward=decisions.reward / self.reward_unit)
        successor = successors(decisions.lane, decisions.ends)
        if isinstance(decisions.seen, JointObservation):
            successor = _cut_at_truncations(decisions, successor)
        sizes: list[int] = []
        if self.params.recurrent:  # the rows go into the order of packed sequences
            order, sizes = pack(longest_first(split(successor, self._sequence_length)))
            decisions, successor = gather(decisions, order), successor[order]
            successor = np.where(successor < 0, -1, np.argsort(order)[successor])
        rollout = decision_batch(self.live_policy, ledger, decisions)
        rollout.successor, rollout.sizes = successor, sizes
        if self.context.role.lagging and rollout.log_prob is not None:  # a greedy policy has none
            return self._with_ratio(rollout)
        return rollout

    @torch.no_grad()
    def _with_ratio(self, rollout: Batch) -> Batch:
        """For asynchronous actors, whose policy lags: `log_prob` becomes the present policy's.

        `behaviour_ratio` is the present policy's probability over that of the one which acted.
        """
        pairs = zip(each_group(self.actor(rollout)), each_group(rollout.action), strict=True)
        log_prob = rollout.join([policy.log_prob(action) for policy, action in pairs])
        ratio = torch.where(rollout.acts, log_prob - rollout.log_prob, 0).exp()
        return rollout.with_fields(log_prob=log_prob, behaviour_ratio=ratio)


def _cut_at_truncations(joint: Decisions, successor: Array) -> Array:
    """End a team's trajectory where one agent is truncated, so that its value is bootstrapped."""
    was_to_act = np.concatenate([group.acts for group in joint.next.groups], axis=1)
    acts = np.concatenate([group.acts for group in joint.seen.groups], axis=1)
    is_cut = (was_to_act & ~acts[successor]).any(1)
    return np.where(is_cut, -1, successor)
