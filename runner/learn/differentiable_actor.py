"""The actor of a policy that follows a critic's gradient, as in DDPG and SAC."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from runner.core.actions import ActionCodec
from runner.core.protocols import Mode
from runner.core.trees import Tree
from runner.data.encoder import Chosen
from runner.learn.policy import Actor
from runner.nets.distribution import Action, gumbel, one_hot_argmax, uniform_over_legal
from runner.nets.kernels.seam import has_kernel
from runner.nets.network import Network


class DifferentiableActor(Actor):
    """The base of off-policy actors. A subclass writes `sample`.

    Its network's outputs begin with the K logits, then a number for each of the C continuous
    elements. The arguments of its methods are as in `Actor`.
    """

    bounded: Tensor

    def __init__(self, network: Network, actions: ActionCodec) -> None:
        super().__init__(network, actions)
        self.warming_up = False  # whether it explores uniformly at random
        self.all_bounded = bool(actions.bounded.all())
        self.register_buffer("bounded", torch.as_tensor(actions.bounded), persistent=False)

    @abstractmethod
    def sample(self, outputs: Tensor, legal: Tree, rng: np.random.Generator, mode: Mode) -> Action:
        """Return a random `Action` for each row of `outputs[N, ...]`.

        `mode` is `sample` or `explore`. Continuous elements with two bounds are then clipped to
        the range from -1 to 1.
        """

    @property
    def random_action_rate(self) -> float:
        """The probability of a uniformly random discrete action while it explores."""
        return 0.0

    def logits(self, outputs: Tensor, legal: Tree) -> Tensor:
        """`[..., D, M]`: the logits among `outputs`, hugely negative for illegal choices."""
        return self.masker(outputs[..., : self.actions.width], legal)

    @has_kernel("a5e67d10")
    def mean(self, outputs: Tensor) -> Tensor:
        """`[..., C]`: the continuous action before `squash`."""
        start = self.actions.width
        return outputs[..., start : start + self.actions.continuous_size]

    @has_kernel("c06714fc")
    def squash(self, action: Tensor) -> Tensor:
        """Apply tanh to the elements of a continuous `action[..., C]` that have two bounds."""
        return (
            action.tanh() if self.all_bounded else torch.where(self.bounded, action.tanh(), action)
        )

    def within_bounds(self, action: Tensor) -> Tensor:
        """Clip the elements of a continuous `action[..., C]` that have two bounds."""
        return torch.where(self.bounded, action.clamp(-1, 1), action)

    def greedy(self, outputs: Tensor, legal: Tree) -> Action:
        """The action without noise: the highest logits, and the squashed mean."""
        return Action(self.logits(outputs, legal).argmax(-1), self.squash(self.mean(outputs)))

    def choose(
        self, outputs: Tensor, legal: Tree, agent: Tensor, rng: np.random.Generator, mode: Mode
    ) -> Chosen:
        if mode == "greedy":
            action = self.greedy(outputs, legal)
        elif mode == "explore" and self.warming_up:
            discrete = gumbel(self.logits(torch.zeros_like(outputs), legal), rng).argmax(-1)
            continuous = self.actions.random_continuous(rng, (len(outputs),))
            action = Action(discrete, outputs.new_tensor(continuous))
        else:
            action = self.sample(outputs, legal, rng, mode)
            if self.actions.continuous_size:  # a critic must learn from what the game has played
                action = Action(action.discrete, self.within_bounds(action.continuous))
        never = outputs.new_zeros(len(outputs), dtype=torch.bool)
        return Chosen(action.discrete, action.continuous, exploratory=never)

    def probabilities(self, outputs: Tensor, legal: Tree, agent: Tensor, mode: Mode) -> Tensor:
        logits = self.logits(outputs, legal)
        probs = one_hot_argmax(logits) if mode == "greedy" else logits.softmax(-1)
        if mode == "explore":
            rate = 1.0 if self.warming_up else self.random_action_rate
            probs = probs.lerp(uniform_over_legal(logits), rate)
        return self.masker.flatten(probs)
