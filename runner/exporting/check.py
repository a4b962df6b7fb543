"""Checks that an ONNX model, as onnxruntime runs it, acts as the policy does in a run."""

from typing import Any

import numpy as np
import onnxruntime

from runner.core.context import Context
from runner.core.errors import InputError
from runner.core.trees import Array, Tree, take
from runner.core.view import View
from runner.exporting.model import GreedyModel
from runner.exporting.samples import random_view
from runner.inference.policy_outputs import has_q_values, policy_probabilities, q_tables

ROWS = 128  # about as many agents' observations are in each of the two steps
TOLERANCE = 1e-3  # of a probability, of the memory, and of an action whose bounds are -1 and 1
TIE = 1e-5  # choices whose probabilities or Q-values are this near may be taken for each other
ROUNDED_APART = 0.01  # the share of whole-number Box actions that may be rounded the other way


class MismatchError(InputError):
    """The model does not do what the policy does."""


def model_inputs(model: GreedyModel, view: View, memory: Tree) -> dict[str, Array]:
    """What the model takes in place of a view and of the policy's memory."""
    spec = model.policy.spec
    group = spec.groups[model.group]
    acts = view.acts[:, group.columns]
    obs = group.observations.flatten(spec.split(view.obs)[model.group])
    arrays = {port.name: leaf for port, leaf in zip(model.obs_ports, obs, strict=True)}
    arrays |= {"acts": acts, "agent": np.indices(acts.shape)[1]}
    masks = group.actions.flatten(spec.split(view.legal)[model.group])
    if group.actions.width:
        legal = np.concatenate([mask for mask in masks if mask is not None], -1)
        arrays["legal"] = model.in_game_order(legal)
    if model.memory_size:
        arrays["memory"] = _hidden_state(model, memory, acts.shape)
    return {
        port.name: arrays[port.name].reshape(-1, *port.shape[1:]).astype(port.dtype)
        for port in model.inputs
    }


def check(serialized: bytes, model: GreedyModel, context: Context) -> int:
    """Compare the model with the policy on two steps of random observations, in several batches.

    Returns the number of observations. Raises a `MismatchError` if the two differ.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised, and need not be printed too
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])
    rng = np.random.default_rng(0)
    copies = max(ROWS // len(model.agents), 4)
    memory = None
    for first in (True, False):
        view = random_view(model, copies, first, rng)
        inputs = model_inputs(model, view, memory)
        expected = _Expected(model, view, memory, context)
        rows = len(inputs[model.inputs[0].name])
        shuffled = rng.permutation(rows)
        for batch in (np.arange(rows), np.arange(1), shuffled[:1], shuffled[1:3]):
            outputs = session.run(None, take(inputs, batch))
            expected.compare(outputs, batch)
        memory = expected.memory
    return 2 * copies * len(model.agents)


class _Expected:
    """What the policy does on one step. Arrays have a row for each agent of each copy."""

    def __init__(self, model: GreedyModel, view: View, memory: Tree, context: Context) -> None:
        self.model = model
        policy, index = model.policy, model.group
        acts = view.acts[:, policy.spec.groups[index].columns]
        self.acts = acts.ravel()
        actions, self.memory = policy.act(view, memory, np.random.default_rng(0), "greedy")
        actions = policy.spec.split(actions)[index]
        self.discrete, self.elements = model.actor.actions.split(actions, acts.size)

        self.others: dict[str, Array] = {}
        self.scores = None  # [rows, K]: what the greedy choice maximises
        if any(port.name == "probabilities" for port in model.outputs):
            probabilities = policy_probabilities(policy, view, memory, context)[index]
            self.scores = probabilities.reshape(acts.size, -1)
            self.others["probabilities"] = model.in_game_order(self.scores)
        if has_q_values(policy):
            q_values = model.actor.masker.flatten(q_tables(policy, view, memory)[index])
            self.scores = q_values.numpy().reshape(acts.size, -1)
        if model.memory_size:
            hidden = _hidden_state(model, self.memory, acts.shape)
            self.others["next_memory"] = hidden.reshape(acts.size, -1)

    def compare(self, outputs: list[Array], batch: Array) -> None:
        """`outputs` are the model's for its input rows `batch`."""
        model, codec = self.model, self.model.actor.actions
        for port, array in zip(model.outputs, outputs, strict=True):
            if (array.shape, array.dtype) != ((len(batch), *port.shape[1:]), port.dtype):
                found = f"{array.dtype}{list(array.shape)}"
                raise MismatchError(f"for a batch of {len(batch)}, `{port.name}` is {found}")
        team = len(model.agents) if model.is_joint else 1
        rows = (batch[:, None] * team + np.arange(team)).ravel()
        actions = codec.unflatten(outputs[: len(model.action_ports)])
        discrete, elements = codec.split(actions, len(rows))

        is_tied = self._ties(discrete, rows)
        # After a tie, the later agents of MAT answer another action.
        is_compared = self.acts[rows] & ~is_tied.reshape(-1, team).any(1).repeat(team)
        is_same_choice = (discrete == self.discrete[rows])[is_compared].all()
        if not (
            is_same_choice
            and self._are_near(elements[is_compared], self.elements[rows][is_compared])
        ):
            raise MismatchError(f"for a batch of {len(batch)}, it gives another `action`")
        for port, array in zip(model.outputs, outputs, strict=True):
            if port.name in self.others:
                compared = is_compared if port.name == "probabilities" else slice(None)
                error = abs(array.reshape(len(rows), -1) - self.others[port.name][rows])[compared]
                if not (error <= TOLERANCE).all():
                    raise MismatchError(
                        f"for a batch of {len(batch)}, `{port.name}` is off by {error.max():.3g}"
                    )

    def _ties(self, discrete: Array, rows: Array) -> Array:
        """`[rows]`: whether the model's choices differ from the policy's, and are as good."""
        codec, expected = self.model.actor.actions, self.discrete[rows]
        differs = (discrete != expected).any(1) & self.acts[rows]
        if self.scores is None or not differs.any():
            return np.zeros(len(rows), bool)
        taken = np.take_along_axis(self.scores[rows], discrete + codec.offsets, 1)
        best = np.take_along_axis(self.scores[rows], expected + codec.offsets, 1)
        return differs & np.isclose(taken, best, rtol=TIE, atol=TIE).all(1)

    def _are_near(self, elements: Array, expected: Array) -> bool:
        """Whether the continuous actions agree, but for a few integers that are rounded apart."""
        codec = self.model.actor.actions
        is_near = np.isclose(
            codec.normalized(elements), codec.normalized(expected), TOLERANCE, TOLERANCE
        )
        boxes = [leaf for leaf in codec.leaves if not leaf.discrete]
        is_whole = [leaf.dtype.kind != "f" for leaf in boxes for _ in range(leaf.size)]
        is_rounded_apart = ~is_near & np.array(is_whole, bool) & (abs(elements - expected) == 1)
        is_rare = is_rounded_apart.sum() <= max(ROUNDED_APART * elements.size, 1)
        return bool((is_near | is_rounded_apart).all() and is_rare)


def _hidden_state(model: GreedyModel, memory: Tree, lead: tuple[int, ...]) -> Array:
    """`[E, A, H]`: the model's part of the policy's memory."""
    if memory is None:
        return np.zeros((*lead, model.memory_size), np.float32)
    by_group: Any = memory if model.signal is None else memory[1]
    return by_group[model.group][..., : model.memory_size]
