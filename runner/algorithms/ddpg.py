"""Deep deterministic policy gradients (Lillicrap et al. 2016).

With twin critics, delayed actor updates and target policy smoothing it is TD3 (Fujimoto et al.
2018). With central critics it is MADDPG (Lowe et al. 2017), whose Gumbel-softmax it also uses for
discrete actions. `learn/actor_critic.py` has the order of an update.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from runner.config.needs import Need, Needs, needs_exploring, needs_learning, needs_setting
from runner.config.ranges import NonNegative
from runner.config.schedules import Coefficient, Rate
from runner.core.actions import ActionCodec
from runner.core.protocols import Mode
from runner.core.trees import Tree
from runner.data.encoder import Chosen, Seen
from runner.learn import Actor, Batch, DifferentiableActor, OffPolicyActorCritic
from runner.learn.needs import needs_continuous_actions, needs_discrete_actions
from runner.nets import Action, Network, epsilon_greedy
from runner.nets.distribution import gumbel


class DDPG(OffPolicyActorCritic):
    """Deep deterministic policy gradients (Lillicrap et al. 2016): DDPG, TD3 and MADDPG.

    A variant overrides `target`, `critic_loss` or `actor_loss`.
    """

    @dataclass(frozen=True)
    class Params(OffPolicyActorCritic.Params):
        exploration: Literal["gaussian", "uniform", "ou"]
        noise: Coefficient
        noise_decay: Rate
        epsilon: Rate
        target_noise: Coefficient
        target_noise_clip: NonNegative
        output_penalty: Coefficient

        NEEDS: ClassVar[Needs] = (
            needs_learning("target_noise target_noise_clip output_penalty"),
            needs_exploring("exploration noise noise_decay epsilon"),
            needs_discrete_actions("epsilon test_mode"),
            needs_continuous_actions(
                "exploration noise noise_decay target_noise target_noise_clip"
            ),
            needs_setting("noise_decay", "exploration", "ou"),
            Need(
                "target_noise_clip",
                "a target_noise above 0",
                lambda params, _: any(params.target_noise.extremes()),
            ),
        )

    params: Params
    has_target_actor = True

    def target(self, batch: Batch) -> Tensor:
        """The critics' target, `[N]` or `[N, A]`. It is called without gradients.

            y = r + discount * min_i Q'_i(s', mu'(s') + noise)

        Q' and mu' are the target networks, and the noise is TD3's target policy smoothing.
        """
        next_action = []
        for actor, outputs, legal in batch.next.each_actor(self.target_actors):
            mu = actor.greedy(outputs, legal)
            smoothed = actor.perturbed(mu.continuous, self._smoothing(mu.continuous))
            next_action.append(Action(mu.discrete, smoothed))
        next_value = self.target_critic(batch.next, next_action).amin(-1)
        return batch.reward + batch.discount * next_value

    def critic_loss(self, batch: Batch, value: Tensor, target: Tensor) -> Tensor:
        """The squared error of all critics i, as a scalar: `E[w * (Q_i(s, a) - y)^2]`.

        `value` has the shape of `target`, and then an axis over the critics.
        """
        return (batch.weight[..., None] * (value - target[..., None]).square()).mean()

    def actor_loss(self, batch: Batch) -> Tensor:
        """The scalar `-E[Q_1(s, mu(s))]`, and a penalty on the actor's squared outputs.

        Large outputs saturate tanh and softmax, after which no gradient can bring them back.
        """
        groups = batch.each_actor(self.actors)
        action = [
            actor.relaxed_action(outputs, legal, self.rng) for actor, outputs, legal in groups
        ]
        value = batch.mean(self.critic(batch, action, count=1)[..., 0])
        self.log("policy_loss", -value)
        squared_outputs = batch.join([outputs.square().mean(-1) for _, outputs, _ in groups])
        return self.params.output_penalty(self.clock) * batch.mean(squared_outputs) - value

    def _smoothing(self, action: Tensor) -> Tensor | float:
        """TD3's noise on the target action: clip(N(0, target_noise), -c, c)."""
        std, limit = self.params.target_noise(self.clock), self.params.target_noise_clip
        if not std:
            return 0.0
        return action.new_tensor(self.rng.normal(0, std, action.shape).clip(-limit, limit))

    @property
    def target_every(self) -> int:
        """Updates between two moves of the target networks, which move only when the actor does."""
        return math.lcm(self.params.target_every, self.params.actor_every)

    def make_actor(self, group: int) -> Actor:
        actions = self.groups[group].actions
        network = self.make_network(group, actions.width + actions.continuous_size, gain=0.01)
        return DeterministicActor(network, actions, self.params)

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"{'TD3' if self.params.critics > 1 else 'DDPG'}, {self.params.critic} critic"


