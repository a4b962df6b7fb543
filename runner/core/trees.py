"""Arrays nested in dicts, tuples and lists, with `None` for an absent part."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Tree: TypeAlias = Any


def tree_map(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the matching arrays of trees that have the same structure."""
    if tree is None:
        return None
    if isinstance(tree, dict):
        return {k: tree_map(function, v, *(o[k] for o in others)) for k, v in tree.items()}
    if isinstance(tree, tuple | list):
        parts = [tree_map(function, *part) for part in zip(tree, *others, strict=True)]
        return tree._make(parts) if hasattr(tree, "_make") else type(tree)(parts)
    return function(tree, *others)


def tree_leaves(tree: Tree) -> Iterator[Any]:
    if isinstance(tree, dict | tuple | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from tree_leaves(part)
    elif tree is not None:
        yield tree


def take(tree: Tree, rows: Any) -> Tree:
    """Index every array along its first axis."""
    return tree_map(lambda array: array[rows], tree)


def widen(mask: Array, like: Array) -> Array:
    """Give `mask` trailing axes, so that it broadcasts over the leading axes of `like`."""
    return mask.reshape(mask.shape + (1,) * (like.ndim - mask.ndim))
