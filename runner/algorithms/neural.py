"""What all policies with a network for each group have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from runner.core.protocols import Choice, Mode
from runner.core.spec import Spec
from runner.core.trees import Array, Tree, tree_map
from runner.core.view import View
from runner.data.senses import Seen, Senses
from runner.nets.network import Network, tensors


class Chosen(NamedTuple):
    """Actions as a learner sees them, a row for each lane (see `ActionCodec`)."""

    picks: Tree  # [L, D]
    levels: Tree  # [L, C], before clipping
    log_prob: Tree = None  # [L], under the policy that chose
    strayed: Tree = None  # [L]: whether a greedy policy acted at random instead


class Actor(nn.Module, ABC):
    """Chooses for the agents of one group. `agent[N]` says whose row each of `seen` is."""

    network: Network

    @abstractmethod
    def choose(self, seen: Seen, agent: Tensor, rng: np.random.Generator, mode: Mode) -> Chosen: ...

    @abstractmethod
    def probabilities(self, seen: Seen, agent: Tensor, mode: Mode) -> Tensor:
        """`[N, K]`: how likely each discrete choice is."""


class NeuralPolicy(nn.Module):
    def __init__(self, spec: Spec, actors: Sequence[Actor], device: str) -> None:
        super().__init__()
        self.spec, self.device, self.senses = spec, device, Senses(spec)
        self.actors = list(actors)
        self.groups = nn.ModuleList(actors).to(device)

    def act(self, view: View, memory: Tree, rng: np.random.Generator, mode: Mode) -> Choice:
        return Choice(self.decode(self.choose(self.senses(view), rng, mode)))

    @torch.no_grad()
    def choose(self, seen: Sequence[Seen], rng: np.random.Generator, mode: Mode) -> list[Chosen]:
        return [
            tree_map(_array, actor.choose(*self._rows(index, seen[index]), rng, mode))
            for index, actor in enumerate(self.actors)
        ]

    def decode(self, chosen: Sequence[Chosen]) -> Tree:
        actions = []
        for group, (picks, levels, *_) in zip(self.spec.groups, chosen, strict=True):
            lead = len(picks) // len(group.agents), len(group.agents)
            picks, levels = (part.reshape(*lead, part.shape[1]) for part in (picks, levels))
            actions.append(group.actions.decode(picks, levels))
        return self.spec.join(actions)

    @torch.no_grad()
    def probabilities(self, view: View, memory: Tree, mode: Mode) -> Tree:
        parts = []
        for index, seen in enumerate(self.senses(view)):
            flat = _array(self.actors[index].probabilities(*self._rows(index, seen), mode))
            parts.append(flat.reshape(len(view.acts), len(flat) // len(view.acts), flat.shape[1]))
        return self.spec.join(parts)

    def agents(self, index: int, lane: Array) -> Tensor:
        """Which agent of the group each lane belongs to."""
        return torch.as_tensor(lane % len(self.spec.groups[index].agents), device=self.device)

    def _rows(self, index: int, seen: Seen) -> tuple[Seen, Tensor]:
        rows = tensors(seen._replace(state=None), self.device)
        return rows, self.agents(index, np.arange(len(seen.obs)))


def _array(tensor: Tensor) -> Array:
    return tensor.cpu().numpy()
