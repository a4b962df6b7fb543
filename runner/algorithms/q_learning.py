"""Deep Q-learning from replay (Mnih et al. 2015), with double targets (van Hasselt et al. 2016).

An action of several discrete elements has a head for each, and its value is the mean of theirs.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from runner.algorithms.learning import LearningParams, LearningTeam
from runner.algorithms.neural import Actor, Chosen, NeuralPolicy
from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.errors import InputError, ParamError
from runner.core.protocols import Decisions, Figures, Mode
from runner.core.ranges import Count, Positive, Whole
from runner.core.schedules import Rate
from runner.core.spaces import describe, summarize
from runner.core.spec import Group
from runner.core.trees import Tree, take
from runner.core.view import View
from runner.data.chains import follow, look_ahead
from runner.data.replay import Replay
from runner.data.senses import Seen
from runner.nets.distribution import NEVER, Table, best_only, pick
from runner.nets.network import Network, tensors
from runner.nets.optimizer import Optimizer


@dataclass(frozen=True)
class QParams(LearningParams):
    epsilon: Rate
    double: bool
    duelling: bool
    n_step: Count
    replay: Count
    warmup: Whole
    batch: Count
    updates_per_step: Positive
    target_every: Count

    def __post_init__(self) -> None:
        if self.warmup > self.replay:
            raise ParamError("replay", f"should be at least the warmup of {self.warmup} decisions")


class QLearning(LearningTeam[QParams]):
    label = "Q-learning"
    structure = (*LearningTeam.structure, "duelling")

    def __init__(self, context: Context, params: QParams) -> None:
        for group in context.spec.groups:
            if group.actions.levels:
                raise InputError(
                    f"Q-learning needs discrete actions, but team {context.name} has "
                    f"{summarize(describe(group.action_space))}. Use team@{context.name}=ippo or "
                    "mappo, or give the game discrete actions."
                )
        super().__init__(context, params)

    def make_actor(self, group: Group) -> Actor:
        return GreedyActor(group, self.params)

    def make_learner(self) -> "QLearner":
        return QLearner(self.live, self.params, self.context.copies, self.context.rng)

    def act(self, view: View) -> Tree:
        for actor in cast(list[GreedyActor], self.live.actors):
            actor.epsilon = self.params.epsilon(self.context.clock)
        return super().act(view)


class GreedyActor(Actor):
    """Takes the best action, and only while it explores a random one with chance `epsilon`."""

    def __init__(self, group: Group, params: QParams) -> None:
        super().__init__()
        codec, measured = group.actions, group.observations.measured
        self.table, self.epsilon = Table(codec), params.epsilon(Clock())
        self.duelling = params.duelling
        self.network = Network(
            measured, codec.width + params.duelling, len(group.agents), params, 0.1
        )

    def forward(self, seen: Seen, agent: Tensor) -> Tensor:
        """Values `[N, D, M]`, with `NEVER` for what is illegal."""
        values = self.network(self.network.prepare(seen.obs, agent), agent)
        if self.duelling:  # the state's value, plus each choice's advantage (Wang et al. 2016)
            values = values[:, :1] + values[:, 1:] - values[:, 1:].mean(1, keepdim=True)
        return self.table(values, seen.legal)

    def choose(self, seen: Seen, agent: Tensor, rng: np.random.Generator, mode: Mode) -> Chosen:
        scores = self(seen, agent)
        wander = scores.new_zeros((*scores.shape[:2], 1), dtype=torch.bool)
        if mode == "explore":
            noise = scores.new_tensor(rng.random(scores.shape))
            wander = wander.new_tensor(rng.random(wander.shape) < self.epsilon)
            scores = torch.where(wander & (scores > NEVER), noise, scores)
        return Chosen(
            scores.argmax(2), scores.new_zeros(len(scores), 0), strayed=wander.any((1, 2))
        )

    def probabilities(self, seen: Seen, agent: Tensor, mode: Mode) -> Tensor:
        values = self(seen, agent)
        legal, epsilon = values > NEVER, self.epsilon if mode == "explore" else 0.0
        uniform = legal / legal.sum(2, keepdim=True)
        return self.table.flatten((1 - epsilon) * best_only(values) + epsilon * uniform)


def q_target(reward: Tensor, discount: Tensor, chooser: Tensor, judge: Tensor) -> Tensor:
    """reward + discount * judge[argmax(chooser)], from the next values `[N, D, M]`.

    Plain Q-learning has the target network in both roles; double Q-learning lets the online
    network choose.
    """
    return reward + discount * pick(judge, chooser.argmax(2)).mean(1)


class QLearner:
    def __init__(
        self, policy: NeuralPolicy, params: QParams, copies: int, rng: np.random.Generator
    ) -> None:
        self.policy, self.params, self.copies, self.rng = policy, params, copies, rng
        self.optimizer = Optimizer(policy.parameters())
        self.replays = [Replay(params.replay) for _ in policy.actors]
        self.targets = deepcopy(policy.groups)
        self.updates = 0
        self.owed = 0.0  # updates that the steps so far have earned

    def add(self, decisions: Sequence[Decisions | None], ticks: int) -> None:
        for replay, closed in zip(self.replays, decisions, strict=True):
            if closed is not None:
                replay.add(closed)
        earned = ticks * self.copies * self.params.updates_per_step
        # Steps from before the first update fill the replay, but earn no burst of updates.
        self.owed = self.owed + earned if self.updates else max(earned, 1)

    def learn(self, clock: Clock) -> list[Figures]:
        least = max(self.params.warmup, 1)
        ready = [index for index, replay in enumerate(self.replays) if len(replay) >= least]
        figures: list[Figures] = []
        while ready and self.owed >= 1:
            self.owed -= 1
            figures.append(
                self._update(ready, replace(clock, updates=clock.updates + len(figures)))
            )
        return figures

    def _update(self, ready: list[int], clock: Clock) -> Figures:
        if self.updates % self.params.target_every == 0:
            self._refresh()
        self.updates += 1
        losses, values = zip(*(self._loss(index) for index in ready), strict=True)
        loss, lr = torch.stack(losses).sum(), self.params.lr(clock)
        loss.backward()
        self.optimizer.step(lr, self.params.max_grad_norm(clock))
        return {"value_loss": loss.item() / len(ready), "q": sum(values) / len(ready), "lr": lr}

    def _refresh(self) -> None:
        """Bring the input statistics up to date, then the target networks."""
        for actor, replay in zip(self.policy.actors, self.replays, strict=True):
            if (fresh := replay.unread()) is not None:
                actor.network.normalizer.update(tensors(fresh.seen.obs, self.policy.device))
        self.targets.load_state_dict(self.policy.groups.state_dict())

    def _loss(self, index: int) -> tuple[Tensor, float]:
        actor, sampled = self.policy.actors[index], self._sample(self.replays[index])
        agent, batch = self.policy.agents(index, sampled.lane), tensors(sampled, self.policy.device)
        with torch.no_grad():
            judge = self.targets[index](batch.next, agent)
            chooser = actor(batch.next, agent) if self.params.double else judge
            target = q_target(batch.reward, batch.discount, chooser, judge)
        value = pick(actor(batch.seen, agent), batch.chosen.picks).mean(1)
        return nn.functional.mse_loss(value, target), value.mean().item()

    def _sample(self, replay: Replay) -> Decisions:
        rows, n = replay.rows, self.params.n_step
        assert rows is not None
        chains = follow(replay.draw(self.params.batch, self.rng), replay.successor, n)
        # What follows a random action says nothing of the greedy policy (Watkins 1989).
        joins = (chains >= 0) & ~rows.chosen.strayed[chains]
        reward, discount, last = look_ahead(rows.reward[chains], rows.discount[chains], joins, n)
        after = take(rows.next, chains[last[0], np.arange(self.params.batch)])
        return take(rows._replace(next=None), chains[0])._replace(
            reward=reward[0], discount=discount[0], next=after
        )
