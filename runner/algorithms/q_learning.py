"""Deep Q-learning from replay (Mnih et al. 2015), with double targets (van Hasselt et al. 2016).

An action of several discrete elements has a head for each, and its value is the mean of theirs.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np
import torch
from torch import Tensor, nn

from runner.algorithms.learning import LearningParams, LearningTeam
from runner.algorithms.neural import Actor, Chosen, NeuralPolicy
from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.errors import InputError
from runner.core.limits import check_fits
from runner.core.observations import ObservationCodec
from runner.core.protocols import Decisions, Figures, Mode
from runner.core.ranges import Count, Positive, Whole
from runner.core.schedules import Rate
from runner.core.spaces import describe, summarize
from runner.core.spec import Group
from runner.core.trees import Array, Tree, take
from runner.core.view import View
from runner.data.chains import follow, longest_first, look_ahead, pack
from runner.data.replay import Replay
from runner.nets.distribution import NEVER, Table, best_only, pick
from runner.nets.network import Network, tensors
from runner.nets.optimizer import Optimizer

LATEST = Clock(2**62, 2**62, 2**62, budget=1.0)


@dataclass(frozen=True)
class QParams(LearningParams):
    epsilon: Rate
    double: bool
    duelling: bool
    n_step: Count
    replay: Count | Literal["auto"]
    warmup: Whole
    batch: Count
    updates_per_step: Positive
    target_every: Count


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

    def make_actor(self, group: Group, codec: ObservationCodec) -> Actor:
        return GreedyActor(group, codec, self.params)

    def make_learner(self) -> "QLearner":
        if self.params.replay != "auto":
            check_fits(self.params.replay * sum(self.decision_bytes()), "replay")
        return QLearner(self.live, self.params, self.context.rng)

    def act(self, view: View) -> Tree:
        for actor in cast(list[GreedyActor], self.live.actors):
            actor.epsilon = self.params.epsilon(self.context.clock)
        return super().act(view)


class GreedyActor(Actor):
    """Takes the best action, and only while it explores a random one with chance `epsilon`."""

    def __init__(self, group: Group, codec: ObservationCodec, params: QParams) -> None:
        super().__init__()
        self.table, self.duelling = Table(group.actions), params.duelling
        self.epsilon = params.epsilon(LATEST)  # a stored policy keeps it; a team sets its own
        outputs = group.actions.width + params.duelling
        self.network = Network([codec], outputs, len(group.agents), params, 0.1)

    def forward(self, outputs: Tensor, legal: Tree) -> Tensor:
        """Values `[N, D, M]`, with `NEVER` for what is illegal."""
        if self.duelling:  # the state's value, plus each choice's advantage (Wang et al. 2016)
            outputs = outputs[:, :1] + outputs[:, 1:] - outputs[:, 1:].mean(1, keepdim=True)
        return self.table(outputs, legal)

    def choose(
        self, outputs: Tensor, legal: Tree, agent: Tensor, rng: np.random.Generator, mode: Mode
    ) -> Chosen:
        scores = self(outputs, legal)
        wander = scores.new_zeros((*scores.shape[:2], 1), dtype=torch.bool)
        if mode == "explore":
            noise = scores.new_tensor(rng.random(scores.shape))
            wander = wander.new_tensor(rng.random(wander.shape) < self.epsilon)
            scores = torch.where(wander & (scores > NEVER), noise, scores)
        no_levels = scores.new_zeros(len(scores), 0)
        return Chosen(scores.argmax(2), no_levels, strayed=wander.any((1, 2)))

    def probabilities(self, outputs: Tensor, legal: Tree, agent: Tensor, mode: Mode) -> Tensor:
        values = self(outputs, legal)
        allowed, epsilon = values > NEVER, self.epsilon if mode == "explore" else 0.0
        uniform = allowed / allowed.sum(2, keepdim=True)
        return self.table.flatten((1 - epsilon) * best_only(values) + epsilon * uniform)


def q_target(reward: Tensor, discount: Tensor, chooser: Tensor, judge: Tensor) -> Tensor:
    """reward + discount * judge[argmax(chooser)], from the next values `[N, D, M]`.

    Plain Q-learning has the target network in both roles; double Q-learning lets the online
    network choose.
    """
    return reward + discount * pick(judge, chooser.argmax(2)).mean(1)


class QLearner:
    kept = ("optimizer", "replays", "targets", "updates", "first_step")

    def __init__(self, policy: NeuralPolicy, params: QParams, rng: np.random.Generator) -> None:
        self.policy, self.params, self.rng = policy, params, rng
        self.optimizer = Optimizer(policy.parameters())
        self.replays = [Replay(params.replay) for _ in policy.actors]
        self.targets = deepcopy(policy.groups)
        self.updates = 0
        self.first_step = 0  # when the first update was made

    def add(self, decisions: Sequence[Decisions | None], ticks: int) -> None:
        for replay, closed in zip(self.replays, decisions, strict=True):
            if closed is not None:
                replay.add(closed)

    def learn(self, clock: Clock) -> list[Figures]:
        least = max(self.params.warmup, 1)
        ready = [index for index, replay in enumerate(self.replays) if replay.added >= least]
        if not self.updates:  # the steps so far have filled the replay, but earn no updates
            self.first_step = clock.steps
        earned = 1 + int((clock.steps - self.first_step) * self.params.updates_per_step)
        due = range(earned - self.updates if ready else 0)
        return [self._update(ready, replace(clock, updates=clock.updates + done)) for done in due]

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
                actor.network.normalizer.update(
                    tensors(fresh.seen.obs.features, self.policy.device)
                )
        self.targets.load_state_dict(self.policy.groups.state_dict())

    def _loss(self, index: int) -> tuple[Tensor, float]:
        sampled, sizes, last = self._sample(self.replays[index])
        agent, batch = self.policy.agents(index, sampled.lane), tensors(sampled, self.policy.device)
        online, target = self.policy.actors[index], cast(Actor, self.targets[index])
        outputs, memory = online.outputs(batch.seen, agent, sizes)

        def ahead(actor: Actor, memory: Tree) -> Tensor:
            after = batch.next._replace(memory=take(memory, last))
            return actor(actor.outputs(after, agent)[0], after.legal)

        with torch.no_grad():
            recurrent = self.params.recurrent
            judge = ahead(
                target, target.outputs(batch.seen, agent, sizes)[1] if recurrent else None
            )
            chooser = ahead(online, memory) if self.params.double else judge
            wanted = q_target(batch.reward, batch.discount, chooser, judge)
        value = pick(online(outputs, batch.seen.legal), batch.chosen.picks).mean(1)
        return nn.functional.mse_loss(value, wanted), value.mean().item()

    def _sample(self, replay: Replay) -> tuple[Decisions, list[int], Array]:
        """N-step decisions, packed by time, and where among them each one's last step is.

        A recurrent network learns from whole chains, starting from the memory that was stored
        (Kapturowski et al. 2019). Any other learns from the first decision of each.
        """
        params, stored = self.params, replay.rows
        assert stored is not None
        length = params.sequence if params.recurrent else params.n_step
        chains = follow(replay.draw(params.batch, self.rng), replay.successor, length)
        if params.recurrent:
            enough = 1 + np.searchsorted((chains >= 0).sum(0).cumsum(), params.batch)
            chains = longest_first(chains[:, :enough])
        # What follows a random action says nothing of the greedy policy (Watkins 1989).
        joins = (chains >= 0) & ~stored.chosen.strayed[chains]
        returns = look_ahead(stored.reward[chains], stored.discount[chains], joins, params.n_step)
        learned = chains if params.recurrent else chains[:1]
        (rows, sizes), cells = pack(learned), np.nonzero(learned >= 0)
        reward, discount, time = take(returns, cells)
        last = time, cells[1]
        sampled = take(stored._replace(next=None), rows)._replace(
            reward=reward, discount=discount, next=take(stored.next, chains[last])
        )
        return sampled, sizes, ((chains >= 0).cumsum() - 1).reshape(chains.shape)[last]