class DeterministicActor(DifferentiableActor):
    """mu(s). Its memory ends with the Ornstein-Uhlenbeck noise, as a policy has no state."""

    def __init__(self, network: Network, actions: ActionCodec, params: DDPG.Params) -> None:
        super().__init__(network, actions)
        self.params = params
        self.ou_size = actions.continuous_size if params.exploration == "ou" else 0

    def relaxed_action(self, outputs: Tensor, legal: Tree, rng: np.random.Generator) -> Action:
        """An action with a gradient: for discrete ones, a Gumbel-softmax sample.

        The agent's own critic gets the softmax. At a one-hot corner, the critic's gradient need not
        point to the better corner.
        """
        logits = gumbel(self.logits(outputs, legal), rng)
        softmax = self.masker.flatten(logits.softmax(-1))
        return Action(logits.argmax(-1), self.squash(self.mean(outputs)), softmax)

    def perturbed(self, action: Tensor, noise: Tensor | float) -> Tensor:
        """A continuous action plus noise, within its bounds."""
        return self.within_bounds(action + noise)

    def sample(self, outputs: Tensor, legal: Tree, rng: np.random.Generator, mode: Mode) -> Action:
        logits = gumbel(self.logits(outputs, legal), rng)
        continuous = self.squash(self.mean(outputs))
        if mode == "explore" and not self.ou_size:
            shape, is_gaussian = continuous.shape, self.params.exploration == "gaussian"
            noise = rng.normal(size=shape) if is_gaussian else rng.uniform(-1, 1, shape)
            std = self.params.noise(self.clock)
            continuous = self.perturbed(continuous, std * continuous.new_tensor(noise))
        epsilon = self.random_action_rate if mode == "explore" else 0.0
        return Action(epsilon_greedy(logits, epsilon, rng)[0], continuous)

    @property
    def random_action_rate(self) -> float:
        return self.params.epsilon(self.clock)

    @property
    def memory_size(self) -> int:
        return self.network.memory_size + self.ou_size

    def outputs(self, seen: Seen, agent: Tensor, sizes: Sequence[int] = ()) -> tuple[Tensor, Tree]:
        size = self.network.memory_size
        hidden_state = seen.memory[:, :size] if size else None
        return super().outputs(seen._replace(memory=hidden_state), agent, sizes)

    def step(
        self, seen: Seen, agent: Tensor, rng: np.random.Generator, mode: Mode, outputs: Any = None
    ) -> tuple[Chosen, Tree]:
        chosen, memory = super().step(seen, agent, rng, mode, outputs)
        if not self.ou_size:
            return chosen, memory
        noise = seen.memory[:, -self.ou_size :]
        if mode == "explore" and not self.warming_up:
            normal = noise.new_tensor(rng.standard_normal(noise.shape))
            noise = ornstein_uhlenbeck_step(noise, normal, self.params.noise_decay(self.clock))
            continuous = self.perturbed(chosen.continuous, self.params.noise(self.clock) * noise)
            chosen = chosen._replace(continuous=continuous)
        return chosen, noise if memory is None else torch.cat([memory, noise], 1)


def ornstein_uhlenbeck_step(noise: Tensor, normal: Tensor, decay: float) -> Tensor:
    """A step of that process, from `normal` samples. Its standard deviation settles at 1."""
    return (1 - decay) * noise + math.sqrt(decay * (2 - decay)) * normal
