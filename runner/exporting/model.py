"""One group's greedy policy as a torch module, from named raw inputs to named outputs."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from runner.algorithms.mat import Transformer
from runner.algorithms.sims_actors import SignalPolicy
from runner.core.errors import InputError
from runner.core.image_parts import part_name
from runner.core.spaces import Leaf
from runner.core.stored import is_built_in_class
from runner.core.trees import Array, tree_map
from runner.data.encoder import Seen
from runner.exporting.codecs import GameActions, RawObservations, model_dtype
from runner.games.adapters.masks import MaskReader
from runner.inference.policy_outputs import conditional_probabilities
from runner.learn.batch import Batch, GroupRows
from runner.learn.joint_policy import JointPolicy
from runner.learn.policy import NeuralPolicy, Outputs
from runner.nets.distribution import MASKED, Action

BATCH = "batch"  # the name of the first axis, whose size is free


class Port(NamedTuple):
    """An input or an output of the model."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    description: str


def decides_jointly(policy: NeuralPolicy) -> bool:
    """Whether an agent's action depends on what its teammates see or do."""
    return policy.communicates or isinstance(policy, JointPolicy)


class GreedyModel(nn.Module):
    """The module that is traced: a group's own actor, between an encoder and a decoder.

    `forward` takes a tensor for each of the ports `inputs`, and gives one for each of `outputs`.
    A row is one agent. If the team decides jointly, it is the team, and an agent axis follows.
    """

    def __init__(self, policy: NeuralPolicy, group: int, masked: bool) -> None:
        super().__init__()
        self.policy, self.group = policy, group
        self.actor = actor = policy.actors[group]
        self.agents = [str(agent) for agent in policy.spec.groups[group].agents]
        self.is_joint = decides_jointly(policy)
        self.encode = RawObservations(policy.encoder.codecs[group])
        self.decode = GameActions(actor.actions)
        # For each of the actor's choices, its column in the game's flat mask, and so in the ports.
        flat_mask = np.arange(actor.actions.width)
        parts = MaskReader(actor.actions).slices
        self.columns = [int(column) for part in parts for column in flat_mask[part]]
        self.noise_size: int = getattr(actor, "ou_size", 0)  # in its memory, only to explore
        self.memory_size = actor.memory_size - self.noise_size
        self.signal: int | None = None
        if isinstance(policy, SignalPolicy):
            self.signal = int(policy.mu("greedy").argmax())
        self.rng = np.random.default_rng(0)  # greedy actors take one, and draw nothing from it

        observed = policy.encoder.codecs[group].leaves
        self.obs_ports = [self._leaf_port("obs", leaf, "The raw observation") for leaf in observed]
        self.action_ports = [
            self._leaf_port("action", leaf, "The greedy action") for leaf in actor.actions.leaves
        ]
        self.inputs = self.obs_ports + self._other_inputs(masked)
        self.outputs = self.action_ports + self._other_outputs()
        name, count = Counter(port.name for port in self.inputs + self.outputs).most_common(1)[0]
        if count > 1:
            raise InputError(f"two parts of its spaces would both be named {name}")

    def in_game_order(self, choices: Array) -> Array:
        """The actor's `choices[..., K]`, as `legal` and `probabilities` have them."""
        return choices[..., np.argsort(self.columns)]

    def _port(self, name: str, dtype: Any, shape: tuple[int, ...], description: str) -> Port:
        lead = (BATCH, len(self.agents)) if self.is_joint else (BATCH,)
        return Port(name, np.dtype(dtype), (*lead, *shape), description)

    def _leaf_port(self, name: str, leaf: Leaf, what: str) -> Port:
        if leaf.path:
            name, what = f"{name}.{part_name(leaf)}", f"{what}'s part {leaf.label}"
        return self._port(name, model_dtype(leaf), leaf.shape, f"{what}, in the game's units.")

    def _other_inputs(self, masked: bool) -> list[Port]:
        network, width = self.actor.network, self.actor.actions.width
        ports = []
        is_users_actor = not is_built_in_class(type(self.actor)) and len(self.agents) > 1
        if self.is_joint:
            ports.append(self._port("acts", bool, (), "Who acts: false if dead or off turn."))
        elif network.ids or network.sets > 1 or is_users_actor:
            ports.append(self._port("agent", np.int64, (), "Its place in `agents`, from 0."))
        if masked and width:
            ports.append(self._port("legal", bool, (width,), "Which of the `choices` are legal."))
        if self.memory_size:
            description = "Zeros at an episode's start, and then the agent's last `next_memory`."
            ports.append(self._port("memory", np.float32, (self.memory_size,), description))
        return ports

    def _other_outputs(self) -> list[Port]:
        ports = []
        if self._has_probabilities:
            width = self.actor.actions.width
            description = "Of the `choices`. Those of each element of the action add up to 1."
            ports.append(self._port("probabilities", np.float32, (width,), description))
        if self.memory_size:
            description = "The `memory` of the agent's next decision."
            ports.append(self._port("next_memory", np.float32, (self.memory_size,), description))
        return ports

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if not self.is_joint:
            return self._rows(*inputs)
        outputs = self._rows(*(tensor.flatten(0, 1) for tensor in inputs))
        return tuple(self._by_team(tensor) for tensor in outputs)

    def _rows(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = {port.name: tensor for port, tensor in zip(self.inputs, inputs, strict=True)}
        seen = self._seen(given)
        if self.is_joint:
            action, probabilities, memory = self._act_jointly(seen)
        else:
            agent = given.get("agent", torch.zeros(len(inputs[0]), dtype=torch.long))
            outputs = Outputs(*self.actor.outputs(seen, agent))
            action, probabilities, memory = self._act(seen, agent, outputs)
        results = self.decode(action.discrete, action.continuous)
        if self._has_probabilities:
            results.append(_columns(probabilities, np.argsort(self.columns)))
        if self.memory_size:
            results.append(memory[:, : self.memory_size])
        return tuple(results)

    def _seen(self, given: dict[str, Tensor]) -> Seen:
        obs = self.encode([given[port.name] for port in self.obs_ports])
        rows = len(obs.features)
        if self.signal is not None:  # as `with_signal`
            signal = obs.features.new_full((rows, 1), self.signal)
            obs = obs._replace(features=torch.cat([obs.features, signal], 1))
        memory = given.get("memory")
        if self.noise_size:
            noise = torch.zeros(rows, self.noise_size)
            memory = noise if memory is None else torch.cat([memory, noise], 1)
        legal = given.get("legal")
        if legal is not None:
            legal = self._with_a_choice(_columns(legal, self.columns))
        return Seen(obs, legal, state=None, memory=memory, acts=given.get("acts"))

    def _with_a_choice(self, legal: Tensor) -> Tensor:
        """As `ActionCodec.flat_mask`: an element with no legal choice is left unmasked."""
        choices = self.actor.actions.choices
        has_none = self.actor.masker(legal.float(), legal).amax(-1) <= MASKED
        return legal | _columns(has_none, np.arange(len(choices)).repeat(choices))

    def _act(self, seen: Seen, agent: Tensor, outputs: Outputs) -> tuple[Any, Any, Any]:
        """The action, the probabilities and the next memory."""
        chosen, memory = self.actor.step(seen, agent, self.rng, "greedy", outputs)
        if not self._has_probabilities:
            return chosen, None, memory
        return chosen, self.actor.probabilities(outputs.values, seen.legal, agent, "sample"), memory

    def _act_jointly(self, seen: Seen) -> tuple[Any, Any, Any]:
        """As `_act`, for rows that come team after team."""
        by_team = tree_map(self._by_team, seen)
        agent = torch.arange(len(self.agents)).expand(len(by_team.acts), len(self.agents))
        batch = Batch([GroupRows(self.group, agent, by_team)])
        (outputs,) = batch.forward(self.policy.actors)
        if not isinstance(self.policy, JointPolicy):
            return self._act(seen, agent.flatten(), tree_map(_by_row, outputs))

        chosen = self.policy.choose_jointly(batch, [outputs.values], self.rng, "greedy")
        discrete = torch.stack([choice.discrete for choice in chosen], 1)
        continuous = torch.stack([choice.continuous for choice in chosen], 1)
        probabilities = None
        if self._has_probabilities:
            (probabilities,) = conditional_probabilities(self.policy, batch, chosen)  # type: ignore[arg-type]
        return tree_map(_by_row, (Action(discrete, continuous), probabilities, outputs.memory))

    @property
    def _has_probabilities(self) -> bool:
        if isinstance(self.policy, JointPolicy) and not isinstance(self.policy, Transformer):
            return False  # other joint policies give only their choices
        return bool(self.actor.actions.width)

    def _by_team(self, rows: Tensor) -> Tensor:
        return rows.unflatten(0, (len(rows) // len(self.agents), len(self.agents)))


def _columns(table: Tensor, columns: Any) -> Tensor:
    return table.index_select(1, torch.tensor(columns))


def _by_row(by_team: Tensor) -> Tensor:
    return by_team.flatten(0, 1)
