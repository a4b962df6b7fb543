"""Converts between JSON and the members of a space, and refuses JSON that does not fit."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.core.padded import PaddedGraph, PaddedSequence
from runner.core.spaces import Layout, Leaf, Space
from runner.core.trees import Array, Tree, every
from runner.serving.refusal import brief, brief_key, invalid

# The square of a far larger number overflows float32, and would ruin a learner's statistics.
LARGEST = 1e15
NUMBER_TYPES = {int, float, bool}


class ValueReader:
    """Reads members of one space. A `Sequence` or a `Graph` comes out padded.

    A Box of floats may be exceeded, as it is by many games, unless its values must be `in_bounds`.
    """

    def __init__(self, space: Space, in_bounds: bool = False) -> None:
        self.space = space
        self.layout = Layout(space)
        self.in_bounds = in_bounds
        self._parts: dict[Any, ValueReader] = {}
        parts: Iterable[tuple[Any, Space | None]] = ()
        if isinstance(space, PaddedSequence):
            parts = [("items", space.item_space)]
        elif isinstance(space, PaddedGraph):
            link_space = spaces.Box(0, space.max_nodes, (2,), np.int32)
            parts = [
                ("nodes", space.node_space),
                ("edge_links", link_space),
                ("edges", space.edge_space),
            ]
        elif isinstance(space, spaces.Dict):
            parts = space.spaces.items()
        elif isinstance(space, spaces.Tuple):
            parts = enumerate(space.spaces)
        for key, part in parts:
            if part is not None:
                self._parts[key] = ValueReader(part, in_bounds)

    def __call__(self, value: Any, field: str) -> list[Array]:
        """An array for each leaf of the space. `field` is where the request has the value."""
        return self.layout.flatten(self._tree(value, field), batched=False)

    def _tree(self, value: Any, field: str) -> Tree:
        space = self.space
        if not self.layout.nested:
            return _array(self.layout.leaves[0], value, field, self.in_bounds)
        if isinstance(space, PaddedSequence):
            padded = self.layout.blank()
            count = self._fill(padded, "items", value, field)
            padded["present"][:count] = True
            return padded
        if isinstance(space, PaddedGraph):
            return self._graph(value, field)
        if isinstance(space, spaces.Tuple):
            if not isinstance(value, list) or len(value) != len(space):
                raise invalid(field, f"should be a list of {len(space)} parts, not {brief(value)}.")
            return tuple(part._tree(value[i], f"{field}.{i}") for i, part in self._parts.items())
        _check_keys(value, [str(key) for key in self._parts], field)
        return {
            key: part._tree(value[str(key)], f"{field}.{key}") for key, part in self._parts.items()
        }

    def _graph(self, value: Any, field: str) -> Tree:
        if isinstance(value, dict):  # a graph without edges may leave them out, or give null
            given = {key: part for key, part in value.items() if part is not None}
            value = {key: [] for key in self._parts if key != "nodes"} | given
        _check_keys(value, list(self._parts), field)
        graph = self.layout.blank()
        counts = {key: self._fill(graph, key, value[key], f"{field}.{key}") for key in self._parts}
        nodes, edges = counts["nodes"], counts["edge_links"]
        if counts.get("edges", edges) != edges:
            raise invalid(f"{field}.edges", f"should have one item for each of {edges} edge_links.")
        links = graph["edge_links"][:edges]
        if ((links < 0) | (links >= nodes)).any():
            raise invalid(f"{field}.edge_links", f"should count the {nodes} nodes from 0.")
        graph["node_present"][:nodes] = True
        graph["edge_present"][:edges] = True
        return graph

    def _fill(self, padded: Tree, key: str, items: Any, field: str) -> int:
        """Write a list of items into `padded[key]`, and return their number."""
        read_item = self._parts[key]
        arrays = read_item.layout.flatten(padded[key])
        if not isinstance(items, list):
            raise invalid(field, f"should be a list of items, not {brief(items)}.")
        if len(items) > len(arrays[0]):
            raise invalid(field, f"has {len(items):,} items, but may have {len(arrays[0]):,}.")
        for index, item in enumerate(items):
            for array, values in zip(arrays, read_item(item, f"{field}.{index}"), strict=True):
                array[index] = values
        return len(items)


def _check_keys(value: Any, keys: list[str], field: str) -> None:
    if not isinstance(value, dict):
        raise invalid(field, f"should be an object with {', '.join(keys)}, not {brief(value)}.")
    for key in keys:
        if key not in value:
            raise invalid(f"{field}.{key}", "is missing.")
    if len(value) > len(keys):
        unknown = next(key for key in value if key not in keys)
        problem = f"is no part of the space, which has {', '.join(keys)}."
        raise invalid(f"{field}.{brief_key(unknown)}", problem)


def numbers(value: Any, field: str) -> Array:
    """A number, or evenly nested lists of them, as floats."""
    try:
        entries = np.array(value, object)  # as text, one long string would make every entry long
    except ValueError:
        entries = np.array(None)
    if not NUMBER_TYPES.issuperset(map(type, entries.ravel().tolist())):
        raise invalid(field, f"should be a number, or evenly nested lists of them: {brief(value)}.")
    try:
        values = entries.astype(float)
    except OverflowError:
        values = np.array(np.inf)
    if not every(np.abs(values) <= LARGEST):
        raise invalid(field, f"has NaN, infinity or a number beyond {LARGEST:g}.")
    return values


def _array(leaf: Leaf, value: Any, field: str, in_bounds: bool) -> Array:
    values = numbers(value, field)
    if values.shape != leaf.shape:
        if not values.size == leaf.size == 1:
            raise invalid(field, f"has the shape {list(values.shape)}, not {list(leaf.shape)}.")
        values = values.reshape(leaf.shape)
    if leaf.dtype.kind == "f":
        with np.errstate(over="ignore"):
            values = values.astype(leaf.dtype)  # 0.1 must pass a bound that is 0.1 in float32
        if leaf.dtype.itemsize < 4 and not every(np.isfinite(values)):
            raise invalid(field, f"has a number that is too large for {leaf.dtype}.")
        if not in_bounds:
            return values
    elif not every(values == np.rint(values)):
        raise invalid(field, f"should have whole numbers, not {brief(value)}.")
    low, high = (leaf.low, leaf.high) if in_bounds else leaf.limits
    outside = np.ravel((values < low) | (values > high))
    if outside.any():
        at = outside.argmax()
        low, high, found = (np.broadcast_to(x, leaf.shape).flat[at] for x in (low, high, values))
        raise invalid(field, f"has {found:g}, which is not from {low:g} to {high:g}.")
    return values.astype(leaf.dtype)


def to_json(tree: Tree) -> Any:
    """An action, with lists and plain numbers in place of its arrays."""
    if isinstance(tree, dict):
        return {str(key): to_json(part) for key, part in tree.items()}
    if isinstance(tree, tuple):
        return [to_json(part) for part in tree]
    return np.asarray(tree).tolist()
