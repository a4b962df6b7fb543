"""Reads an outside game's action masks, in any of the forms that games give them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.core.spaces import Layout, Leaf
from runner.core.trees import tree_leaves


class MaskReader:
    """Converts one agent's action mask to a row for each discrete leaf of its action space.

    A mask is nested like the action space, or is flat: all its discrete parts in one row.
    A nested one may leave parts out, and may mask a MultiBinary as Gymnasium does: an element
    must be 0 at 0, must be 1 at 1, and is free at 2. Booleans say which may be 1.
    """

    def __init__(self, actions: Layout) -> None:
        self.space = actions.space
        self.leaves = [leaf for leaf in actions.leaves if leaf.discrete]
        self.widths = [leaf.width for leaf in self.leaves]
        # A flat mask follows the order in which the game lists its keys; the layout need not.
        slices = {}
        start = 0
        for leaf in sorted(self.leaves, key=lambda leaf: _declared_order(self.space, leaf)):
            slices[leaf] = slice(start, start + leaf.width)
            start += leaf.width
        self.slices = [slices[leaf] for leaf in self.leaves]

    def __call__(self, mask: Any) -> list[Any]:
        """A row, or `True`, for each discrete leaf. Raises `ValueError` if the mask is unfit."""
        if mask is None:
            return [True] * len(self.leaves)
        if isinstance(self.space, spaces.Dict | spaces.Tuple) and _is_nested(mask):
            parts = [_part_for(leaf, mask) for leaf in self.leaves]
            if all(part is None for part in parts):
                raise ValueError("it names no part of the action")
            return list(map(_as_row, self.leaves, self.widths, parts))
        if len(self.leaves) == 1:
            return [_as_row(self.leaves[0], self.widths[0], mask)]
        row = _as_row(None, sum(self.widths), mask)
        return [row[leaf_slice] for leaf_slice in self.slices]


def _declared_order(space: Any, leaf: Leaf) -> list[int]:
    """A sort key: the leaf's path, with each key replaced by its index in the game's space."""
    indices = []
    for key in leaf.path:
        indices.append(list(space.spaces).index(key) if isinstance(space, spaces.Dict) else key)
        space = space[key]
    return indices


def _is_nested(mask: Any) -> bool:
    if isinstance(mask, np.ndarray):
        return False
    return not isinstance(mask, list | tuple) or not all(map(np.isscalar, mask))


def _part_for(leaf: Leaf, mask: Any) -> Any:
    """The leaf's part of a nested mask, or `None` if that is left out."""
    for key in leaf.path:
        if mask is None:
            return None
        try:
            mask = mask.get(key) if isinstance(mask, Mapping) else mask[key]
        except (IndexError, TypeError):
            raise ValueError(f"it has no part {leaf.label}") from None
    return mask


def _as_row(leaf: Leaf | None, width: int, mask: Any) -> Any:
    """Flatten the mask of one leaf, or of all if `leaf` is `None`, to `width` entries."""
    if mask is None:
        return True
    parts = [np.ravel(part) for part in tree_leaves(mask)] if _is_nested(mask) else None
    row = np.concatenate(parts) if parts else np.ravel(mask)
    # A mask that is added to logits has large negative entries. The usual int8 cannot hold them.
    if row.itemsize > 1 and row.dtype.kind in "fi" and row.min(initial=0) < 0:
        raise ValueError("it has a negative entry. Give 1 for a legal choice, and 0 for any other")
    if leaf is not None and leaf.binary and len(row) == leaf.size:
        may_be_0 = (row != 1) | (row.dtype == bool)
        may_be_1 = row != 0
        return np.stack([may_be_0, may_be_1], axis=1).ravel()
    if len(row) != width:
        label = (leaf and leaf.label) or "it"
        raise ValueError(f"{label} has {len(row)} entries for {width} choices")
    return row
