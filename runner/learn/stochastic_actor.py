"""The actor of a policy that is a distribution over actions."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from runner.core.actions import ActionCodec
from runner.core.protocols import Mode
from runner.core.trees import Array, Tree
from runner.data.encoder import Chosen, Seen
from runner.learn.policy import Actor
from runner.learn.team import NeuralTeam
from runner.nets.distribution import (
    MASKED,
    ActionDistribution,
    ActionMasker,
    Beta,
    ContinuousDistribution,
    Gaussian,
    gumbel,
    one_hot_argmax,
)
from runner.nets.kernels.acting import draw_masked_actions
from runner.nets.kernels.inputs import Scaling
from runner.nets.kernels.layer_stack import LayerStack
from runner.nets.kernels.seam import has_kernel, is_exactly, may_replace
from runner.nets.network import Network

Distribution = Literal["gaussian", "beta"]

# Between wide bounds, a Gaussian must narrow by far more, so a negative log(std) learns this much
# faster. A positive one does not, or the entropy bonus would blow it up while there is no reward.
WIDE_STD_GAIN = 10.0


class StochasticActor(Actor):
    """The actor of `OnPolicy`, whose policy is an `ActionDistribution`.

    Its `network` has `output_size` outputs: the logits, the Gaussians' means, then each Beta's two
    shapes. With `distribution="beta"`, elements between two bounds have a Beta distribution. A
    Gaussian's standard deviation starts at `initial_std`, and does not depend on the observation.
    """

    std_gain: Tensor

    def __init__(
        self,
        network: Network,
        actions: ActionCodec,
        distribution: Distribution = "gaussian",
        initial_std: float = 1.0,
    ) -> None:
        super().__init__(network, actions)
        is_beta = actions.bounded & (distribution == "beta")
        self.gaussians = np.flatnonzero(~is_beta).tolist()
        self.betas = np.flatnonzero(is_beta).tolist()
        gain = np.where(actions.wide[self.gaussians], WIDE_STD_GAIN, 1)
        self.register_buffer("std_gain", torch.as_tensor(gain).float(), persistent=False)
        shape = network.sets, len(self.gaussians)
        log_std = torch.full(shape, math.log(initial_std))
        self.log_std = nn.Parameter(log_std / self.std_gain if initial_std < 1 else log_std)

    @staticmethod
    def output_size(actions: ActionCodec, distribution: Distribution = "gaussian") -> int:
        """How many outputs its network needs for a group's `actions`."""
        betas = int(actions.bounded.sum()) if distribution == "beta" else 0
        return actions.width + actions.continuous_size + betas

    @has_kernel("0e86b92a")
    def forward(self, outputs: Tensor, legal: Tree, agent: Tensor) -> ActionDistribution:
        """The policy for the network's `outputs[..., outputs]`, masked by `legal[..., K]`."""
        if not self.actions.continuous_size:
            return ActionDistribution(self.masker(outputs, legal))
        sizes = [self.actions.width, len(self.gaussians), len(self.betas), len(self.betas)]
        logits, mean, alpha, beta = outputs.split(sizes, -1)
        continuous: list[tuple[list[int], ContinuousDistribution]] = []
        if self.gaussians:
            log_std = self.log_std[0] if len(self.log_std) == 1 else self.log_std[agent]
            std = torch.where(log_std < 0, self.std_gain * log_std, log_std).exp()
            continuous.append((self.gaussians, Gaussian(mean, std)))
        if self.betas:  # shapes above 1 give one peak
            softplus = nn.functional.softplus
            continuous.append((self.betas, Beta(1 + softplus(alpha), 1 + softplus(beta))))
        return ActionDistribution(self.masker(logits, legal), continuous)

    @has_kernel("63b03f0a")
    def choose(
        self, outputs: Tensor, legal: Tree, agent: Tensor, rng: np.random.Generator, mode: Mode
    ) -> Chosen:
        policy = self.forward(outputs, legal, agent)
        action = policy.greedy() if mode == "greedy" else policy.sample(rng)
        return Chosen(action.discrete, action.continuous, policy.log_prob(action))

    def probabilities(self, outputs: Tensor, legal: Tree, agent: Tensor, mode: Mode) -> Tensor:
        probs = self.forward(outputs, legal, agent).probs
        return self.masker.flatten(one_hot_argmax(probs) if mode == "greedy" else probs)

    def act(
        self, seen: Seen, agent: Array, rng: np.random.Generator, mode: Mode, device: str
    ) -> tuple[Chosen, Tree]:
        """As `Actor.act`. Where it may, one kernel does all that `Network` and `choose` do."""
        kernel = self._acting_kernel()
        if kernel is None:
            return super().act(seen, agent, rng, mode, device)
        shape = len(agent), *self.masker.shape
        noise = np.zeros(shape) if mode == "greedy" else rng.gumbel(size=shape)
        discrete, log_prob = draw_masked_actions(
            seen.obs.features, agent, *kernel, seen.legal, MASKED, noise
        )
        return Chosen(discrete, np.empty((len(agent), 0), np.float32), log_prob), seen.memory

    def kernels_in_use(self) -> dict[str, bool]:
        if not self.actions.width:
            return {}
        acts_in_kernel = self._acting_kernel() is not None
        return {"categoricals": ActionDistribution.may_use_kernel(), "acting": acts_in_kernel}

    def _acting_kernel(self) -> tuple[Scaling, LayerStack] | None:
        """Its arguments. None unless it does exactly what the torch code would do."""
        network, masker, policy = self.network, self.masker, ActionDistribution
        applies = (
            is_exactly(self, StochasticActor)
            and is_exactly(network, Network)
            and is_exactly(masker, ActionMasker)
            and not (self.actions.continuous_size or masker.ragged or network.images)
            and may_replace(Actor.act, self.step, self.outputs, self.choose, self.forward)
            and may_replace(masker.forward, policy.greedy, policy.sample, policy._action, gumbel)
            and policy.may_use_kernel()
        )
        layers = network.kernel_layers() if applies else None
        scaling = None if layers is None else network.kernel_scaling()
        return None if layers is None or scaling is None else (scaling, layers)


def make_stochastic_actor(
    team: NeuralTeam, group: int, distribution: Distribution, initial_std: float
) -> StochasticActor:
    """Its network's head starts small, so that its first discrete policy is nearly uniform."""
    actions = team.groups[group].actions
    outputs = StochasticActor.output_size(actions, distribution)
    network = team.make_network(group, outputs, gain=0.01)
    return StochasticActor(network, actions, distribution, initial_std)
