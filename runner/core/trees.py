"""Arrays nested in dicts, tuples and lists, with `None` for an absent part."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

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
    else:
        parts = [None if part is None else tree_map(function, part) for part in tree]
    return tree._make(parts) if hasattr(tree, "_make") else type(tree)(parts)


def tree_leaves(tree: Tree) -> Iterator[Any]:
    if isinstance(tree, BRANCHES):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from tree_leaves(part)
    elif tree is not None:
        yield tree


def take(tree: Tree, rows: Any) -> Tree:
    """Index every array along its first axis."""
    return tree_map(lambda array: array[rows], tree)


def gather(tree: Tree, rows: Array) -> Tree:
    """`take` for numpy arrays and an array of row numbers, which is several times as fast."""
    return tree_map(lambda array: array.take(rows, 0), tree)


def widen(mask: Array, like: Array) -> Array:
    """Give `mask` trailing axes, so that it broadcasts over the leading axes of `like`."""
    return mask.reshape(mask.shape + (1,) * (like.ndim - mask.ndim))
