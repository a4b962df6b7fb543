"""Soft actor-critic with a tuned temperature (Haarnoja et al. 2018). With central critics, MASAC.

Continuous actions are squashed Gaussians. Over an agent's discrete choices the critics' values are
averaged exactly (Christodoulou 2019), before the minimum over the critics is taken. Each of the two
kinds has a temperature of its own. With `n_step` above 1, only the last step has an entropy bonus.

The numbers of the equations are those of "Soft Actor-Critic Algorithms and Applications".
`learn/actor_critic.py` has the order of an update.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from runner.config.needs import Needs, needs_learning, needs_setting
from runner.config.schedules import Coefficient, Rate, Schedule
from runner.core.actions import ActionCodec
from runner.core.protocols import Mode
from runner.core.trees import Tree
from runner.learn import Actor, Batch, DifferentiableActor, OffPolicyActorCritic
from runner.learn.needs import needs_continuous_actions, needs_discrete_actions
from runner.nets import Action, Network
from runner.nets.distribution import MASKED, gumbel
from runner.nets.kernels.seam import has_kernel, may_replace, suits_kernels
from runner.nets.kernels.squashed_gaussian import GAUSSIAN_ENTROPY, SquashedGaussian

LOG_STD_RANGE = -5.0, 2.0


class PolicySample(NamedTuple):
    """Actions with a gradient. The tensors end in an axis of two: discrete, then continuous."""

    action: Any  # by group
    entropy: Tensor  # exact for the discrete part; -log pi(a | s), on average, for the continuous
    target_entropy_scale: Tensor  # log(legal choices); the number of continuous elements
    log_temperature_scale: Tensor


class SAC(OffPolicyActorCritic):
    """Soft actor-critic with a tuned temperature (Haarnoja et al. 2018): SAC and MASAC.

    A variant overrides `target`, `critic_loss` or `actor_loss`.
    """

    @dataclass(frozen=True)
    class Params(OffPolicyActorCritic.Params):
        temperature: Coefficient
        tune_temperature: bool
        discrete_entropy: Rate
        continuous_entropy: Schedule

        NEEDS: ClassVar[Needs] = (
            needs_learning("temperature tune_temperature discrete_entropy continuous_entropy"),
            needs_discrete_actions("discrete_entropy"),
            needs_continuous_actions("continuous_entropy"),
            needs_setting("discrete_entropy continuous_entropy", "tune_temperature", True),
        )

    params: Params
    tabular_critic = True

    def target(self, batch: Batch) -> Tensor:
        """The soft Bellman target, `[N]` or `[N, A]` (eqs. 3, 5). It is called without gradients.

        y = r + discount * (min_i Q'_i(s', a') + alpha * H(pi(. | s'))),  a' ~ pi(. | s')
        """
        sample = self.sample(batch.next)
        next_value = self.target_critic(batch.next, sample.action).amin(-1)
        entropy_bonus = (self.temperature(sample) * sample.entropy).sum(-1) * batch.next.acts
        return batch.reward + batch.discount * (next_value + entropy_bonus)

    def critic_loss(self, batch: Batch, value: Tensor, target: Tensor) -> Tensor:
        """The squared error of all critics i, as a scalar: `E[w * (Q_i(s, a) - y)^2]` (eq. 5).

        `value` has the shape of `target`, and then an axis over the critics.
        """
        return (batch.weight[..., None] * (value - target[..., None]).square()).mean()

    def actor_loss(self, batch: Batch) -> Tensor:
        """The negative soft value (eq. 9), plus the temperature's loss (eq. 18), as a scalar.

        -E[min_i Q_i(s, a) + alpha * H(pi(. | s))],  a ~ pi(. | s)
        """
        sample = self.sample(batch)
        value = self.critic(batch, sample.action).amin(-1)
        entropy_bonus = (self.temperature(sample) * sample.entropy).sum(-1)
        loss = -batch.mean(value + entropy_bonus)
        self.log("policy_loss", loss)
        self._log_entropies(batch, sample)
        return loss + self.temperature_loss(batch, sample) if self.params.tune_temperature else loss

    def temperature_loss(self, batch: Batch, sample: PolicySample) -> Tensor:
        """E[log(alpha) * (H - target entropy)] (eq. 18): too much entropy lowers alpha."""
        coefficients = (
            self.params.discrete_entropy(self.clock),
            self.params.continuous_entropy(self.clock),
        )
        target_entropy = sample.target_entropy_scale * sample.entropy.new_tensor(coefficients)
        excess = sample.entropy.detach() - target_entropy
        return batch.mean((sample.log_temperature_scale * excess).sum(-1))

    def temperature(self, sample: PolicySample) -> Tensor:
        """`[..., 2]`: alpha for a `sample`'s discrete and continuous part, without a gradient."""
        return self.params.temperature(self.clock) * sample.log_temperature_scale.detach().exp()

    def sample(self, batch: Batch) -> PolicySample:
        """Sample the present policy, with a gradient.

        The result has `action`, a list with an `Action` for each group, and `entropy[..., 2]`: that
        of the discrete part, then that of the continuous part.
        """
        samples = [
            actor.reparameterised_sample(outputs, legal, self.rng)
            for actor, outputs, legal in batch.each_actor(self.actors)
        ]
        return PolicySample(
            action=[sample.action for sample in samples],
            entropy=batch.join([sample.entropy for sample in samples]),
            target_entropy_scale=batch.join([sample.target_entropy_scale for sample in samples]),
            log_temperature_scale=batch.join([sample.log_temperature_scale for sample in samples]),
        )

    @torch.no_grad()
    def _log_entropies(self, batch: Batch, sample: PolicySample) -> None:
        groups = self.groups if batch.is_joint else [self.groups[batch.group]]
        kinds = {
            "discrete": any(group.actions.width for group in groups),
            "continuous": any(group.actions.continuous_size for group in groups),
        }
        entropy, temperature = sample.entropy, self.temperature(sample)
        if batch.is_joint:
            entropy, temperature = entropy[batch.acts], temperature[batch.acts]
        for place, (kind, is_present) in enumerate(kinds.items()):
            if is_present:
                self.log(f"{kind}_policy_entropy", entropy[:, place])
                self.log(f"{kind}_temperature", temperature[:, place])

    def make_actor(self, group: int) -> Actor:
        actions = self.groups[group].actions
        network = self.make_network(group, actions.width + 2 * actions.continuous_size, gain=0.01)
        return SoftActor(network, actions)

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"SAC, {self.params.critic} critic"


