"""Gives a traced graph its public inputs and outputs, and says in its metadata what they hold."""

import json
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import onnx
from onnx import compose, helper

from runner.core.spaces import describe
from runner.exporting.model import GreedyModel, Port
from runner.storage.policies import StoredPolicy

INNER = "policy/"  # before each name of the trace, so that none can be a public one


def with_metadata(
    traced: onnx.ModelProto, model: GreedyModel, stored: StoredPolicy
) -> onnx.ModelProto:
    """The traced model, with the names and types of `model`'s ports, and with its metadata."""
    result = compose.add_prefix(traced, INNER)
    graph = result.graph
    nodes = [
        helper.make_node("Identity", [port.name], [f"{INNER}input_{number}"])
        for number, port in enumerate(model.inputs)
    ]
    nodes += graph.node
    nodes += [
        helper.make_node("Identity", [f"{INNER}output_{number}"], [port.name])
        for number, port in enumerate(model.outputs)
    ]
    inputs = [_value_info(port) for port in model.inputs]
    outputs = [_value_info(port) for port in model.outputs]
    graph.CopyFrom(helper.make_graph(nodes, "policy", inputs, outputs, graph.initializer))
    result.doc_string = "A greedy policy of marl-run. Each value of its metadata is JSON."
    metadata = _metadata(model, stored)
    helper.set_model_props(result, {key: json.dumps(value) for key, value in metadata.items()})
    return result


def _value_info(port: Port) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(port.dtype)
    return helper.make_tensor_value_info(port.name, element_type, port.shape, port.description)


def _metadata(model: GreedyModel, stored: StoredPolicy) -> dict[str, Any]:
    snapshot, origin = stored
    group = model.policy.spec.groups[model.group]
    return {
        "inputs": _ports(model.inputs),
        "outputs": _ports(model.outputs),
        "agents": model.agents,
        "choices": _choices(model),
        "observation_space": describe(group.observation_space),
        "action_space": describe(group.action_space),
        "test_mode": snapshot.test_mode,
        "algorithm": snapshot.algorithm.rpartition("->")[2],  # a path may be a user's own
        "team": origin.get("team"),
        "steps": origin.get("steps"),
        "weights_sha256": snapshot.sha256(),
    }


def _ports(ports: Sequence[Port]) -> list[dict[str, Any]]:
    return [port._asdict() | {"dtype": port.dtype.name} for port in ports]


def _choices(model: GreedyModel) -> list[dict[str, Any]]:
    """For each discrete element of the action, its columns in `legal` and `probabilities`."""
    choices: list[dict[str, Any]] = []
    offset = 0
    for port, leaf in zip(model.action_ports, model.actor.actions.leaves, strict=True):
        for element, count in enumerate(leaf.choices.tolist() if leaf.discrete else ()):
            start = int(leaf.low.flat[element])
            place = {"output": port.name, "element": element, "column": model.columns[offset]}
            choices.append(place | {"count": count, "start": start})
            offset += count
    return sorted(choices, key=itemgetter("column"))
