"""Finds the values of a game that contradict its spaces, and says how to mend them.

A run refuses what the space's type cannot hold, and a discrete value that is no choice. It allows
a value beyond the bounds of a Box, which real games give and learners can take.
"""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.core.padded import Padded, PaddedGraph, PaddedSequence
from runner.core.spaces import Leaf, Space, path_label
from runner.core.trees import Array, every

log = logging.getLogger(__name__)

NUMBER_KINDS = "biuf"  # of numpy's types
FLOAT64_NOISE = 1e-14  # a relative change below this is the rounding of the game's own arithmetic
FIRST_SAMPLES = 256  # a `RoundingWatch` looks at each of these,
SAMPLE_EVERY = 101  # and then at one in so many: a prime, so as to meet every copy and tick
MIN_SAMPLES = 32  # before it judges
MIN_LOST_CHANGES = 6


def misfits(leaf: Leaf, values: Array) -> Array | None:
    """Flags the `values[..., *leaf.shape]` that a run refuses. `None` if there are none."""
    if leaf.dtype.kind == "f" or (values.dtype == leaf.dtype and not leaf.discrete):
        return None
    low, high = leaf.limits
    fits = (values >= low) & (values <= high)
    if values.dtype.kind == "f":
        fits &= values == np.rint(values)
    return None if every(fits) else ~fits


def first(flags: Array) -> tuple[int, ...]:
    """The index of the first flag that is set."""
    return tuple(np.argwhere(flags)[0].tolist())


def describe_misfit(name: str, leaf: Leaf, value: Any, element: tuple[int, ...]) -> str:
    """The fault and its fix. `name` is such as `observation['map'] of 'red_0'`.

    `value` is the numpy scalar that the game gave at the index `element` of the leaf.
    """
    found = f"{name} has {value!s}{_at(element)}"
    if leaf.dtype.kind != "f" and value != np.rint(value):
        return (
            f"{found}, which is outside its space of whole numbers: the space declares "
            f"{leaf.dtype}, but the game gave {value.dtype}. Give whole numbers, or declare a Box "
            "of floats with the true bounds."
        )
    kind = "numbers" if leaf.dtype.kind == "f" else "whole numbers"
    bounds = f"{kind} from {leaf.low[element]!s} to {leaf.high[element]!s}"
    if leaf.discrete or misfits(leaf, np.asarray(value)) is None:
        fix = "Correct the value, or widen the space."
        return f"{found}, which is outside its space of {bounds}. {fix}"
    return (
        f"{found}, which is outside its space of {bounds}: the space declares {leaf.dtype}, but "
        f"the game gave {value.dtype}. Correct the value, or give the space a wider dtype."
    )


def warn_of_undeclared(name: str, space: Space, value: Any, allowed: tuple[Any, ...] = ()) -> None:
    """Warn if a nested value has parts that its space lacks, but for the `allowed` entries."""
    labels = [path_label(path) for path in _undeclared(space, value) if path[0] not in allowed]
    if labels:
        log.warning(
            "The game's %s has %s, which its space lacks, so no team sees it. Add it to the space.",
            name,
            ", ".join(labels),
        )


def _undeclared(space: Space, value: Any) -> Iterator[tuple[Any, ...]]:
    """The paths of the parts of `value` that `space` lacks."""
    declared: Mapping[Any, Space]
    given: Mapping[Any, Any]
    if isinstance(space, Padded) and not space.is_padded(value):
        declared, given = _unpadded_parts(space, value)
    elif isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        declared, given = space.spaces, value
    elif isinstance(space, spaces.Tuple) and np.iterable(value):
        declared, given = dict(enumerate(space.spaces)), dict(enumerate(value))
    else:
        return
    for key, part in given.items():
        if key in declared:
            yield from ((key, *path) for path in _undeclared(declared[key], part))
        else:
            yield (key,)


def _unpadded_parts(space: Padded, value: Any) -> tuple[Mapping[Any, Space], dict[Any, Any]]:
    """The declared and the given parts of an outside game's Sequence or Graph.

    Of items that come one by one, the first stands for all.
    """
    if isinstance(space, PaddedSequence) and space.stack:
        return space.spaces, {"items": value}
    if not isinstance(value, tuple | list) or not value:
        return {}, {}
    if isinstance(space, PaddedGraph):
        parts = zip(("nodes", "edges"), value, strict=False)
        return space.spaces, {name: part for name, part in parts if part is not None}
    return space.spaces, {"items": value[0]}


def may_round(leaf: Leaf, dtype: np.dtype[Any]) -> bool:
    """Whether values of that type can lose digits in a leaf of floats."""
    size = leaf.dtype.itemsize
    return leaf.dtype.kind == "f" and size < 8 and size <= dtype.itemsize and leaf.dtype != dtype


class Sampler:
    """Picks the calls on which a costly check runs: the first ones, and then a few."""

    def __init__(self) -> None:
        self.calls = 0

    def is_due(self) -> bool:
        self.calls += 1
        return self.calls <= FIRST_SAMPLES or self.calls % SAMPLE_EVERY == 0


class RoundingWatch:
    """Warns once if a cast to the leaf's type hides most changes of one of its elements.

    A float64 value in a float32 Box is common and harmless, unless it is such as 1e10 + 1.
    """

    def __init__(self, name: str, leaf: Leaf) -> None:
        self.name = name
        self.leaf = leaf
        self.has_warned = False
        self._samples = 0
        self._last = np.zeros(leaf.shape)
        # For each element, the changes from one sample to the next that the cast hid and kept.
        self._lost = np.zeros(leaf.shape, int)
        self._kept = np.zeros(leaf.shape, int)

    def see(self, values: Array) -> None:
        """Take one more sample of the leaf, as the game gave it."""
        if self.has_warned:
            return
        values = np.array(values, np.float64)
        last, self._last = self._last, values
        self._samples += 1
        if self._samples == 1:
            return
        with np.errstate(all="ignore"):  # infinities are another check's
            changed = abs(values - last) > FLOAT64_NOISE * abs(values)
            looks_same = values.astype(self.leaf.dtype) == last.astype(self.leaf.dtype)
        self._lost += changed & looks_same
        self._kept += ~looks_same
        hidden = (self._lost >= MIN_LOST_CHANGES) & (self._lost > self._kept) & changed & looks_same
        if self._samples >= MIN_SAMPLES and hidden.any():
            self._warn(values, first(hidden))

    def _warn(self, values: Array, element: tuple[int, ...]) -> None:
        self.has_warned = True
        log.warning(
            "The game's %s has values near %.3g%s, whose changes are too fine for the %s that its "
            "space declares, so learners may not see them. Give the space dtype=np.float64.",
            self.name,
            values[element],
            _at(element),
            self.leaf.dtype,
        )


def _at(element: tuple[int, ...]) -> str:
    return f" at {list(element)}" if element else ""
