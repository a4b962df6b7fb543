"""Samples batches of n-step decisions from a replay buffer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from runner.core.protocols import Decisions
from runner.core.trees import Array, Tree, gather, tree_map, widen
from runner.data.encoder import Seen
from runner.data.sequences import first_covering, flatten, follow, pack
from runner.data.team_ledgers import JointAction
from runner.learn.batch import Batch, shaped_like
from runner.learn.batch_origins import Unrolled
from runner.learn.decision_batches import decision_batch, observation_batch
from runner.learn.policy import NeuralPolicy
from runner.learn.replay_buffer import ReplayBuffer
from runner.learn.returns import n_step_loop
from runner.nets.devices import tensors
from runner.parallel import replicas


class Returns(NamedTuple):
    """Where the N rows of a batch are in the buffer, and their returns."""

    rows: Array
    reward: Array  # [N] or [N, A]
    discount: Array
    last_rows: Array  # the last decision that each return counts; it bootstraps from its `next`
    starts: Array  # the sampled row that each row's sequence begins with
    unrolled: tuple[Unrolled, Unrolled] | None = None  # for recurrent networks


@dataclass(frozen=True)
class Sampler:
    """It samples decisions, and follows each through the buffer for its n-step return.

    A recurrent network learns from all decisions of such a sequence, and any other from the first.
    """

    policy: NeuralPolicy
    size: int
    n_step: int
    sequence: int  # 0 unless the networks are recurrent
    reward_scale: float
    rewards: Callable[[Batch], Tensor] | None  # None for the rewards as they are stored

    def __call__(
        self,
        replay: ReplayBuffer,
        ledger: int,
        correction: float,
        reward_unit: float,
        rng: np.random.Generator,
    ) -> tuple[Batch, Array]:
        """A batch, and where its rows are in the buffer. `correction` is the priorities' beta."""
        stored = replay.rows
        assert stored is not None
        starts = replicas.share(replay.sample(self.size, rng))
        if self.sequence or self.n_step > 1:
            returns = self._n_step_returns(replay, ledger, starts, reward_unit)
        else:
            returns = self._one_step_returns(stored, ledger, starts, reward_unit)

        seen, next_seen = stored.seen, stored.next
        if self.sequence:
            seen, next_seen = _without_memory(seen), _without_memory(next_seen)
        lane, seen, chosen = gather((stored.lane, seen, stored.chosen), returns.rows)
        ends, next_seen = gather((stored.ends, next_seen), returns.last_rows)
        reward = self.reward_scale * returns.reward
        decisions = Decisions(lane, seen, chosen, reward, returns.discount, ends, next_seen)
        batch = decision_batch(self.policy, ledger, decisions)
        next_batch = batch.next
        batch.make_next = lambda: next_batch  # copies of the batch share it

        if replay.priority:
            importance = replay.importance_weights(returns.starts, correction)
            batch.weight = batch.weight * tensors(widen(importance, reward), self.policy.device)
        if batch.other_actions is not None:
            next_batch.other_actions = self._next_other_actions(replay, returns.last_rows)
        if returns.unrolled is not None:
            batch.unrolled, next_batch.unrolled = returns.unrolled
        return batch, returns.rows

    def _one_step_returns(
        self, stored: Decisions, ledger: int, rows: Array, unit: float
    ) -> Returns:
        reward = self._rewards(stored, ledger, rows, unit)
        return Returns(rows, reward, stored.discount[rows], last_rows=rows, starts=rows)

    def _n_step_returns(
        self, replay: ReplayBuffer, ledger: int, starts: Array, unit: float
    ) -> Returns:
        """A return stops before an exploratory action: what follows one says nothing of the greedy
        policy (Watkins 1989).
        """
        stored = replay.rows
        assert stored is not None
        sequences = follow(starts, replay.successor, self.sequence or self.n_step)
        if self.sequence:
            sequences = first_covering(sequences, len(starts))
        rows, columns, successor = flatten(sequences)
        if stored.chosen.exploratory is not None:
            next_is_exploratory = stored.chosen.exploratory[rows[successor]]  # moot where it is -1
            successor[next_is_exploratory] = -1

        count = len(rows) if self.sequence else len(starts)  # the rows that are learned from
        reward = self._rewards(stored, ledger, rows, unit)
        total, discount, last = n_step_loop(
            reward.reshape(len(rows), -1), stored.discount[rows], successor, self.n_step, count
        )
        return Returns(
            rows=rows[:count],
            reward=total.reshape(count, *reward.shape[1:]),
            discount=discount,
            last_rows=rows[last],
            starts=rows[columns[:count]],
            unrolled=self._unrolled(stored, ledger, sequences, last) if self.sequence else None,
        )

    def _rewards(self, stored: Decisions, ledger: int, rows: Array, unit: float) -> Array:
        """The one-step rewards of `rows`, in that unit and as the learner wants them."""
        in_unit = stored.reward.take(rows, 0) / unit
        if self.rewards is None:
            return in_unit
        decisions = gather(stored, rows)._replace(reward=in_unit)
        one_step = decision_batch(self.policy, ledger, decisions)
        reward = shaped_like(one_step.reward, self.rewards(one_step), "rewards")
        # An agent that has terminated gets no bonus while its team plays on.
        return (reward * one_step.weight).float().contiguous().numpy(force=True)

    def _next_other_actions(self, replay: ReplayBuffer, last: Array) -> Tensor:
        """Where it is not known what the other teams did next, they repeat their actions."""
        assert replay.rows is not None
        chosen: JointAction = replay.rows.chosen
        following = replay.successor[last]
        return tensors(chosen.others[np.where(following < 0, last, following)], self.policy.device)

    def _unrolled(
        self, stored: Decisions, ledger: int, sequences: Array, last: Array
    ) -> tuple[Unrolled, Unrolled]:
        """For a batch and for its `next`: a sequence's first observation, then each next one."""
        device, starts = self.policy.device, sequences[0]
        grid = np.concatenate([sequences[:1], sequences])
        rows, sizes = pack(grid)
        first = tensors(gather(stored.seen, starts), device)
        later = tensors(gather(_without_memory(stored.next), rows[len(starts) :]), device)
        seen = tree_map(lambda a, b: a if b is None else torch.cat([a, b]), first, later)
        packed = observation_batch(self.policy, ledger, seen, stored.lane[rows])
        packed.sizes = sizes
        places = (grid >= 0).cumsum().reshape(grid.shape) - 1
        now = Unrolled(packed, tensors(places[:-1][sequences >= 0], device), cache={})
        return now, now._replace(rows=tensors(len(starts) + last, device))


def _without_memory(seen: Tree) -> Tree:
    """Only the start of a sequence needs its hidden state, which is most of a row."""
    if isinstance(seen, Seen):
        return seen if seen.memory is None else seen._replace(memory=None)
    return seen._replace(groups=[_without_memory(group) for group in seen.groups])
