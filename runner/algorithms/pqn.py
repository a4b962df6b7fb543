"""The parallelised Q-network, PQN (Gallici et al. 2024).

It is Q(lambda) on the latest rollout of many environment copies. Their number replaces the replay
buffer, and LayerNorm (the key `layer_norm`) replaces the target network. With `mixer=vdn`, the team
learns the sum of its agents' values from their mean reward.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from runner.config.needs import Needs, needs_learning
from runner.config.ranges import Count, Many
from runner.config.schedules import Rate
from runner.core.stored import stored
from runner.learn import Batch, OnPolicy, ValueBased, td_lambda
from runner.learn.batch import shaped_like


@stored("pqn", optimizer="optimizer")
class PQN(ValueBased, OnPolicy):
    """The parallelised Q-network (Gallici et al. 2024): Q(lambda) on rollouts.

    A variant overrides `target` or `td_loss`, whose shapes are as in `QLearning`.
    """

    @dataclass(frozen=True)
    class Params(ValueBased.Params):  # the other keys of `OnPolicy` are a stochastic policy's
        rollout: Count
        epochs: Many
        minibatches: Many
        q_lambda: Rate

        NEEDS: ClassVar[Needs] = (needs_learning("rollout epochs minibatches q_lambda"),)

    params: Params  # type: ignore[assignment]
    optimizer: Any = None

    def setup(self) -> None:
        super().setup()
        self.optimizer = self.make_optimizer(self.networks)

    def update(self, rollout: Batch) -> None:
        """Compute the targets once, then minimise `td_loss` on each epoch's minibatches."""
        if self.has_mixer:
            rollout = rollout.as_team()
        with torch.no_grad():
            target = shaped_like(rollout.reward, self.target(rollout), "target")
        rollout = rollout.with_fields(target=target)
        for _ in range(self.params.epochs):
            for batch in self.minibatches(rollout, self.params.minibatches):
                value = self.action_value(batch, self.q_values(batch), batch.action)
                loss = self.td_loss(batch, value, batch.target)
                self.log("grad_norm", self.optimizer.step(loss))
                self.log("value_loss", loss)
                self.log("q", value)

    def target(self, rollout: Batch) -> Tensor:
        """Peng's Q(lambda). It is called once for the whole rollout, without gradients.

            G[t] = r[t] + discount[t] * (lambda * G[t + 1] + (1 - lambda) * max_a Q(s[t + 1], a))

        Where the rollout ends, G[t + 1] is that maximum too.
        """
        value = self._greedy_value(rollout)
        next_value = self.next_values(rollout, value, self._greedy_value)
        q_lambda = self.params.q_lambda(self.clock)
        return td_lambda(
            rollout.reward, rollout.discount, value, next_value, rollout.successor, q_lambda
        )

    def td_loss(self, batch: Batch, value: Tensor, target: Tensor) -> Tensor:
        """The squared error, as a scalar: `E[w * (Q(s, a) - G)^2]`.

        w is 0 for an agent that has terminated, and else 1.
        """
        return (batch.weight * (value - target).square()).mean()

    def _greedy_value(self, batch: Batch) -> Tensor:
        """max_a Q(s, a)."""
        q_values = self.q_values(batch)
        return self.action_value(batch, q_values, self.greedy(q_values))

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"PQN, {self.params.mixer} mixer" if self.has_mixer else "PQN"
