"""The policy of every neural team, and the base of its actors, one for each group of agents."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from runner.core.actions import ActionCodec
from runner.core.clock import END_OF_TRAINING
from runner.core.protocols import Choice, Mode
from runner.core.trees import Array, Tree, every, gather, some, tree_map
from runner.core.view import View
from runner.data.encoder import Chosen, ObservationEncoder, Seen
from runner.nets.communication import exchange
from runner.nets.devices import tensors, to_numpy
from runner.nets.distribution import ActionMasker
from runner.nets.kernels.seam import has_kernel
from runner.nets.network import Network


class Outputs(NamedTuple):
    """Of one group's network."""

    values: Tensor
    memory: Tree  # the hidden state after each row; None unless it is recurrent
    heard: Tree = None  # of the teammates' messages; None unless the team communicates


class Actor(nn.Module, ABC):
    """The module that turns the outputs of one group's `network` into actions.

    `actions` is that group's `Group.actions`. It has both as attributes, and an `ActionMasker` as
    `masker`. A subclass writes `choose` and `probabilities`, whose arguments are:

    - `outputs[N, outputs]`, the network's.
    - `legal[N, K]`, the action mask, or None.
    - `agent[N]`, the number of each row's agent within the group.
    - `rng`, the numpy generator for all that is random.
    - `mode`, which is `explore` in training, and `greedy` or `sample` in tests.
    """

    def __init__(self, network: Network, actions: ActionCodec) -> None:
        super().__init__()
        self.network, self.actions, self.masker = network, actions, ActionMasker(actions)
        self.clock = END_OF_TRAINING  # for schedules; a stored policy explores as they end

    @property
    def memory_size(self) -> int:
        """The size of its GRU's hidden state. Without a GRU it is 0, and `.memory` is `None`."""
        return self.network.memory_size

    @has_kernel("0d542aa7")
    def outputs(self, seen: Seen, agent: Tensor, sizes: Sequence[int] = ()) -> tuple[Tensor, Tree]:
        """Run its network on encoded observations. Returns the outputs, and the memory after them.

        A loss calls `Batch.forward` instead. `sizes` is as in `Network.forward`.
        """
        inputs = self.network.prepare(seen.obs, agent)
        return self.network(inputs, agent, seen.memory, sizes, seen.acts)

    @has_kernel("cb4332f7")
    def act(
        self, seen: Seen, agent: Array, rng: np.random.Generator, mode: Mode, device: str
    ) -> tuple[Chosen, Tree]:
        """Act on one tick: `step`, with numpy arrays as its inputs and results."""
        with torch.inference_mode():
            seen, agent_tensor = tensors((seen._replace(state=None), agent), device)
            return tree_map(to_numpy, self.step(seen, agent_tensor, rng, mode))

    @has_kernel("b34d2e83")
    def step(
        self,
        seen: Seen,
        agent: Tensor,
        rng: np.random.Generator,
        mode: Mode,
        outputs: Outputs | None = None,
    ) -> tuple[Chosen, Tree]:
        """Run `outputs` and `choose`. Returns the actions, and the memory after them.

        A team that communicates has run its networks already, and gives their `outputs`.
        """
        values, memory = self.outputs(seen, agent) if outputs is None else outputs[:2]
        return self.choose(values, seen.legal, agent, rng, mode), memory

    def kernels_in_use(self) -> dict[str, bool]:
        """For each of its parts that has a kernel, its network aside: whether that runs."""
        return {}

    @abstractmethod
    def choose(
        self, outputs: Tensor, legal: Tree, agent: Tensor, rng: np.random.Generator, mode: Mode
    ) -> Chosen:
        """Return the actions of N rows as a `Chosen` of tensors.

        On-policy learners need its `log_prob`. An n-step return stops before a row that is marked
        as `exploratory`.
        """

    @abstractmethod
    def probabilities(self, outputs: Tensor, legal: Tree, agent: Tensor, mode: Mode) -> Tensor:
        """`[N, K]`: the probability with which `choose` makes each discrete choice in that mode."""


def communicate(
    actors: Sequence[Actor], silent: Sequence[Outputs], acts: Sequence[Tensor]
) -> list[Outputs]:
    """The outputs of a team that communicates, from what each group's network has made alone.

    Tensors are `[N, A, ...]`. Acting and learning both go through here.
    """
    networks = [actor.network for actor in actors]
    exchanged = exchange(networks, [outputs.values for outputs in silent], acts)
    return [
        Outputs(values, outputs.memory, heard)
        for outputs, (values, heard) in zip(silent, exchanged, strict=True)
    ]


