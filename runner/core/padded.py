"""The fixed-size spaces that stand for Gymnasium's `Sequence` and `Graph` inside the runner.

Both are `Dict` spaces, so their values are dicts of arrays like any other. Real items come first,
in the game's order. Padding holds the valid value that is nearest to zero, and its flag is false.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.core.errors import InputError


class Padded(spaces.Dict):
    """A space of a varying number of items, padded to a fixed number."""

    original: spaces.Space[Any] | None = None  # the outside game's own space, if it is made of one

    def seed(self, seed: Any = None) -> Any:
        """Seed this space, and the outside game's own, from which that game may sample."""
        if self.original is not None and isinstance(seed, int):
            self.original.seed(seed)
        return super().seed(seed)

    def is_padded(self, value: Any) -> bool:
        """Whether a value has this space's form, and not that of a Sequence or a Graph."""
        return isinstance(value, Mapping) and value.keys() == self.spaces.keys()


class PaddedSequence(Padded):
    """The space of up to N = `size` members of `item_space`. A value is a dict of:

    - `items[N, ...]`: the members. If they are a Dict or a Tuple, so is this, of such arrays.
    - `present[N]`: booleans that are true for the real items. There may be none.

    `stack` is as in Gymnasium's `Sequence`. It says only how an outside game gives the items.
    """

    def __init__(self, item_space: spaces.Space[Any], size: int, *, stack: bool = False) -> None:
        self.item_space = item_space
        self.size = size
        self.stack = stack
        super().__init__({"items": _stacked(item_space, size), "present": _flags(size)})

    def __repr__(self) -> str:
        return f"PaddedSequence({self.item_space}, {self.size})"


class PaddedGraph(Padded):
    """The space of directed graphs of up to N = `max_nodes` nodes and M = `max_edges` edges.

    A value is a dict of:

    - `nodes[N, ...]`: members of `node_space`, nested as it is.
    - `node_present[N]`: booleans that are true for the real nodes. There may be none.
    - `edge_links[M, 2]`: in int32, the node that an edge leaves and the node that it enters. Real
      edges join real nodes, and padding is (0, 0).
    - `edge_present[M]`: booleans that are true for the real edges.
    - `edges[M, ...]`: members of `edge_space`. It is left out if that is `None`.
    """

    def __init__(
        self,
        node_space: spaces.Space[Any],
        edge_space: spaces.Space[Any] | None,
        max_nodes: int,
        max_edges: int,
    ) -> None:
        self.node_space = node_space
        self.edge_space = edge_space
        self.max_nodes = max_nodes
        self.max_edges = max_edges
        parts = {
            "nodes": _stacked(node_space, max_nodes),
            "node_present": _flags(max_nodes),
            "edge_links": _stacked(spaces.Box(0, max_nodes - 1, (2,), np.int32), max_edges),
            "edge_present": _flags(max_edges),
        }
        if edge_space is not None:
            parts["edges"] = _stacked(edge_space, max_edges)
        super().__init__(parts)

    def __repr__(self) -> str:
        sizes = f"{self.max_nodes}, {self.max_edges}"
        return f"PaddedGraph({self.node_space}, {self.edge_space}, {sizes})"


def outermost(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """The space whose keys an outside game's value has. A stacked Sequence has its items' keys."""
    return space.item_space if isinstance(space, PaddedSequence) and space.stack else space


def _flags(count: int) -> spaces.Box:
    dtype: Any = np.bool_  # which a Box takes, though its annotation does not say so
    return spaces.Box(0, 1, (count,), dtype)


def _stacked(space: spaces.Space[Any], count: int) -> spaces.Space[Any]:
    """The space of `count` members along a new first axis.

    Gymnasium's `batch_space` does not serve: it turns a MultiDiscrete into a Box, whose values
    would not be read one-hot.
    """

    def repeated(values: Any) -> Any:
        return np.repeat(np.asarray(values)[None], count, axis=0)

    if count < 1:
        raise InputError(f"A padded space needs room for at least one item, not for {count}.")
    if isinstance(space, spaces.Dict) and not isinstance(space, Padded):
        return spaces.Dict([(key, _stacked(part, count)) for key, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_stacked(part, count) for part in space.spaces])
    dtype: Any = space.dtype
    if isinstance(space, spaces.Box):
        return spaces.Box(repeated(space.low), repeated(space.high), dtype=dtype)
    if isinstance(space, spaces.Discrete):
        return spaces.MultiDiscrete(repeated(space.n), dtype, start=repeated(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(repeated(space.nvec), dtype, start=repeated(space.start))
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary((count, *space.shape))
    raise InputError(
        f"The items of a padded space cannot be {space}. Use Box, Discrete, MultiDiscrete or "
        "MultiBinary, alone or nested in Tuple and Dict."
    )
