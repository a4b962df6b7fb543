"""Weighted QMIX (Rashid et al. 2020).

QMIX's monotonic Q_tot cannot fit the values of all joint actions, and may get the best one wrong.
So its errors count less for poor actions. An unrestricted Q*, a central critic that is used only in
training, gives the targets of both.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from runner.algorithms.q_learning import QLearning
from runner.config.needs import Needs, needs_learning
from runner.config.ranges import Layers
from runner.config.schedules import Rate
from runner.core.errors import ParamError
from runner.learn import Batch, QCritic, each_group


class WQMIX(QLearning):
    """Weighted QMIX (Rashid et al. 2020): `QLearning` with weighted errors and a central critic.

    A variant overrides `weighting` or `q_star`.
    """

    @dataclass(frozen=True)
    class Params(QLearning.Params):
        weighting: Literal["optimistic", "central"]
        alpha: Rate
        critic_hidden: Layers | None

        NEEDS: ClassVar[Needs] = (needs_learning("weighting alpha critic_hidden"),)

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.mixer in (None, "none"):
                raise ParamError("mixer", "should be vdn, qmix or a module:Class. Or use team=dqn")

    params: Params

    def make_extra_networks(self) -> dict[str, nn.Module]:
        """The unrestricted critic of `q_star`, under the name `critics`."""
        return {"critics": QCritic(self, count=1, tabular=True)}

    def target(self, batch: Batch) -> Tensor:
        """`[N]`: the target of both values, by the target network of the unrestricted one.

        y = r + discount * Q*'(s', argmax_a Q_tot(s', a))
        """
        best = self.greedy(self.q_values(batch.next, target=not self.params.double))
        return batch.reward + batch.discount * self.q_star(batch.next, best, target=True)

    def td_loss(self, batch: Batch, value: Tensor, target: Tensor) -> Tensor:
        """The weighted error of the mixed value, plus the error of the unrestricted one.

        E[w(s, a) * (Q_tot(s, a) - y)^2] + E[(Q*(s, a) - y)^2]
        """
        weight = self.weighting(batch, value, target)
        q_tot_loss = (batch.weight * weight * (value - target).square()).mean()
        q_star_loss = (batch.weight * (self.q_star(batch, batch.action) - target).square()).mean()
        self.log("q_star_loss", q_star_loss)
        self.log("weight", weight)
        return q_tot_loss + q_star_loss

    @torch.no_grad()
    def weighting(self, batch: Batch, value: Tensor, target: Tensor) -> Tensor:
        """`[N]`: the weight w(s, a) of each error of Q_tot. It is alpha, but 1 in these cases.

        optimistic: Q_tot(s, a) < y
        central:    y > Q*(s, a*) or a = a*, where a* = argmax_a Q_tot(s, a)
        """
        if self.params.weighting == "optimistic":
            is_important = value < target
        else:
            best = self.greedy(self.q_values(batch))
            is_important = (target > self.q_star(batch, best)) | _has_taken(batch, best)
        return torch.where(is_important, 1.0, self.params.alpha(self.clock))

    def q_star(self, batch: Batch, action: Any, target: bool = False) -> Tensor:
        """`[N]`: the unrestricted value `Q*(s, a)`, or with `target` its target network's.

        It is the mean of the agents' critics, which each see s and all of a.
        """
        networks: Any = self.target_networks if target else self.networks
        memories = None
        if self.params.recurrent:
            with torch.no_grad():
                memories = [outputs.memory for outputs in batch.forward(networks["policy"].actors)]
        return networks["critics"](batch, action, memories).mean((1, 2))

    def update_normalizers(self, batch: Batch) -> None:
        super().update_normalizers(batch)
        critics: Any = self.networks["critics"]
        critics.update_normalizer(batch)

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"Weighted QMIX, {self.params.weighting} weighting"


def _has_taken(batch: Batch, action: Any) -> Tensor:
    """`[N]`: whether it is the batch's action, for every agent that acts."""
    pairs = zip(each_group(batch.action), each_group(action), strict=True)
    is_same = batch.join([(taken.discrete == other.discrete).all(-1) for taken, other in pairs])
    return (is_same | ~batch.acts).all(1)
