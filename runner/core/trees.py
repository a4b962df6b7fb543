"""Arrays nested in dicts, tuples and lists, with `None` for an absent part."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Tree: TypeAlias = Any

BRANCHES = dict, tuple, list


def tree_map(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the matching arrays of trees that have the same structure."""
    if tree is None:
        return None
    if not isinstance(tree, BRANCHES):
        return function(tree, *others)
    if isinstance(tree, dict):
        return {k: tree_map(function, v, *(o[k] for o in others)) for k, v in tree.items()}
    if others:
        parts = [tree_map(function, *part) for part in zip(tree, *others, strict=True)]
    else:  # the usual case, without a further call for each leaf
        parts = [
            None if p is None else tree_map(function, p) if isinstance(p, BRANCHES) else function(p)
            for p in tree
        ]
    return tuple.__new__(type(tree), parts) if isinstance(tree, tuple) else parts


def tree_leaves(tree: Tree) -> Iterator[Any]:
    if isinstance(tree, BRANCHES):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from tree_leaves(part)
    elif tree is not None:
        yield tree


def flattened(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dicts as one, with keys such as `team.lr.start`."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, dict)
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def take(tree: Tree, rows: Any) -> Tree:
    """Index every array along its first axis."""
    return tree_map(lambda array: array[rows], tree)


def gather(tree: Tree, rows: Array) -> Tree:
    """`take` for an array of row numbers, which in numpy is several times as fast."""
    return tree_map(lambda x: x.take(rows, 0) if isinstance(x, np.ndarray) else x[rows], tree)


def some(flags: Array) -> bool:
    """`flags.any()` for booleans, in a tenth of the time for the small arrays of a tick."""
    return 1 in flags.tobytes()


def every(flags: Array) -> bool:
    """Likewise for `flags.all()`."""
    return 0 not in flags.tobytes()


def as_index(places: list[int]) -> slice | Array:
    """What picks those places along an axis. Where a slice will do, it is several times as fast."""
    span = slice(places[0], places[0] + len(places))
    return span if places == list(range(span.start, span.stop)) else np.array(places)


def widen(mask: Array, like: Array) -> Array:
    """Give `mask` trailing axes, so that it broadcasts over the leading axes of `like`."""
    return mask.reshape(mask.shape + (1,) * (like.ndim - mask.ndim))
