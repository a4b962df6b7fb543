"""Deep Q-learning (Mnih et al. 2015), with double targets (van Hasselt et al. 2016).

With a mixer, the team learns one value of its joint action from its agents' mean reward: that is
VDN (Sunehag et al. 2018) or QMIX (Rashid et al. 2018), whose mixers are in `nets/mixers.py`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from runner.config.needs import Needs, needs_learning
from runner.core.stored import stored
from runner.learn import Batch, OffPolicy, ValueBased
from runner.learn.batch import shaped_like


@stored("q_learning", optimizer="optimizer")
class QLearning(ValueBased, OffPolicy):
    """Deep Q-learning (Mnih et al. 2015): DQN, and with a mixer VDN and QMIX.

    A variant overrides `target` or `td_loss`. Values and targets are `[N]`, and with a mixer they
    are the team's. A team that is joint only to communicate has them for each agent, `[N, A]`.
    """

    @dataclass(frozen=True)
    class Params(ValueBased.Params, OffPolicy.Params):
        double: bool

        NEEDS: ClassVar[Needs] = (needs_learning("double"),)

    params: Params
    optimizer: Any = None

    def setup(self) -> None:
        super().setup()
        extra_networks = self.make_extra_networks()
        self.networks.update(extra_networks)
        self.optimizer = self.make_optimizer(self.networks)
        self.make_targets("policy", "mixer", *extra_networks)

    def make_extra_networks(self) -> dict[str, nn.Module]:
        """Further modules that `td_loss` trains, by name. By default there are none.

        Each joins `networks`, gets a copy in `target_networks`, and shares the agents' optimiser.
        """
        return {}

    def update(self, batch: Batch) -> Tensor:
        """Minimise `td_loss` by one step. Returns the TD errors."""
        if self.has_mixer:
            batch = batch.as_team()
        value = self.action_value(batch, self.q_values(batch), batch.action)
        with torch.no_grad():
            target = shaped_like(value, self.target(batch), "target")
        loss = self.td_loss(batch, value, target)
        self.log("grad_norm", self.optimizer.step(loss))
        self.log("value_loss", loss)
        self.log("q", value)
        td_error = value - target
        return td_error if td_error.ndim == 1 else td_error * (batch.weight > 0)

    def target(self, batch: Batch) -> Tensor:
        """The TD target. It is called without gradients.

            y = r + discount * Q'(s', argmax_a Q(s', a))

        Q' is the target network. Without `double`, it also picks the action.
        """
        next_q = self.q_values(batch.next, target=True)
        picking_q = self.q_values(batch.next) if self.params.double else next_q
        next_value = self.action_value(batch.next, next_q, self.greedy(picking_q), target=True)
        return batch.reward + batch.discount * next_value

    def td_loss(self, batch: Batch, value: Tensor, target: Tensor) -> Tensor:
        """The squared TD error, as a scalar: `E[w * (Q(s, a) - y)^2]`.

        `value` is Q(s, a), `target` is y, and w is the importance weight of prioritised replay.
        """
        return (batch.weight * (value - target).square()).mean()

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"Q-learning, {self.params.mixer} mixer" if self.has_mixer else "Q-learning"
