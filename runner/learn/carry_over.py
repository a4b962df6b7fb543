"""Gives what a learner has learned, beside its weights, to its successor for other agents.

The successor is the same algorithm, built for another game, and has loaded the weights already.

| Part                                   | Is carried over                                        |
|----------------------------------------|--------------------------------------------------------|
| Adam's moments, target networks        | always, rearranged as the weights are                  |
| replay buffers, reservoirs             | if a row is one agent's, and any agent could have it   |
| a partial rollout                      | never: its lanes are the old agents'                   |
| ledgers, hidden states                 | need not be: all episodes have ended                   |
| anything else, a user's attributes too | if it is built alike for both games, and has not grown |
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from runner.core.errors import InputError
from runner.core.protocols import Weights
from runner.core.trees import tree_leaves, tree_map
from runner.learn.optimizer import Optimizer
from runner.learn.team import NeuralTeam
from runner.state.capture import capture, stored_attributes
from runner.state.restore import restore
from runner.state.transfer import Transfer

OF_EPISODES = "memory", "ledgers", "other_teams", "collector"
BUFFERS = {"replays": "replay buffer", "reservoirs": "reservoir"}


def built_alike(first: Any, second: Any) -> set[str]:
    """The stored attributes that do not depend on the game, given a new team for each of two."""
    shared = set(stored_attributes(first)) & set(stored_attributes(second))
    return {
        name for name in shared if _outline(getattr(first, name)) == _outline(getattr(second, name))
    }


def carry_over(old: Any, new: Any, transfer: Transfer, alike: set[str]) -> list[str]:
    """Change `new`, and return the names of what starts afresh in it. See `built_alike`."""
    afresh: list[str] = []
    names = stored_attributes(old)
    if isinstance(old, NeuralTeam):
        _check_networks(old, new, transfer)
        names = _carry_learning(old, new, transfer, names, afresh)
    for name in names:
        fits = name in alike and _shapes(getattr(old, name)) == _shapes(getattr(new, name))
        if not (fits and _restore_attribute(name, old, new)):
            afresh.append(name)
    return afresh


def _check_networks(old: NeuralTeam, new: NeuralTeam, transfer: Transfer) -> None:
    """A loaded policy may do without its critic or its mixer. A learner that carries on may not."""
    if not transfer.keeps_roles:
        raise InputError("Its groups of agents differ. Keep the roles in all stages.")
    moved = new.transfer_weights(old.weights(), transfer)
    needed = new.weights()
    for name in {**needed, **moved}:
        if name in moved and name in needed and moved[name].shape == needed[name].shape:
            continue
        network = name.partition(".")[0]
        raise InputError(
            f"The weights of its {network} depend on the game's size. {_fix(new, network)}To let "
            "them start afresh, start a new run with team.load=RUN."
        )


def _fix(team: NeuralTeam, network: str) -> str:
    if hasattr(team.params, "mixer") and network in ("mixer", "critics"):
        return "Use team=vdn, or mixer=vdn in dqn or pqn: that mixer has no weights. "
    if network != "critics":
        return ""
    if getattr(team.params, "critic", None) != "central":
        return "Set agent_id=false for the team. "
    return (
        "Set critic=local for the team, or critic_encoder=deep_sets if all that grows is teammates "
        "or declared entities that are not numbered. "
    )


def _carry_learning(
    old: NeuralTeam, new: NeuralTeam, transfer: Transfer, names: list[str], afresh: list[str]
) -> list[str]:
    """Carry those of `names` that the toolkit's learners have, and return the others."""
    others = []
    for name in names:
        value: Any = getattr(old, name)
        if name in OF_EPISODES or any(value is module for module in old.networks.modules()):
            continue
        if name == "buffer" and old.rollout_ticks:
            if value.ticks:
                afresh.append(f"rollout, of which {value.ticks:g} ticks were collected")
        elif name in BUFFERS:
            if _rows_fit(old, new, transfer):
                _restore_attribute(name, old, new)
            else:
                afresh.append(BUFFERS[name])
        elif name == "target_networks" and value is not None:
            _carry_targets(old, new, transfer)
        elif _is_optimizer_of(old.networks, value):
            _carry_moments(value, getattr(new, name), old, new, transfer)
        else:
            others.append(name)
    return others


def _rows_fit(old: NeuralTeam, new: NeuralTeam, transfer: Transfer) -> bool:
    """Whether the old game's decisions can be learned from as the new agents' own."""
    if old.encoder.critic != "local" or old.context.spec.masked != new.context.spec.masked:
        return False
    # A row knows its agent by its lane, and the lanes are divided anew.
    tells_agents_apart = old.params.agent_id or not old.params.shares_weights
    for match in transfer.matches:
        if match.recounted or match.has_other_padding or not match.has_same_shapes:
            return False
        if tells_agents_apart and len(match.origins) != len(match.stored["agents"]):
            return False
    return True


def _rearranged(
    tensors: Mapping[str, Tensor], old: NeuralTeam, new: NeuralTeam, transfer: Transfer
) -> Weights:
    """`tensors` have the names and shapes of some of the old weights, and are moved as those."""
    arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    return new.transfer_weights({**old.weights(), **arrays}, transfer)


def _carry_targets(old: Any, new: Any, transfer: Transfer) -> None:
    moved = _rearranged(old.target_networks.state_dict(), old, new, transfer)
    targets = {name: torch.tensor(moved[name]) for name in new.target_networks.state_dict()}
    new.target_networks.load_state_dict(targets)


def _is_optimizer_of(networks: nn.Module, value: Any) -> bool:
    if not isinstance(value, Optimizer):
        return False
    return set(map(id, value.parameters)) <= set(map(id, networks.parameters()))


def _carry_moments(
    source: Optimizer, target: Optimizer, old: NeuralTeam, new: NeuralTeam, transfer: Transfer
) -> None:
    old_indices = _indices_by_name(source, old.networks)
    new_indices = _indices_by_name(target, new.networks)
    for order in range(2):  # the gradient's mean, and its mean square
        moments = {name: source.moments[index][order] for name, index in old_indices.items()}
        moved = _rearranged(moments, old, new, transfer)
        for name, index in new_indices.items():
            target.moments[index][order].copy_(torch.tensor(moved[name]))
    steps = {name: source.steps[index] for name, index in old_indices.items()}
    for name, index in new_indices.items():
        target.steps[index] = steps.get(name, max(source.steps))  # a new agent's has a new name


def _indices_by_name(optimizer: Optimizer, networks: nn.Module) -> dict[str, int]:
    """The index of each of the optimiser's parameters, under all its names in `networks`."""
    indices = {id(parameter): index for index, parameter in enumerate(optimizer.parameters)}
    named = networks.named_parameters(remove_duplicate=False)
    return {name: indices[id(parameter)] for name, parameter in named if id(parameter) in indices}


def _restore_attribute(name: str, old: Any, new: Any) -> bool:
    lost: list[str] = []
    setattr(new, name, restore(getattr(new, name), capture(getattr(old, name)), lost))
    return not lost


def _outline(value: Any) -> Any:
    """Its state with shapes in place of arrays, as initial weights are random."""
    return tree_map(lambda leaf: repr(getattr(leaf, "shape", leaf)), capture(value))


def _shapes(value: Any) -> list[Any]:
    if groups := getattr(value, "param_groups", None):  # torch's optimisers begin with no moments
        return [parameter.shape for group in groups for parameter in group["params"]]
    return [leaf.shape for leaf in tree_leaves(capture(value)) if isinstance(leaf, np.ndarray)]
