"""Rearranges a neural team's stored weights for other agents, as a `Transfer` maps them.

An agent gets the weights that the stored agent had to itself: its own network under `share=none`,
and the first layer's row for its one-hot id. It therefore acts just as that agent would.
"""

import logging
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import nn

from runner.core.errors import InputError
from runner.core.protocols import Weights
from runner.core.trees import Array
from runner.learn.policy import NeuralPolicy
from runner.nets.encoders import ENCODERS
from runner.nets.layers import MLP, PerAgent
from runner.nets.network import Network, NetworkParams
from runner.state.transfer import AS_IN_TRAINING, GroupMatch, Transfer

log = logging.getLogger(__name__)


def transferred(
    networks: nn.ModuleDict, params: NetworkParams, weights: Weights, transfer: Transfer, team: str
) -> Weights:
    """The weights for these networks. Policies must fit; a critic or a mixer may not."""
    policy = networks["policy"]
    assert isinstance(policy, NeuralPolicy)
    for match, actor in zip(transfer.matches, policy.actors, strict=True):
        _check_observations(match, actor.network, params)

    result: dict[str, Array] = {}
    for name, module in networks.items():
        stored = weights_under(f"{name}.", weights)
        if not stored:
            continue
        is_policy = isinstance(module, NeuralPolicy)
        if not (is_policy or transfer.keeps_roles) and list(module.parameters()):
            log.warning(
                "Team %s has other roles than the stored one: its %s start afresh.", team, name
            )
            continue
        fitted = _by_group(module, stored, transfer, params)
        if is_policy:
            _check_policy(module, fitted, params)
        result |= {f"{name}.{key}": array for key, array in fitted.items()}
    return result


def _check_observations(match: GroupMatch, network: Network, params: NetworkParams) -> None:
    for name, (stored, current) in match.recounted.items():
        change = f"It saw {stored['count']} {name}, and here there are {current['count']}"
        if params.encoder not in ENCODERS:
            raise InputError(
                f"{change}. Its network has weights for each slot: train it with "
                f"team.encoder=deep_sets, or {AS_IN_TRAINING}."
            )
        if stored["numbered"]:
            raise InputError(
                f"{change}. They are numbered, so its weights depend on their count: train it with "
                f"numbered:false for them in env.obs_entities, or {AS_IN_TRAINING}."
            )
        if 0 in (stored["count"], current["count"]):
            raise InputError(f"{change}. A set without slots has no encoder: both games need one.")
    if match.has_other_padding and params.encoder == "none":
        raise InputError(
            "Its network has weights for each slot of a Sequence or a Graph: train it with "
            f"team.encoder=auto, or {AS_IN_TRAINING}."
        )
    if match.has_other_bounds and params.bins:
        raise InputError(
            f"The bounds differ, so its bins would too: train it with team.bins=0, or "
            f"{AS_IN_TRAINING}."
        )
    if match.has_other_bounds and network.images:
        raise InputError(f"The bounds differ, and its images are scaled by them: {AS_IN_TRAINING}.")


def _check_policy(policy: nn.Module, weights: Weights, params: NetworkParams) -> None:
    shapes = {name: tuple(tensor.shape) for name, tensor in policy.state_dict().items()}
    for name, shape in shapes.items():
        if name in weights and weights[name].shape != shape:
            reads_ids = _has_ids(params) and ".network." in name
            fix = "train it with team.agent_id=false, or " if reads_ids else ""
            raise InputError(
                f"Its weight {name} has the shape {weights[name].shape}, and this team needs "
                f"{shape}: {fix}{AS_IN_TRAINING}."
            )
    unmatched = shapes.keys() ^ weights.keys()
    if unmatched and all(".communication." in name for name in unmatched):
        raise InputError(
            "A team of one has no weights for messages, and a larger one needs them: give both "
            "games two agents or more, or train it with team.communication=none."
        )
    if unmatched:
        raise InputError(
            "It has other networks than this team. Pick the algorithm that learned it."
        )