class NeuralPolicy(nn.Module):
    """A team's policy, made of an actor for each group.

    Its memory is a list with an array `[E, A, H]` for each group, or `None` if it needs none.
    """

    def __init__(self, encoder: ObservationEncoder, actors: Sequence[Actor], device: str) -> None:
        super().__init__()
        self.spec = encoder.spec
        self.device = device
        self.encoder = encoder
        self.actors = list(actors)
        self.remembers = any(actor.memory_size for actor in actors)
        self.communicates = actors[0].network.communication is not None
        self.groups = nn.ModuleList(actors).to(device)

    def act(self, view: View, memory: Tree, rng: np.random.Generator, mode: Mode) -> Choice:
        """The team's actions and its new memory, as `Policy.act` gives them."""
        seen = self.with_memory(self.encoder(view), view, memory)
        chosen, memory = self.choose(seen, view, rng, mode)
        return Choice(self.decode(chosen), memory)

    def with_memory(self, seen: list[Seen], view: View, memory: Tree) -> list[Seen]:
        """`seen` with each lane's memory, which is zero where an episode begins."""
        if not self.remembers:
            return seen
        copies = len(view.acts)
        with_memory = []
        for index, group in enumerate(self.spec.groups):
            agents = len(group.agents)
            size = self.actors[index].memory_size
            group_memory = np.zeros((copies, agents, size), np.float32)
            if memory is not None:
                group_memory[~view.first] = memory[index][~view.first]
            lane_memory = group_memory.reshape(copies * agents, size)
            with_memory.append(seen[index]._replace(memory=lane_memory))
        return with_memory

    def choose(
        self, seen: Sequence[Seen], view: View, rng: np.random.Generator, mode: Mode
    ) -> tuple[list[Chosen], Tree]:
        """Actions for all lanes, and the new memory. Only lanes that act go through the network."""
        choices = []
        memories = []
        together = self._act_together(seen, view, rng, mode) if self.communicates else None
        for index, (group, actor) in enumerate(zip(self.spec.groups, self.actors, strict=True)):
            agents = len(group.agents)
            acts = view.acts[:, group.index].ravel()
            if together:
                chosen, memory = together[index]
            elif every(acts):
                agent = _agent_of_each_lane(len(acts), agents)
                chosen, memory = actor.act(seen[index], agent, rng, mode, self.device)
            else:
                # If no lane acts, the first stands in, so that the results get their shapes.
                lanes = np.flatnonzero(acts) if some(acts) else np.zeros(1, int)
                acting = gather(seen[index]._replace(state=None), lanes)
                results = actor.act(acting, lanes % agents, rng, mode, self.device)
                chosen, memory = tree_map(partial(_scatter, len(acts), lanes), results)
            choices.append(chosen)
            if self.remembers:
                before = seen[index].memory
                after: Tree = before if memory is None else np.where(acts[:, None], memory, before)
                memories.append(after.reshape(len(view.acts), agents, before.shape[1]))
        return choices, memories or None

    def _act_together(
        self, seen: Sequence[Seen], view: View, rng: np.random.Generator, mode: Mode
    ) -> list[tuple[Chosen, Tree]]:
        """As `Actor.act` of each group, for all lanes of a team that communicates."""
        with torch.inference_mode():
            steps = [
                actor.step(group_seen, agent, rng, mode, outputs)
                for actor, group_seen, agent, outputs in self._forward(seen, view)
            ]
            return tree_map(to_numpy, steps)

    def _forward(
        self, seen: Sequence[Seen], view: View
    ) -> Iterator[tuple[Actor, Seen, Tensor, Outputs]]:
        """For each group: its actor, and the observations, agents and outputs of all its lanes."""
        seen = tensors([arrays._replace(state=None) for arrays in seen], self.device)
        agents, outputs = [], []
        for index, actor in enumerate(self.actors):
            agents.append(self.agents(index, np.arange(len(seen[index].obs.features))))
            outputs.append(Outputs(*actor.outputs(seen[index], agents[index])))
        if self.communicates:
            acts = tensors([view.acts[:, group.columns] for group in self.spec.groups], self.device)
            by_copy = tree_map(lambda lanes: lanes.unflatten(0, (len(view.acts), -1)), outputs)
            by_copy = communicate(self.actors, by_copy, acts)
            outputs = tree_map(lambda tensor: tensor.flatten(0, 1), by_copy)
        return zip(self.actors, seen, agents, outputs, strict=True)

    def decode(self, chosen: Sequence[Chosen]) -> Tree:
        """The team's actions as the game takes them."""
        actions = []
        by_group = zip(self.spec.groups, self.actors, chosen, strict=True)
        for group, actor, (discrete, continuous, *_) in by_group:
            agents = len(group.agents)
            copies = len(discrete) // agents
            discrete = discrete.reshape(copies, agents, discrete.shape[1])
            continuous = continuous.reshape(copies, agents, continuous.shape[1])
            actions.append(actor.actions.decode(discrete, continuous))
        return self.spec.join(actions)

    @torch.no_grad()
    def probabilities(self, view: View, memory: Tree, mode: Mode) -> Tree:
        copies = len(view.acts)
        parts = []
        seen = self.with_memory(self.encoder(view), view, memory)
        for actor, group_seen, agent, outputs in self._forward(seen, view):
            table = to_numpy(actor.probabilities(outputs.values, group_seen.legal, agent, mode))
            parts.append(table.reshape(copies, len(table) // copies, table.shape[1]))
        return self.spec.join(parts)

    def agents(self, index: int, lane: Array) -> Tensor:
        """Which agent of the group `index` each lane belongs to."""
        return tensors(lane % len(self.spec.groups[index].agents), self.device)


@lru_cache(maxsize=64)
def _agent_of_each_lane(lanes: int, agents: int) -> Array:
    return np.arange(lanes) % agents


def _scatter(length: int, rows: Array, values: Array) -> Array:
    """An array of `length` rows, with `values` in `rows` and zeros elsewhere."""
    full = np.zeros((length, *values.shape[1:]), values.dtype)
    full[rows] = values
    return full
