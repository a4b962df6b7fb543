"""Proximal policy optimisation (Schulman et al. 2017).

With a critic that sees the agent's own observation it is IPPO; with one that also sees the
state it is MAPPO (Yu et al. 2022). With one step on each rollout it is A2C (Huang et al. 2022).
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

from runner.algorithms.actor_critic import ActorCriticParams, Critic, StochasticActor
from runner.algorithms.learning import LearningTeam
from runner.algorithms.neural import Actor, NeuralPolicy
from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.errors import ParamError
from runner.core.limits import check_fits
from runner.core.observations import Encoded, ObservationCodec
from runner.core.protocols import Decisions, Figures
from runner.core.ranges import Count
from runner.core.schedules import Coefficient, Rate
from runner.core.spec import Group
from runner.core.trees import Array, Tree, take, tree_map
from runner.data.chains import cut, longest_first, pack
from runner.data.rollout import Traces, concatenate
from runner.data.senses import Chosen, Seen
from runner.nets.network import share_across, tensors
from runner.nets.optimizer import Optimizer

BACKLOG = 8  # rollouts that are kept while the flow gives no chance to learn
PIECE = 4096  # rows that go through a network at once on a CPU, to stay in the cache
PENALTY_RANGE = 2.0**10  # the KL penalty stays within this factor of 1, so that it can come back
FIGURES = "policy_loss", "value_loss", "policy_entropy", "kl", "clip_share"


@dataclass(frozen=True)
class PPOParams(ActorCriticParams):
    critic: Literal["local", "central"]
    rollout: Count
    epochs: Count
    minibatches: Count
    gae_lambda: Rate
    clip: Coefficient | None
    kl_target: Coefficient | None
    entropy: Coefficient

    def __post_init__(self) -> None:
        if self.kl_target is not None and self.epochs == self.minibatches == 1:
            raise ParamError("kl_target", "has no effect on a single step. Raise epochs")


class PPO(LearningTeam[PPOParams]):
    structure = (*LearningTeam.structure, "distribution")

    def __init__(self, context: Context, params: PPOParams) -> None:
        super().__init__(context, params, params.critic)
        name = "A2C" if params.epochs == params.minibatches == 1 else "PPO"
        self.label = f"{name}, {params.critic} critic"

    def make_actor(self, group: Group, codec: ObservationCodec) -> Actor:
        return StochasticActor(group, codec, self.params)

    def make_learner(self) -> "PPOLearner":
        sizes = zip(self.context.spec.groups, self.decision_bytes(), strict=True)
        tick = self.context.copies * sum(len(group.agents) * size for group, size in sizes)
        # The rollout is held as it came, then joined, then prepared.
        check_fits(2 * self.params.rollout * tick, "rollout", "Lower it, or flow.envs")
        critics = []
        for index, group in enumerate(self.context.spec.groups):
            codecs = [self.senses.codecs[index], *self.senses.state_codecs]
            memory = self.live.actors[index].network.memory_size
            critics.append(Critic(codecs, len(group.agents), memory, self.params))
        share_across([critic.network for critic in critics], self.params)
        self.networks["critics"] = nn.ModuleList(critics).to(self.context.device)
        return PPOLearner(self.live, critics, self.params, self.context.rng)


class Batch(NamedTuple):
    """One group's decisions, ready for the passes."""

    agent: Tensor
    actor_inputs: Encoded
    critic_inputs: Encoded
    legal: Tree
    memory: Tree
    chosen: Chosen
    advantage: Tensor
    target: Tensor


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """min(ratio * A, clip(ratio, 1 - e, 1 + e) * A): no gain from moving far in one update."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def adapted(penalty: float, kl: float, target: float) -> float:
    """The next weight of the KL penalty: doubled or halved if `kl` is off by over 1.5 times."""
    factor = 2 if kl > 1.5 * target else 0.5 if kl < target / 1.5 else 1
    return min(max(factor * penalty, 1 / PENALTY_RANGE), PENALTY_RANGE)


class PPOLearner:
    kept = ("optimizers", "gathered", "ticks", "penalty")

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
        self.penalty = 1.0  # the weight of the KL divergence, if it has a target

    def add(self, decisions: Sequence[Decisions | None], ticks: int) -> None:
        self.gathered.append(decisions)
        self.ticks += ticks

    def learn(self, clock: Clock) -> list[Figures]:
        params = self.params
        if self.ticks < params.rollout:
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
        batches, chains = {}, {}
        for index, rollout in rollouts.items():
            traces = Traces(rollout.lane, rollout.ends)
            batches[index] = self._batch(index, rollout, traces, clock)
            chains[index] = cut(traces.successor, params.sequence if params.recurrent else 1)
        passes = []
        for _ in range(params.epochs):
            dealt = {index: self._deal(own) for index, own in chains.items()}
            for turn in range(max(map(len, dealt.values()))):
                piles = {index: own[turn] for index, own in dealt.items() if turn < len(own)}
                passes.append(self._step(batches, piles, clock))
        # Only now, so that the passes saw the same inputs as the policy did when it acted.
        for index, rollout in rollouts.items():
            seen, critic = tensors(rollout.seen, self.policy.device), self.critics[index]
            self.policy.actors[index].network.normalizer.update(seen.obs.features)
            critic.network.normalizer.update(critic.gather(seen).features)
        means = torch.stack(passes).mean(0).tolist()
        figures = dict(zip(FIGURES, means, strict=True)) | {"lr": params.lr(clock)}
        if params.kl_target is not None:
            figures["kl_penalty"] = self.penalty
            last_epoch = torch.stack(passes[-(len(passes) // params.epochs) :])
            reached = float(last_epoch[:, FIGURES.index("kl")].mean())
            self.penalty = adapted(self.penalty, reached, params.kl_target(clock))
        return [figures]

    @torch.no_grad()
    def _batch(self, index: int, rollout: Decisions, traces: Traces, clock: Clock) -> Batch:
        device, critic = self.policy.device, self.critics[index]
        agent = self.policy.agents(index, rollout.lane)
        seen, chosen = tensors((rollout.seen, rollout.chosen), device)
        critic_inputs, value = self._value(critic, seen, agent)

        # Most decisions lead to another one in the rollout, whose value is already known.
        next_value, last = value[traces.successor], np.flatnonzero(traces.successor < 0)
        beyond = tensors(take(rollout.next, last), device)
        _, next_value[last] = self._value(critic, beyond, agent[last])

        error = rollout.reward + rollout.discount * next_value - value
        advantage = traces.advantages(error, rollout.discount, self.params.gae_lambda(clock))
        target = tensors(advantage + value, device)[:, None]
        critic.values.update(target)
        advantage = tensors((advantage - advantage.mean()) / (advantage.std() + 1e-8), device)
        inputs = self.policy.actors[index].network.prepare(seen.obs, agent), critic_inputs
        target = critic.values(target)
        return Batch(agent, *inputs, seen.legal, seen.memory, chosen, advantage, target)

    def _value(self, critic: Critic, seen: Seen, agent: Tensor) -> tuple[Encoded, Array]:
        """The critic's inputs, and its values."""
        inputs, size = critic.network.prepare(critic.gather(seen), agent), _piece(critic, agent)
        pieces = [slice(start, start + size) for start in range(0, len(agent), size)]
        values = [critic(*take((inputs, agent), piece)) for piece in pieces]
        return inputs, torch.cat(values).cpu().numpy()

    def _deal(self, chains: Array) -> list[Array]:
        shuffled = chains[:, self.rng.permutation(chains.shape[1])]
        return np.array_split(shuffled, min(chains.shape[1], self.params.minibatches), axis=1)

    def _step(self, batches: dict[int, Batch], piles: dict[int, Array], clock: Clock) -> Tensor:
        """One step of the actors and one of the critics, on each group's pile of chains."""
        figures = []
        for index, pile in piles.items():
            whole, total = batches[index], int((pile >= 0).sum())
            pieces = math.ceil(total / _piece(self.critics[index], whole.agent))
            for piece in np.array_split(pile, min(pieces, pile.shape[1]), axis=1):
                rows, sizes = pack(longest_first(piece))
                select = partial(torch.index_select, dim=0, index=tensors(rows, self.policy.device))
                loss, noted = self._loss(index, tree_map(select, whole), sizes, clock)
                (loss * (len(rows) / total)).backward()
                figures.append(noted * (len(rows) / total))
        for optimizer in self.optimizers:
            optimizer.step(self.params.lr(clock), self.params.max_grad_norm(clock))
        return torch.stack(figures).sum(0) / len(piles)

    def _loss(
        self, index: int, batch: Batch, sizes: list[int], clock: Clock
    ) -> tuple[Tensor, Tensor]:
        """The loss of actor and critic, and the values of `FIGURES`."""
        actor, chosen, params = self.policy.actors[index], batch.chosen, self.params
        clip = math.inf if params.clip is None else params.clip(clock)
        outputs, _ = actor.network(batch.actor_inputs, batch.agent, batch.memory, sizes)
        policy = actor(outputs, batch.legal, batch.agent)
        log_ratio = policy.log_prob(chosen.picks, chosen.levels) - chosen.log_prob
        ratio = log_ratio.exp()
        policy_loss = -clipped_objective(ratio, batch.advantage, clip).mean()
        entropy = policy.entropy().mean()
        value, _ = self.critics[index].network(batch.critic_inputs, batch.agent)
        value_loss = nn.functional.mse_loss(value, batch.target)
        kl = (ratio - 1 - log_ratio).mean()
        with torch.no_grad():
            clipped = ((ratio - 1).abs() > clip).float().mean()
            figures = torch.stack([policy_loss, value_loss, entropy, kl, clipped])
        loss = policy_loss - params.entropy(clock) * entropy + value_loss
        return loss if params.kl_target is None else loss + self.penalty * kl, figures


def _piece(critic: Critic, agent: Tensor) -> int:
    """How many rows to take at once. The critic sees all images that the actor does."""
    return PIECE * (1 if agent.is_cpu else 64) // (32 if critic.network.images else 1)
