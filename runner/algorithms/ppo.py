"""Proximal policy optimisation (Schulman et al. 2017).

With a critic that sees the agent's own observation it is IPPO; with one that also sees the state it
is MAPPO (Yu et al. 2022). With one step on each rollout it is A2C (Huang et al. 2022). With
`proximity` and much entropy, it is magnetic mirror descent to the uniform policy (Sokota et al.
2023).
"""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar

import torch
from torch import Tensor

from runner.config.needs import Needs, needs_learning
from runner.config.ranges import Many
from runner.config.schedules import Coefficient, Rate
from runner.core.clock import Clock
from runner.core.errors import ParamError
from runner.core.protocols import Metrics
from runner.core.stored import stored
from runner.learn import Batch, OnPolicy, Optimizer, ValueCritic, gae, td_lambda, vtrace
from runner.learn.batch import shaped_like
from runner.learn.critics import CriticParams
from runner.nets import ActionDistribution

KL_PENALTY_RANGE = 2.0**10  # the penalty stays within this factor of 1, so that it can come back


@stored(
    "ppo",
    actor_optimizer="actor_optimizer",
    critic_optimizer="critic_optimizer",
    kl_penalty="kl_penalty",
)
class PPO(OnPolicy):
    """Proximal policy optimisation (Schulman et al. 2017): IPPO, MAPPO, A2C and MMD.

    A variant overrides `advantages`, `value_targets`, `policy_loss` or `value_loss`. With
    `joint = True`, the losses still get a row for each agent: `policy_loss` of those that act, and
    `value_loss` also of those that wait.
    """

    @dataclass(frozen=True)
    class Params(CriticParams, OnPolicy.Params):
        epochs: Many
        minibatches: Many
        gae_lambda: Rate
        clip: Coefficient | None
        kl_target: Coefficient | None
        entropy: Coefficient
        proximity: Coefficient
        normalize_values: bool
        normalize_advantages: bool

        NEEDS: ClassVar[Needs] = (
            needs_learning("epochs minibatches gae_lambda clip kl_target entropy proximity"),
            needs_learning("normalize_values normalize_advantages"),
        )

        def __post_init__(self) -> None:
            if self.kl_target is not None and self.epochs == self.minibatches == 1:
                raise ParamError("kl_target", "has no effect on a single step. Raise epochs")

    params: Params
    actor_optimizer: Any = None
    critic_optimizer: Any = None
    kl_penalty = 1.0  # beta, which counts only with a `kl_target`

    def setup(self) -> None:
        if self.joint and len(self.groups) > 1 and self.context.role.replicas > 1:
            # One replica's share of a minibatch may lack a group, for which the others take a step.
            raise ParamError(
                "replicas",
                "does not fit PPO on joint decisions where the agents' spaces differ. Set it to 1",
            )
        super().setup()
        self.critic = self.networks["critics"] = self.make_critic()
        self.setup_optimizers()
        self._divergences: list[float] = []  # of the last epoch's minibatches, in all groups

    def setup_optimizers(self) -> None:
        """Assign `actor_optimizer` and `critic_optimizer`. `self.critic` has been made by now.

        They are two, so that the critic's gradient cannot use up the actor's clipped norm.
        """
        self.actor_optimizer = self.make_optimizer(self.live_policy)
        self.critic_optimizer = self.make_optimizer(self.critic, lr=self.params.critic_lr)

    def make_critic(self) -> Any:
        """Return the module that becomes `self.critic`: by default, a `ValueCritic`.

        It maps a batch to normalised values `[N]`, and has `value_normalizer(batch)` and
        `update_normalizer(batch)`, as that class does.
        """
        return ValueCritic(self, self.params.normalize_values)

    def update(self, rollout: Batch) -> None:
        """Compute the advantages, then step the actor and the critic on each minibatch."""
        rollout = self.with_advantages(rollout)
        for _ in range(self.params.epochs):
            divergences = []
            for batch in self.minibatches(rollout, self.params.minibatches):
                divergences += self.update_actor(batch, self.actor_optimizer)
                self.update_critic(batch)
        if self.params.kl_target is not None:
            self.log("kl_penalty", self.kl_penalty)
            self._divergences += divergences

    def update_actor(self, minibatch: Batch, optimizer: Optimizer) -> list[float]:
        """Minimise `policy_loss` by a step of `optimizer` for each group in the minibatch.

        It returns each group's estimate of KL(old, new).
        """
        divergences = []
        for batch in minibatch.split():
            policy = self.actor(batch)
            loss = self.policy_loss(batch, policy)
            self.log("actor_grad_norm", optimizer.step(loss))
            self.log("actor_loss", loss)
            divergences.append(self._log_policy_change(batch, policy))
        return divergences

    def update_critic(self, minibatch: Batch) -> None:
        """Minimise `value_loss` by a step for each group in the minibatch.

        In a joint minibatch, it also values the agents that wait for their turn.
        """
        for batch in minibatch.split(minibatch.weight > 0):
            loss = self.value_loss(batch, self.critic(batch))
            self.log("critic_grad_norm", self.critic_optimizer.step(loss))
            self.log("value_loss", loss)

    def learn(self, clock: Clock) -> list[Metrics]:
        """As `OnPolicy.learn`. Then the KL penalty beta adapts, once for the team."""
        metrics = super().learn(clock)
        if metrics and self.params.kl_target is not None and self._divergences:
            kl, target = fmean(self._divergences), self.params.kl_target(clock)
            self.kl_penalty = adapt_kl_penalty(self.kl_penalty, kl, target)
            self._divergences.clear()
        return metrics

    def policy_loss(self, batch: Batch, policy: ActionDistribution) -> Tensor:
        """The clipped objective and the entropy bonus, as a scalar loss (eqs. 7, 9).

            -E[min(ratio * A, clip(ratio, 1 - epsilon, 1 + epsilon) * A)] - c * entropy

        `policy` is the present one, for the rows of `batch`. With `kl_target` it adds beta times
        KL(old, new) (eq. 8), and with `proximity` KL(new, old).
        """
        params, epsilon = self.params, self._clip_range
        log_ratio = policy.log_prob(batch.action) - batch.log_prob
        ratio = log_ratio.exp()
        clipped_ratio = ratio.clamp(1 - epsilon, 1 + epsilon)
        surrogate = torch.minimum(ratio * batch.advantage, clipped_ratio * batch.advantage).mean()
        entropy = policy.entropy().mean()
        self.log("policy_loss", -surrogate)
        self.log("policy_entropy", entropy)

        loss = -surrogate - params.entropy(self.clock) * entropy
        if params.kl_target is not None:
            kl_old_new = (ratio - 1 - log_ratio).mean()
            loss = loss + self.kl_penalty * kl_old_new
        if proximity := params.proximity(self.clock):
            kl_new_old = (ratio * log_ratio - ratio + 1).mean()
            loss = loss + proximity * kl_new_old
        return loss

    def value_loss(self, batch: Batch, value: Tensor) -> Tensor:
        """The critic's squared error, as a scalar: `E[(V(s) - target)^2]`.

        `value[N]` is normalised, as are `batch.value_target` and `batch.value`, which is V(s)
        before this update.
        """
        return (value - batch.value_target).square().mean()

    def advantages(self, rollout: Batch, value: Tensor, next_value: Tensor) -> Tensor:
        """`[N]`: GAE (eqs. 11, 12), or V-trace's for the decisions of asynchronous actors.

        It is called without gradients, with one group's whole rollout. `value[N]`, `next_value[N]`
        and the result are in the rewards' units. The result is standardised afterwards.
        """
        if "behaviour_ratio" in rollout.extras:
            return self.value_targets(rollout, value, next_value) - value
        gae_lambda = self.params.gae_lambda(self.clock)
        return gae(
            rollout.reward, rollout.discount, value, next_value, rollout.successor, gae_lambda
        )

    def value_targets(self, rollout: Batch, value: Tensor, next_value: Tensor) -> Tensor:
        """`[N]`: the lambda-return, or V-trace for the decisions of asynchronous actors.

        It is called as `advantages` is, and does not depend on that method.
        """
        trajectories = rollout.reward, rollout.discount, value, next_value, rollout.successor
        gae_lambda = self.params.gae_lambda(self.clock)
        if "behaviour_ratio" in rollout.extras:
            return vtrace(*trajectories, gae_lambda, rollout.behaviour_ratio)
        return td_lambda(*trajectories, gae_lambda)

    def with_advantages(self, rollout: Batch) -> Batch:
        """The rollout with its `advantage`, `value` and `value_target`, all normalised."""
        groups = [self._with_advantages(group) for group in rollout.split(rollout.weight > 0)]
        return rollout.merge(groups, "advantage", "value", "value_target")

    @torch.no_grad()
    def _with_advantages(self, rollout: Batch) -> Batch:
        normalizer = self.critic.value_normalizer(rollout)
        normalized = self.critic(rollout)
        value = normalizer.denormalize(normalized)
        next_value = normalizer.denormalize(self.next_values(rollout, normalized, self.critic))

        advantage = shaped_like(value, self.advantages(rollout, value, next_value), "advantages")
        target = shaped_like(value, self.value_targets(rollout, value, next_value), "value_targets")
        if variance := target.var(correction=0):
            self.log("explained_variance", 1 - (target - value).var(correction=0) / variance)

        normalizer.update(target[:, None])
        scale = normalizer.scale
        if self.params.normalize_advantages:
            scale = advantage.std(correction=0) + 1e-8
        return rollout.with_fields(
            advantage=(advantage - advantage.mean()) / scale,
            value=normalizer(value),
            value_target=normalizer(target),
        )

    @torch.no_grad()
    def _log_policy_change(self, batch: Batch, policy: ActionDistribution) -> float:
        """Returns an estimate of KL(old, new)."""
        log_ratio = policy.log_prob(batch.action) - batch.log_prob
        change = log_ratio.expm1()
        kl = (change - log_ratio).mean().item()
        self.log("kl", kl)
        self.log("clip_share", change.abs() > self._clip_range)
        return kl

    def update_normalizers(self, batch: Batch) -> None:
        super().update_normalizers(batch)
        for group in batch.split(batch.weight > 0):
            self.critic.update_normalizer(group)

    @property
    def _clip_range(self) -> float:
        return math.inf if self.params.clip is None else self.params.clip(self.clock)

    @property
    def joint(self) -> bool:
        return self.communicates

    @property
    def central(self) -> bool:
        return self.params.critic == "central"

    @property
    def _needs_state(self) -> bool:
        return self.central

    @property
    def label(self) -> str:  # type: ignore[override]
        params = self.params
        name = "A2C" if params.epochs == params.minibatches == 1 else "PPO"
        return f"{'MMD' if any(params.proximity.extremes()) else name}, {params.critic} critic"


def adapt_kl_penalty(penalty: float, kl: float, target: float) -> float:
    """The next beta (section 4): doubled or halved if `kl` is off by more than a factor of 1.5."""
    if kl > 1.5 * target:
        penalty *= 2
    elif kl < target / 1.5:
        penalty /= 2
    return min(max(penalty, 1 / KL_PENALTY_RANGE), KL_PENALTY_RANGE)