class SoftActor(DifferentiableActor):
    """Its network's outputs are the logits, the Gaussians' means, then their log(std)."""

    def __init__(self, network: Network, actions: ActionCodec) -> None:
        super().__init__(network, actions)
        # The key `temperature` is multiplied by exp of this: for discrete, then continuous actions.
        self.log_temperature_scale = nn.Parameter(torch.zeros(2))

    def reparameterised_sample(
        self, outputs: Tensor, legal: Tree, rng: np.random.Generator
    ) -> PolicySample:
        rows, size = outputs.shape[:-1], self.actions.continuous_size
        discrete = outputs.new_empty(*rows, 0, dtype=torch.long)
        continuous = outputs.new_empty(*rows, 0)
        probabilities = None
        discrete_entropy = continuous_entropy = uniform_entropy = outputs.new_zeros(rows)
        if self.actions.width:
            logits = self.logits(outputs, legal)
            log_probs = logits.log_softmax(-1)
            probs = log_probs.exp()
            discrete = gumbel(logits, rng).argmax(-1)
            probabilities = self.masker.flatten(probs)
            discrete_entropy = -(probs * log_probs).sum((-2, -1))
            uniform_entropy = (logits > MASKED).sum(-1).log().sum(-1)
        if size:
            continuous, continuous_entropy = self.squashed_gaussian(outputs, rng)
        return PolicySample(
            Action(discrete, continuous, probabilities),
            entropy=torch.stack([discrete_entropy, continuous_entropy], -1),
            target_entropy_scale=torch.stack([uniform_entropy, outputs.new_full(rows, size)], -1),
            log_temperature_scale=self.log_temperature_scale.expand(*rows, 2),
        )

    def sample(self, outputs: Tensor, legal: Tree, rng: np.random.Generator, mode: Mode) -> Action:
        discrete = gumbel(self.logits(outputs, legal), rng).argmax(-1)
        continuous, _ = self.squashed_gaussian(outputs, rng)
        return Action(discrete, continuous)

    @has_kernel("b571c90f")
    def squashed_gaussian(self, outputs: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """a = tanh(mean + std * noise), and an unbiased estimate of its entropy (appendix C)."""
        size = self.actions.continuous_size
        noise = rng.standard_normal((*outputs.shape[:-1], size))
        if suits_kernels(outputs) and self._may_use_kernel():
            return SquashedGaussian.apply(outputs, noise, self.actions.bounded, *LOG_STD_RANGE)

        log_std = outputs[..., outputs.shape[-1] - size :].clamp(*LOG_STD_RANGE)
        unsquashed = self.mean(outputs) + log_std.exp() * outputs.new_tensor(noise)
        squashing = self.bounded * tanh_log_jacobian(unsquashed)
        return self.squash(unsquashed), (log_std + squashing).sum(-1) + GAUSSIAN_ENTROPY * size

    def kernels_in_use(self) -> dict[str, bool]:
        return {"squashed Gaussian": self._may_use_kernel()} if self.actions.continuous_size else {}

    def _may_use_kernel(self) -> bool:
        replaced = self.squashed_gaussian, self.mean, self.squash, tanh_log_jacobian
        return type(self) is SoftActor and may_replace(*replaced)


@has_kernel("b96e0cd2")
def tanh_log_jacobian(x: Tensor) -> Tensor:
    """log(1 - tanh(x)^2), by which tanh changes an entropy, in a form that cannot overflow."""
    return 2 * (math.log(2) - x - nn.functional.softplus(-2 * x))
