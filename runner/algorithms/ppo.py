"""Proximal policy optimisation (Schulman et al. 2017).

With a critic that sees the agent's own observation it is IPPO; with one that also sees the
state it is MAPPO (Yu et al. 2022).
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from runner.algorithms.learning import LearningParams, LearningTeam
from runner.algorithms.neural import Actor, Chosen, NeuralPolicy
from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.protocols import Decisions, Figures, Mode
from runner.core.ranges import Count, Positive
from runner.core.schedules import Coefficient, Rate
from runner.core.spec import Group
from runner.core.trees import Array, take, tree_map
from runner.data.rollout import Traces, concatenate
from runner.data.senses import Seen
from runner.nets.distribution import Composite, Table, best_only
from runner.nets.network import Network, tensors
from runner.nets.normalizer import Normalizer
from runner.nets.optimizer import Optimizer

BACKLOG = 8  # rollouts that are kept while the flow gives no chance to learn
PIECE = 4096  # rows of a minibatch that go through the networks at once, to stay in the cache
FIGURES = "policy_loss", "value_loss", "policy_entropy", "kl", "clip_share"


@dataclass(frozen=True)
class PPOParams(LearningParams):
    critic: Literal["local", "central"]
    rollout: Count
    epochs: Count
    minibatches: Count
    gae_lambda: Rate
    clip: Coefficient
    entropy: Coefficient
    initial_std: Positive
    normalize_values: bool


class PPO(LearningTeam[PPOParams]):
    def __init__(self, context: Context, params: PPOParams) -> None:
        super().__init__(context, params, central=params.critic == "central")
        self.label = f"PPO, {params.critic} critic"

    def make_actor(self, group: Group) -> Actor:
        return StochasticActor(group, self.params)

    def make_learner(self) -> "PPOLearner":
        state = self.senses.measured_state if self.senses.central else np.zeros(0, bool)
        critics = [Critic(group, state, self.params) for group in self.context.spec.groups]
        self.networks["critics"] = nn.ModuleList(critics).to(self.context.device)
        return PPOLearner(self.live, critics, self.params, self.context.rng)


class StochasticActor(Actor):
    def __init__(self, group: Group, params: PPOParams) -> None:
        super().__init__()
        codec, measured = group.actions, group.observations.measured
        self.width, self.table = codec.width, Table(codec)
        self.network = Network(
            measured, codec.width + codec.levels, len(group.agents), params, 0.01
        )
        shape = self.network.sets, codec.levels
        self.log_std = nn.Parameter(torch.full(shape, math.log(params.initial_std)))

    def forward(self, inputs: Tensor, agent: Tensor, legal: Tensor | None) -> Composite:
        outputs = self.network(inputs, agent)
        log_std = self.log_std if len(self.log_std) == 1 else self.log_std[agent]
        return Composite(
            self.table(outputs[:, : self.width], legal), outputs[:, self.width :], log_std
        )

    def choose(self, seen: Seen, agent: Tensor, rng: np.random.Generator, mode: Mode) -> Chosen:
        policy = self(self.network.prepare(seen.obs, agent), agent, seen.legal)
        picks, levels = policy.greedy() if mode == "greedy" else policy.sample(rng)
        return Chosen(picks, levels, policy.log_prob(picks, levels))

    def probabilities(self, seen: Seen, agent: Tensor, mode: Mode) -> Tensor:
        log_p = self(self.network.prepare(seen.obs, agent), agent, seen.legal).log_p
        return self.table.flatten(best_only(log_p) if mode == "greedy" else log_p.exp())


class Critic(nn.Module):
    """Its network predicts values on the scale of `self.values`."""

    def __init__(self, group: Group, measured_state: Array, params: PPOParams) -> None:
        super().__init__()
        measured = np.concatenate([group.observations.measured, measured_state])
        self.network = Network(measured, 1, len(group.agents), params, 1.0)
        self.values = Normalizer(np.array([params.normalize_values]))

    def features(self, seen: Seen) -> Tensor:
        return seen.obs if seen.state is None else torch.cat([seen.obs, seen.state], 1)

    def forward(self, inputs: Tensor, agent: Tensor) -> Tensor:
        return self.values.undo(self.network(inputs, agent))[:, 0]


class Batch(NamedTuple):
    """One group's decisions, ready for the passes."""

    agent: Tensor
    actor_inputs: Tensor
    critic_inputs: Tensor
    legal: Tensor | None
    chosen: Chosen
    advantage: Tensor
    target: Tensor


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """min(ratio * A, clip(ratio, 1 - e, 1 + e) * A): no gain from moving far in one update."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


class PPOLearner:
    def __init__(
        self,
        policy: NeuralPolicy,
        critics: Sequence[Critic],
        params: PPOParams,
        rng: np.random.Generator,
    ) -> None:
        self.policy, self.critics, self.params, self.rng = policy, critics, params, rng
        # Two, so that the critics' gradient cannot use up the actors' share of the clipped length.
        self.optimizers = [
            Optimizer(part.parameters()) for part in (policy, nn.ModuleList(critics))
        ]
        self.gathered: deque[Sequence[Decisions | None]] = deque(maxlen=BACKLOG * params.rollout)
        self.ticks = 0

    def add(self, decisions: Sequence[Decisions | None], ticks: int) -> None:
        self.gathered.append(decisions)
        self.ticks += ticks

    def learn(self, clock: Clock) -> list[Figures]:
        if self.ticks < self.params.rollout:
            return []
        rollouts = {
            index: concatenate(closed)
            for index, of_group in enumerate(zip(*self.gathered, strict=True))
            if (closed := [decisions for decisions in of_group if decisions is not None])
        }
        self.gathered.clear()
        self.ticks = 0
        if not rollouts:
            return []
        batches = {index: self._batch(index, rollouts[index], clock) for index in rollouts}
        passes = []
        for _ in range(self.params.epochs):
            dealt = {index: self._deal(len(batch.agent)) for index, batch in batches.items()}
            for turn in range(max(map(len, dealt.values()))):
                rows = {index: piles[turn] for index, piles in dealt.items() if turn < len(piles)}
                passes.append(self._step(batches, rows, clock))
        # Only now, so that the passes saw the same inputs as the policy did when it acted.
        for index, rollout in rollouts.items():
            seen, critic = tensors(rollout.seen, self.policy.device), self.critics[index]
            self.policy.actors[index].network.normalizer.update(seen.obs)
            critic.network.normalizer.update(critic.features(seen))
        means = torch.stack(passes).mean(0).tolist()
        return [dict(zip(FIGURES, means, strict=True)) | {"lr": self.params.lr(clock)}]

    @torch.no_grad()
    def _batch(self, index: int, rollout: Decisions, clock: Clock) -> Batch:
        device, critic = self.policy.device, self.critics[index]
        agent = self.policy.agents(index, rollout.lane)
        seen, chosen = tensors((rollout.seen, rollout.chosen), device)
        critic_inputs = critic.network.prepare(critic.features(seen), agent)
        value = critic(critic_inputs, agent).cpu().numpy()

        # Most decisions lead to another one in the rollout, whose value is already known.
        traces = Traces(rollout.lane, rollout.ends)
        next_value, last = value[traces.successor], np.flatnonzero(traces.successor < 0)
        beyond = critic.features(tensors(take(rollout.next, last), device))
        inputs = critic.network.prepare(beyond, agent[last])
        next_value[last] = critic(inputs, agent[last]).cpu().numpy()

        error = rollout.reward + rollout.discount * next_value - value
        advantage = traces.advantages(error, rollout.discount, self.params.gae_lambda(clock))
        target = tensors(advantage + value, device)[:, None]
        critic.values.update(target)
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        actor_inputs = self.policy.actors[index].network.prepare(seen.obs, agent)
        return Batch(
            agent,
            actor_inputs,
            critic_inputs,
            seen.legal,
            chosen,
            tensors(advantage, device),
            critic.values(target),
        )

    def _deal(self, rows: int) -> Sequence[Tensor]:
        order = torch.as_tensor(self.rng.permutation(rows), device=self.policy.device)
        return order.tensor_split(min(rows, self.params.minibatches))

    def _step(self, batches: dict[int, Batch], rows: dict[int, Tensor], clock: Clock) -> Tensor:
        """One step of the actors and one of the critics, on `rows` of each group's batch."""
        figures = []
        for index, own in rows.items():
            for piece in own.split(PIECE if own.is_cpu else len(own)):
                batch = tree_map(partial(torch.index_select, dim=0, index=piece), batches[index])
                loss, noted = self._loss(index, batch, clock)
                (loss * len(piece) / len(own)).backward()
                figures.append(noted * len(piece) / len(own))
        for optimizer in self.optimizers:
            optimizer.step(self.params.lr(clock), self.params.max_grad_norm(clock))
        return torch.stack(figures).sum(0) / len(rows)

    def _loss(self, index: int, batch: Batch, clock: Clock) -> tuple[Tensor, Tensor]:
        """The loss of actor and critic, and the values of `FIGURES`."""
        clip = self.params.clip(clock)
        policy = self.policy.actors[index](batch.actor_inputs, batch.agent, batch.legal)
        log_ratio = policy.log_prob(batch.chosen.picks, batch.chosen.levels) - batch.chosen.log_prob
        ratio = log_ratio.exp()
        policy_loss = -clipped_objective(ratio, batch.advantage, clip).mean()
        entropy = policy.entropy().mean()
        value = self.critics[index].network(batch.critic_inputs, batch.agent)
        value_loss = nn.functional.mse_loss(value, batch.target)
        with torch.no_grad():
            kl = (ratio - 1 - log_ratio).mean()
            clipped = ((ratio - 1).abs() > clip).float().mean()
            figures = torch.stack([policy_loss, value_loss, entropy, kl, clipped])
        return policy_loss - self.params.entropy(clock) * entropy + value_loss, figures
