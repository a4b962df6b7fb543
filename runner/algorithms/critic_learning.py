"""The learner of DDPG, TD3, SAC and their multi-agent forms, which differ only in their actors.

    critics:  Q(s, a) -> r + discount * (min Q'(s', a') + bonus(a')),   a' from the actor at s'
    actor:    maximise Q(s, a) + bonus(a),                              a from the actor at s

A central critic (Lowe et al. 2017) also reads the state and the teammates' actions. Each agent
has its own reward and its own value, and improves its action against what the others now do.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from runner.algorithms.action_critic import Deed
from runner.algorithms.batches import Batch, Thought
from runner.algorithms.off_policy import OffPolicyLearner, OffPolicyTeam
from runner.algorithms.proposer import Proposal
from runner.core.clock import Clock
from runner.core.observations import Encoded
from runner.core.protocols import Figures
from runner.core.trees import Tree, tree_map
from runner.data.books import Scene
from runner.nets.optimizer import Optimizer


class CriticLearner(OffPolicyLearner):
    kept = (*OffPolicyLearner.kept, "optimizers")

    def __init__(self, team: OffPolicyTeam[Any]) -> None:
        self.actors: Any = team.live.actors
        self.critics: Any = team.networks["critics"]
        self.lagging = bool(self.actors[0].targeted)
        super().__init__(team, ["critics", "policy"] if self.lagging else ["critics"])
        self.optimizers = [Optimizer(part.parameters()) for part in (self.critics, self.policy)]

    def measure(self, groups: Mapping[int, Any], scene: Scene) -> None:
        super().measure(groups, scene)
        for index, seen in groups.items():
            critic = self.critics[index]
            critic.networks[0].normalizer.update(critic.gather(seen, scene.state).features)

    def step(self, batches: Sequence[Batch], clock: Clock) -> tuple[Figures, list[Tensor]]:
        settings = self.params.lr(clock), self.params.max_grad_norm(clock)
        improving = self.updates % self.params.actor_every == 0
        errors, losses, later, figures = [], [], [], []
        for batch in batches:
            with torch.set_grad_enabled(improving):
                thoughts = batch.think(self.actors) if improving or self.params.recurrent else None
            inputs = self._inputs(batch, batch.now, thoughts)
            pairs = zip(batch.groups, batch.chosen.groups, strict=True)
            deeds = [Deed(self.actors[i].one_hot(own.picks), own.levels) for i, own in pairs]
            value = self._values(self.critics, batch, batch.now, inputs, deeds, batch.chosen.others)
            error = _going(value - self._wanted(batch)[..., None], batch.now)
            errors.append(error)
            losses.append((batch.weight[..., None] * error.square()).mean())
            figures.append({"value_loss": losses[-1], "q": value.mean()})
            later.append((batch, thoughts, tree_map(Tensor.detach, inputs)))
        torch.stack(losses).sum().backward(retain_graph=self.params.recurrent)
        self.optimizers[0].step(*settings)
        if improving:
            for own, given in zip(figures, later, strict=True):
                own |= self._actor_figures(*given)
            loss = torch.stack([own.pop("loss") for own in figures]).sum()
            loss.backward(inputs=self.optimizers[1].parameters)
            self.optimizers[1].step(*settings)
        names = dict.fromkeys(name for own in figures for name in own)
        return {n: fmean(own[n].item() for own in figures if n in own) for n in names}, errors

    @torch.no_grad()
    def _wanted(self, batch: Batch) -> Tensor:
        """The critics' targets `[N, W]`."""
        policy = self.targets.policy if self.lagging else self.policy
        ahead = batch.think(policy.actors, ahead=True)
        proposals = self._propose(batch, batch.next, ahead, target=True)
        inputs, deeds = self._inputs(batch, batch.next, ahead), [own.deed for own in proposals]
        critics = self.targets["critics"]
        value = self._values(critics, batch, batch.next, inputs, deeds, batch.next_others).amin(2)
        value += _joined(batch, batch.next, [own.bonus for own in proposals])
        return batch.reward + batch.discount * _going(value, batch.next)

    def _actor_figures(self, batch: Batch, thoughts: Any, inputs: Any) -> dict[str, Tensor]:
        """Means over the agents that act. `loss` is what the actors minimise."""
        scene, proposals = batch.now, self._propose(batch, batch.now, thoughts, target=False)
        deeds, count = [own.deed for own in proposals], 1 if self.lagging else None
        value = self._values(self.critics, batch, scene, inputs, deeds, batch.chosen.others, count)
        acts = _joined(batch, scene, [1.0] * len(deeds))
        bonus = _joined(batch, scene, [own.bonus for own in proposals])
        rows = {"policy_loss": -(acts * value.amin(2) + bonus)}
        rows["loss"] = rows["policy_loss"] + _joined(batch, scene, [own.loss for own in proposals])
        for name in dict.fromkeys(name for own in proposals for name in own.figures):
            rows[name] = _joined(batch, scene, [own.figures.get(name, 0.0) for own in proposals])
        return {name: values.sum() / acts.sum() for name, values in rows.items()}

    def _propose(
        self, batch: Batch, scene: Scene, thoughts: Sequence[Thought], target: bool
    ) -> list[Proposal]:
        return [
            self.actors[index].propose(thought.outputs, seen.legal, self.rng, target)
            for index, thought, seen in zip(batch.groups, thoughts, scene.groups, strict=True)
        ]

    def _inputs(
        self, batch: Batch, scene: Scene, thoughts: Sequence[Thought] | None
    ) -> list[Encoded]:
        memories = [own.memory for own in thoughts] if thoughts else [None] * len(batch.groups)
        parts = zip(batch.groups, scene.groups, batch.agents, memories, strict=True)
        return [self.critics[i].prepare(seen, scene.state, *rest) for i, seen, *rest in parts]

    def _values(
        self,
        critics: Any,
        batch: Batch,
        scene: Scene,
        inputs: Sequence[Encoded],
        deeds: Sequence[Deed],
        others: Tree,
        count: int | None = None,
    ) -> Tensor:
        """`[N, W, twins]`. An agent's value has a gradient for its own action alone."""
        everyone, decisions = None, len(batch.rows)
        if self.joint:
            pairs = zip(deeds, scene.groups, strict=True)
            deeds = [tree_map(seen.acts[:, None].mul, deed) for deed, seen in pairs]
            flat = [torch.cat(deed[:2], 1).detach().view(decisions, -1) for deed in deeds]
            everyone = torch.cat(flat if others is None else [*flat, others], 1)
        parts = zip(batch.groups, inputs, batch.agents, deeds, strict=True)
        values = [critics[index](*given, everyone, count) for index, *given in parts]
        return torch.cat([own.view(decisions, -1, own.shape[1]) for own in values], 1)


def _joined(batch: Batch, scene: Scene, values: Sequence[Tensor | float]) -> Tensor:
    """`[N, W]`, from the rows of each group, with 0 for the agents that do not act."""
    parts = []
    for value, seen in zip(values, scene.groups, strict=True):
        acts = torch.ones_like(batch.discount[:, 0]) if seen.acts is None else seen.acts
        parts.append((value * acts).view(len(batch.rows), -1))
    return torch.cat(parts, 1)


def _going(values: Tensor, scene: Scene) -> Tensor:
    """`values[N, W, ...]`, with 0 for the agents that are terminated."""
    if scene.ended is None:
        return values
    return values * ~scene.ended.view(*scene.ended.shape, *[1] * (values.ndim - 2))