def _by_group(
    module: nn.Module, stored: Weights, transfer: Transfer, params: NetworkParams
) -> Weights:
    """A policy and a critic have a part for each group. Other weights stay as they are."""
    groups: Any
    if isinstance(module, NeuralPolicy):
        groups, prefix = module.groups, "groups."
    elif isinstance(module, nn.ModuleList) and len(module) == len(transfer.matches):
        groups, prefix = list(module), ""
    else:
        return stored
    result = {name: array for name, array in stored.items() if not name.startswith(prefix)}
    for index, (part, match) in enumerate(zip(groups, transfer.matches, strict=True)):
        weights = weights_under(f"{prefix}{match.source}.", stored)
        if len(match.origins) != len(match.stored["agents"]):
            weights = _resized(part, weights, match, params)
        result |= {f"{prefix}{index}.{name}": array for name, array in weights.items()}
    return result


def _resized(
    part: nn.Module, stored: Weights, match: GroupMatch, params: NetworkParams
) -> dict[str, Array]:
    """One group's weights, for another number of agents."""
    weights = dict(stored)
    is_shared = params.shares_weights
    for name, module in part.named_modules():
        if isinstance(module, PerAgent) and not is_shared:
            _copy_instances(weights, f"{name}.sets.", match.origins)
        if isinstance(module, Network) and _has_ids(params):
            for layer, axis in _readers_of_ids(module):
                _move_ids(weights, f"{name}.{layer}", axis, module.first_id, match)
    for name, parameter in part.named_parameters():
        if name in weights and (name.endswith("communication.idle") or not is_shared):
            weights[name] = _restacked(weights[name], tuple(parameter.shape), match)
    return weights


def _has_ids(params: NetworkParams) -> bool:
    return params.agent_id and params.shares_weights


def _copy_instances(weights: dict[str, Array], prefix: str, origins: list[int]) -> None:
    """Give each agent the instance of a `PerAgent` module that its stored agent had."""
    names = [name for name in weights if re.match(rf"{re.escape(prefix)}\d+\.", name)]
    instances = {name: weights.pop(name) for name in names}
    for agent, origin in enumerate(origins):
        for name, array in weights_under(f"{prefix}{origin}.", instances).items():
            weights[f"{prefix}{agent}.{name}"] = array


def _restacked(array: Array, shape: tuple[int, ...], match: GroupMatch) -> Array:
    """Weights that are stacked by agent, in the new `shape`. One agent's may lack that axis."""
    before, after = len(match.stored["agents"]), len(match.origins)
    was_stacked = before == 1 or array.shape[:1] == (before,)
    is_stacked = after == 1 or shape[:1] == (after,)
    size = array.size // before
    if array.shape == shape or not (was_stacked and is_stacked and size * after == np.prod(shape)):
        return array
    return array.reshape(before, size)[match.origins].reshape(shape)


def _readers_of_ids(network: Network) -> Iterator[tuple[str, int]]:
    """The built-in layers that take the one-hot id, each with its weights' axis of inputs."""
    if isinstance(network.body, MLP):
        yield ("body.layers.0" if len(network.body.layers) else "head"), 0
    if network.encoder is not None:
        for index in range(len(network.normalizer.packings)):  # type: ignore[arg-type]
            yield f"encoder.sets.0.sets.{index}.embed_own", 1


def _move_ids(
    weights: dict[str, Array], layer: str, axis: int, first_id: int, match: GroupMatch
) -> None:
    """Give each agent the layer's row for its stored agent's id. A group of one has no ids."""
    if f"{layer}.weight" not in weights:
        return
    rows = np.moveaxis(weights[f"{layer}.weight"], axis, 0)  # [inputs, outputs]
    before, after = len(match.stored["agents"]), len(match.origins)
    ids = before if before > 1 else 0
    if len(rows) < first_id + ids:  # a critic whose other inputs have grown
        return
    head, id_rows, tail = np.split(rows, [first_id, first_id + ids])
    id_rows = id_rows[match.origins] if ids else np.zeros((after, rows.shape[1]), rows.dtype)
    if after == 1:
        weights[f"{layer}.bias"] = weights[f"{layer}.bias"] + id_rows[0]
        id_rows = id_rows[:0]
    weights[f"{layer}.weight"] = np.moveaxis(np.concatenate([head, id_rows, tail]), 0, axis)


def weights_under(prefix: str, weights: Weights) -> dict[str, Array]:
    """The weights whose names have the prefix, without it."""
    return {
        name.removeprefix(prefix): array
        for name, array in weights.items()
        if name.startswith(prefix)
    }
