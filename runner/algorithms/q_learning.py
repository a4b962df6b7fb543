"""Deep Q-learning from replay (Mnih et al. 2015), with double targets (van Hasselt et al. 2016).

With a mixer, the team learns one value of its joint action, from its agents' mean reward.
An action of several discrete elements has a head for each, and its value is the mean of theirs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from runner.algorithms.batches import Batch, Thought
from runner.algorithms.neural import Actor
from runner.algorithms.off_policy import OffPolicyLearner, OffPolicyParams, OffPolicyTeam
from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.errors import InputError
from runner.core.observations import ObservationCodec
from runner.core.protocols import Figures, Mode
from runner.core.ranges import Count
from runner.core.schedules import Coefficient, Rate
from runner.core.spaces import describe, summarize
from runner.core.spec import Group
from runner.core.trees import Array, Tree
from runner.data.books import Scene
from runner.data.senses import Chosen, Seen
from runner.nets.categorical import laid_out, places
from runner.nets.distribution import NEVER, Table, best_only, pick, wander
from runner.nets.mixers import Monotonic, Sum
from runner.nets.network import Network
from runner.nets.optimizer import Gradients, Optimizer, gradients, total
from runner.nets.written_out import error_slope, quietly

COLDEST = 1e-6  # temperature
Slope: TypeAlias = tuple[Gradients, float, float, Tensor]  # then the loss, mean Q and errors


@dataclass(frozen=True)
class QParams(OffPolicyParams):
    mixer: Literal["none", "vdn", "qmix"] | None
    mixer_width: Count
    mixer_hidden: tuple[Count, ...]
    double: bool
    duelling: bool
    exploration: Literal["epsilon", "boltzmann"]
    epsilon: Rate
    temperature: Coefficient


class QLearning(OffPolicyTeam[QParams]):
    structure = (*OffPolicyTeam.structure, "duelling")

    def __init__(self, context: Context, params: QParams) -> None:
        for group in context.spec.groups:
            if group.actions.levels:
                raise InputError(
                    f"Q-learning needs discrete actions, but team {context.name} has "
                    f"{summarize(describe(group.action_space))}. Use team@{context.name}=sac or "
                    "mappo, or give the game discrete actions."
                )
        mixed = params.mixer in ("vdn", "qmix")
        super().__init__(context, params, "joint" if mixed else "local")
        self.label = f"Q-learning, {params.mixer} mixer" if mixed else "Q-learning"

    def make_actor(self, group: Group, codec: ObservationCodec) -> Actor:
        return GreedyActor(group, codec, self.params)

    def make_learner(self) -> "QLearner":
        params = self.params
        mixer: nn.Module = Sum()
        if params.mixer == "qmix":
            sizes = len(self.context.spec.agents), params.mixer_width, params.mixer_hidden
            mixer = Monotonic(self.senses.state_codecs, *sizes, params)
        self.networks["mixer"] = mixer.to(self.context.device)
        return QLearner(self)


class GreedyActor(Actor):
    """Takes the best action, except while it explores.

    Then it takes a random one with the chance `epsilon`, or draws from softmax(Q / temperature).
    """

    def __init__(self, group: Group, codec: ObservationCodec, params: QParams) -> None:
        super().__init__()
        self.table, self.params = Table(group.actions), params
        outputs = group.actions.width + params.duelling
        self.network = Network([codec], outputs, len(group.agents), params, 0.1)

    def follow(self, clock: Clock) -> None:
        self.epsilon = self.params.epsilon(clock)
        self.temperature = max(self.params.temperature(clock), COLDEST)

    def forward(self, outputs: Tensor, legal: Tree) -> Tensor:
        """Values `[N, D, M]`, with `NEVER` for what is illegal."""
        if self.params.duelling:  # the state's value, plus each advantage (Wang et al. 2016)
            value, advantages = outputs.split([1, outputs.shape[1] - 1], 1)
            outputs = advantages + (value - advantages.mean(1, keepdim=True))
        return self.table(outputs, legal)

    def columns(self, outputs: Array, legal: Array | None) -> Array:
        """`forward` in numpy: values `[D, M, N]`, from outputs with their features first."""
        if self.params.duelling:
            outputs = outputs[1:] + (outputs[0] - np.add.reduce(outputs[1:]) / (len(outputs) - 1))
        return laid_out(outputs, legal, self.table.shape[0])

    def act(
        self, seen: Seen, agent: Array, rng: np.random.Generator, mode: Mode, device: str
    ) -> tuple[Chosen, Tree]:
        if not self.quick or self.params.exploration != "epsilon":
            return super().act(seen, agent, rng, mode, device)
        values = self.columns(self.network.scores(seen.obs.features, agent), seen.legal)
        strays = np.zeros((len(values), 1, len(agent)), bool)
        if mode == "explore":
            strays = rng.random(strays.shape) < self.epsilon
            values = np.where(strays & (values > NEVER), rng.random(values.shape), values)
        levels = np.empty((len(agent), 0), np.float32)
        return Chosen(values.argmax(1).T, levels, strayed=strays.any((0, 1))), None

    def choose(
        self, outputs: Tensor, legal: Tree, agent: Tensor, rng: np.random.Generator, mode: Mode
    ) -> Chosen:
        values = self(outputs, legal)
        picks, strayed = values.argmax(2), values.new_zeros(len(values), dtype=torch.bool)
        if mode == "explore" and self.params.exploration == "epsilon":
            picks, strayed = wander(values, self.epsilon, rng)
        elif mode == "explore":
            noise = values.new_tensor(rng.gumbel(size=values.shape))
            best, picks = picks, (values + self.temperature * noise).argmax(2)
            strayed = (picks != best).any(1)
        return Chosen(picks, values.new_zeros(len(values), 0), strayed=strayed)

    def probabilities(self, outputs: Tensor, legal: Tree, agent: Tensor, mode: Mode) -> Tensor:
        values = self(outputs, legal)
        chances = best_only(values)
        if mode == "explore" and self.params.exploration == "epsilon":
            allowed = values > NEVER
            chances = chances.lerp(allowed / allowed.sum(2, keepdim=True), self.epsilon)
        elif mode == "explore":
            chances = (values / self.temperature).softmax(2)
        return self.table.flatten(chances)


def best_value(chooser: Tensor, judge: Tensor) -> Tensor:
    """judge[argmax(chooser)], `[N, 1]`, from values `[N, D, M]`.

    Plain Q-learning has the target network in both roles; double Q-learning lets the online
    network choose.
    """
    return _mean(judge.amax(2) if chooser is judge else pick(judge, chooser.argmax(2)))


def _mean(rows: Tensor) -> Tensor:
    return rows if rows.shape[1] == 1 else rows.mean(1, keepdim=True)


class QLearner(OffPolicyLearner):
    kept = (*OffPolicyLearner.kept, "optimizer")

    def __init__(self, team: QLearning) -> None:
        super().__init__(team, ["policy", "mixer"])
        self.mixer = team.networks["mixer"]
        self.optimizer = Optimizer(team.networks.parameters())
        # Numpy has one thread here, so with more, torch is faster for large networks.
        alone = not self.joint and torch.get_num_threads() == 1
        self.quick = alone and all(actor.quick for actor in self.policy.actors)

    def measure(self, groups: Mapping[int, Any], scene: Scene) -> None:
        super().measure(groups, scene)
        if isinstance(self.mixer, Monotonic) and scene.state is not None:
            self.mixer.network.normalizer.update(scene.state.features)

    def step(self, batches: Sequence[Batch], clock: Clock) -> tuple[Figures, list[Tensor]]:
        slope = self._written_slope if self.quick else self._slope
        found, losses, values, errors = zip(*map(slope, batches), strict=True)
        self.optimizer.step(total(found), self.params.lr(clock), self.params.max_grad_norm(clock))
        return {"value_loss": fmean(losses), "q": fmean(values)}, list(errors)

    def _slope(self, batch: Batch) -> Slope:
        value, error = self._errors(batch)
        loss = batch.loss(error)
        found = gradients(loss, self.optimizer.parameters)
        return found, loss.item(), value.detach().mean().item(), error

    @quietly
    def _written_slope(self, batch: Batch) -> Slope:
        """The same as `_slope`, in numpy."""
        (group,), (agent,), (chosen,) = batch.groups, batch.agents, batch.chosen.groups
        (now,), (after,) = batch.now.groups, batch.next.groups
        online: Any = self.policy.actors[group]
        layers, legal = (
            online.network.written_out,
            None if after.legal is None else after.legal.numpy(),
        )
        x, ahead = (
            online.network.columns(s.obs.features.numpy(), agent.numpy()) for s in (now, after)
        )

        lagging = self.targets["policy"].actors[group].network.written_out
        judge = chooser = online.columns(lagging.forward(ahead)[-1], legal)
        if self.params.double:
            chooser = online.columns(layers.forward(ahead)[-1], legal)
        best = np.add.reduce(judge.take(places(chooser.argmax(1), judge.shape))) / len(judge)
        wanted = batch.reward.numpy()[:, 0] + batch.discount.numpy()[:, 0] * best

        passed, taken = layers.forward(x), places(chosen.picks.numpy().T, judge.shape)
        value = np.add.reduce(online.columns(passed[-1], None).take(taken)) / len(judge)
        error = value - wanted
        weighted = (error if batch.weight is None else error * batch.weight.numpy()[:, 0]) / len(
            error
        )
        found = layers.back(
            passed, error_slope(2 * weighted, taken, judge.shape, self.params.duelling)
        )
        return (
            found,
            float(weighted.dot(error)),
            float(value.sum()) / len(value),
            torch.from_numpy(error),
        )

    def _errors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Q(s, a), and how far it is from r + discount * Q'(s', best a'). Both are `[N, 1]`."""
        online, target = self.policy.actors, self.targets["policy"].actors
        thoughts = batch.think(online)
        with torch.no_grad():
            judge = self._tables(batch, batch.next, batch.think(target, ahead=True))
            chooser = judge
            if self.params.double:
                chooser = self._tables(batch, batch.next, batch.think(online, ahead=True))
            best = list(map(best_value, chooser, judge))
            ahead = self._mix(self.targets["mixer"], best, batch.next)
            wanted = _mean(batch.reward).addcmul(batch.discount, ahead)
        tables = zip(self._tables(batch, batch.now, thoughts), batch.chosen.groups, strict=True)
        taken = [_mean(pick(table, chosen.picks)) for table, chosen in tables]
        value = self._mix(self.mixer, taken, batch.now)
        return value, value - wanted

    def _tables(self, batch: Batch, scene: Scene, thoughts: Sequence[Thought]) -> list[Tensor]:
        parts = zip(batch.groups, thoughts, scene.groups, strict=True)
        return [self.policy.actors[i](thought.outputs, seen.legal) for i, thought, seen in parts]

    def _mix(self, mixer: nn.Module, values: Sequence[Tensor], scene: Scene) -> Tensor:
        """An agent that does not act, being dead or off turn, adds nothing."""
        if not self.joint:
            return values[0]
        pairs = zip(values, scene.groups, strict=True)
        acting = [value * seen.acts.unsqueeze(1) for value, seen in pairs]
        return mixer(torch.cat([own.view(len(scene.ended), -1) for own in acting], 1), scene.state)
