"""What DDPG and SAC share: their critics, their target networks, and the order of an update."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor

from runner.config.needs import Needs, needs_learning
from runner.config.ranges import Count, Few
from runner.core.context import Context
from runner.core.errors import ParamError
from runner.core.protocols import Weights
from runner.core.stored import stored
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View
from runner.learn.batch import Batch, shaped_like
from runner.learn.critics import CriticParams, QCritic
from runner.learn.differentiable_actor import DifferentiableActor
from runner.learn.off_policy import OffPolicy
from runner.learn.policy import Actor


@stored(
    "off_policy_actor_critic",
    critic_optimizer="critic_optimizer",
    actor_optimizer="actor_optimizer",
    loaded="has_loaded",
)
class OffPolicyActorCritic(OffPolicy):
    """The base of DDPG and SAC. It has Q critics, their target networks, and `update`.

    A subclass writes `make_actor`, which returns a `DifferentiableActor`, and `target`,
    `critic_loss` and `actor_loss`.

    With `critic=central` it is joint: each agent has its own reward and value, and improves its
    action against what its teammates' policies now do. Until its first update it explores at
    random, unless it has loaded a policy.
    """

    @dataclass(frozen=True)
    class Params(CriticParams, OffPolicy.Params):
        critics: Few
        actor_every: Count
        see_other_actions: bool

        NEEDS: ClassVar[Needs] = (needs_learning("critics actor_every see_other_actions"),)

        def __post_init__(self) -> None:
            if self.see_other_actions and self.critic == "local":
                raise ParamError("see_other_actions", "needs a central critic. Set critic=central")
            if self.see_other_actions and (self.recording or self.learn_from_others):
                raise ParamError(
                    "see_other_actions", "cannot go with recording or learn_from_others. Drop one"
                )

    params: Params
    tabular_critic = False  # see `QCritic`
    has_target_actor = False
    critic_optimizer: Any = None
    actor_optimizer: Any = None

    def __init__(self, context: Context, params: Params) -> None:
        if type(self).joint is True and params.critic == "local":  # type: ignore[comparison-overlap]
            raise ParamError(
                "critic",
                "cannot go with joint = True, whose critics are central. Set it to central",
            )
        sees_others = params.see_other_actions and context.learn
        if sees_others and not context.others:
            raise ParamError("see_other_actions", "needs another team, and this game has none")
        self._seen_teams = context.others if sees_others else {}
        self.has_loaded = False
        super().__init__(context, params)
        self.watches = self.watches or list(self._seen_teams)

    @abstractmethod
    def target(self, batch: Batch) -> Tensor:
        """Return the critics' target, `[N]` or `[N, A]`. It is called without gradients."""

    @abstractmethod
    def critic_loss(self, batch: Batch, value: Tensor, target: Tensor) -> Tensor:
        """Return a scalar. `value` has the shape of `target`, and then an axis over the critics."""

    @abstractmethod
    def actor_loss(self, batch: Batch) -> Tensor:
        """Return the scalar that the actors minimise."""

    def update(self, batch: Batch) -> Tensor:
        """A step of the critics, and in every `actor_every`-th update one of the actors.

        It returns the TD errors, `[..., critics]`.
        """
        updates_actor = self.updates % self.params.actor_every == 0
        memories = self.actor_features(batch, self.actors)
        value = self.networks["critics"](batch, batch.action, memories)
        with torch.no_grad():
            target = shaped_like(batch.reward, self.target(batch), "target")
        critic_loss = self.critic_loss(batch, value, target)
        if (self.params.recurrent or self._critic_reads_messages) and updates_actor:
            # The critics read the actor's hidden state or messages. Unless the critics' loss
            # trains those too, they may never hold what the values depend on.
            self.actor_optimizer.accumulate(critic_loss)
        self.log("critic_grad_norm", self.critic_optimizer.step(critic_loss))
        self.log("value_loss", critic_loss)
        self.log("q", value)
        if updates_actor:
            actor_loss = self.actor_loss(batch)
            self.log("actor_grad_norm", self.actor_optimizer.step(actor_loss))
            self.log("actor_loss", actor_loss)
        td_error = value.detach() - target[..., None]
        return td_error * (batch.weight > 0)[..., None] if batch.is_joint else td_error

    def critic(self, batch: Batch, action: Any, count: int | None = None) -> Tensor:
        """Q(s, a) by the first `count` critics, or by all: `[N, count]` or `[N, A, count]`.

        `action` is an `Action`, or a list with one for each of the batch's groups.
        """
        with torch.no_grad():
            memories = self.actor_features(batch, self.actors)
        return self.networks["critics"](batch, action, memories, count)

    def target_critic(self, batch: Batch, action: Any) -> Tensor:
        """Q'(s, a): as `critic`, by all the critics' target networks."""
        memories = self.actor_features(batch, self.target_actors)
        return self.target_networks["critics"](batch, action, memories)

    def actor_features(self, batch: Batch, actors: Sequence[Actor]) -> list[Tensor] | None:
        """What the critics read of each group's actor: its hidden state, then what it has heard."""
        if self._critic_reads_messages:
            return [
                heard if memory is None else torch.cat([memory, heard], -1)
                for _, memory, heard in batch.forward(actors)
            ]
        if not self.params.recurrent:
            return None
        return [outputs.memory for outputs in batch.forward(actors)]

    @property
    def joint(self) -> bool:
        return self.params.critic == "central" or self.communicates

    @property
    def _critic_reads_messages(self) -> bool:
        """Whether it reads the messages to an agent, in place of the state."""
        return self.communicates and self.params.critic == "local"

    @property
    def _needs_state(self) -> bool:
        return super()._needs_state and not self._critic_reads_messages

    def setup(self) -> None:
        super().setup()
        other_actions = sum(
            len(group.agents) * (group.actions.width + group.actions.continuous_size)
            for spec in self._seen_teams.values()
            for group in spec.groups
        )
        critics = QCritic(self, self.params.critics, self.tabular_critic, other_actions)
        self.networks["critics"] = critics
        self.critic_optimizer = self.make_optimizer(critics, lr=self.params.critic_lr)
        self.actor_optimizer = self.make_optimizer(self.live_policy)
        if self.has_target_actor:
            self.make_targets("critics", "policy")
            self.target_actors = self.target_networks["policy"].actors
        else:
            self.make_targets("critics")
            self.target_actors = self.actors

    def update_normalizers(self, batch: Batch) -> None:
        super().update_normalizers(batch)
        cast(QCritic, self.networks["critics"]).update_normalizer(batch)

    def act(self, view: View) -> Tree:
        updates = self.collector.updates if self.collector else self.updates
        for actor in cast(list[DifferentiableActor], self.actors):
            actor.warming_up = self.context.learn and not (updates or self.has_loaded)
        return super().act(view)

    def observe(self, outcome: Outcome) -> None:
        if self._seen_teams:
            self.acted = self.acted._replace(others=self._actions_of_others(outcome))
        super().observe(outcome)

    def load_weights(self, weights: Weights) -> None:
        super().load_weights(weights)
        self.has_loaded = True

    def _actions_of_others(self, outcome: Outcome) -> Array:
        """`[E, F]`: one-hot and continuous parts, with zeros for an agent that does not act."""
        parts, copies = [], len(outcome.done)
        for name, spec in self._seen_teams.items():
            view, actions, _ = outcome.others[name]
            for group, group_actions in zip(spec.groups, spec.split(actions), strict=True):
                acts = view.acts[:, group.columns].reshape(-1, 1)
                discrete, continuous = group.actions.encode(group_actions, len(acts))
                encoded = np.hstack([group.actions.one_hot(discrete), continuous], dtype=np.float32)
                parts.append((encoded * acts).reshape(copies, -1))
        return np.concatenate(parts, 1)
