"""A Gymnasium space, compiled into a flat list of leaves, and its description as JSON."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from runner.core.errors import InputError
from runner.core.trees import Array, Tree

Space: TypeAlias = spaces.Space[Any]

# Games write "no bound" as the largest float or integer as often as they write infinity.
UNBOUNDED = 1e9
MOST_LEAVES, DEEPEST, MOST_NUMBERS = 10_000, 32, 10_000_000


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array of a space. `low` and `high` are inclusive, and shaped like it."""

    path: tuple[Any, ...]
    dtype: np.dtype[Any]
    low: Array
    high: Array
    discrete: bool
    binary: bool  # whether it is a MultiBinary

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @cached_property
    def size(self) -> int:
        return self.low.size

    @cached_property
    def choices(self) -> Array:
        """The number of values that each element of a discrete leaf can take, flattened."""
        return (self.high.astype(np.int64) - self.low + 1).ravel()

    @cached_property
    def width(self) -> int:
        """Of a discrete leaf's mask."""
        return int(self.choices.sum())

    @cached_property
    def blank(self) -> Array:
        """Its value that is nearest to zero."""
        return np.clip(0, self.low, self.high)

    @property
    def label(self) -> str:
        """Where the leaf is, as in `['move'][0]`; empty if the space is not nested."""
        return "".join(f"[{key!r}]" for key in self.path)


class Layout:
    """The leaves of a space in a fixed order, which does not depend on the order of keys."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.leaves = tuple(islice(_leaves(space, ()), MOST_LEAVES + 1))
        size = sum(
            own.choices.sum(dtype=float) if own.discrete else own.size for own in self.leaves
        )
        if len(self.leaves) > MOST_LEAVES or size > MOST_NUMBERS:
            raise _too_large()
        self.nested = isinstance(space, spaces.Dict | spaces.Tuple)
        self.box = (space.shape, space.dtype) if isinstance(space, spaces.Box) else None

    def flatten(self, tree: Tree, batched: bool = True) -> list[Any]:
        """The value of each leaf. Raises `ValueError` if the tree lacks one."""
        if not self.nested:
            return [tree]
        values = []
        for leaf in self.leaves:
            value = tree
            try:
                for key in leaf.path:
                    if batched and isinstance(value, np.ndarray) and value.ndim > 1:
                        raise TypeError  # it could be indexed, but along the copies
                    value = value[key]
            except (LookupError, TypeError):
                raise ValueError(f"the part {leaf.label} is missing") from None
            values.append(value)
        return values

    def unflatten(self, values: Iterable[Any]) -> Tree:
        return _assemble(self.space, iter(values)) if self.nested else next(iter(values))

    def blank(self, *lead: int) -> Tree:
        """A batch of the member of the space that is nearest to zero."""
        return self.unflatten(
            [np.full(lead + leaf.shape, leaf.blank, leaf.dtype) for leaf in self.leaves]
        )


def _too_large() -> InputError:
    return InputError(
        f"A space of the game is too large: it may have {MOST_LEAVES:,} arrays, nested {DEEPEST} "
        f"deep, and {MOST_NUMBERS:,} numbers with its discrete parts one-hot. Wrap the game."
    )


def _children(space: "spaces.Dict | spaces.Tuple[Any]") -> list[tuple[Any, Space]]:
    if isinstance(space, spaces.Tuple):
        return list(enumerate(space.spaces))
    return sorted(space.spaces.items(), key=lambda item: str(item[0]))


def _leaves(space: Space, path: tuple[Any, ...]) -> Iterator[Leaf]:
    if len(path) > DEEPEST:
        raise _too_large()
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in _children(space):
            yield from _leaves(child, (*path, key))
        return
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.Discrete):
        low, high = space.start, space.start + (space.n - 1)
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + (space.nvec - 1)
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, space.dtype), np.ones(space.shape, space.dtype)
    else:
        raise InputError(
            f"The game uses the space {space}, which is not supported: spaces must have a fixed "
            "size. Wrap the game so that it uses Box, Discrete, MultiDiscrete or MultiBinary, "
            "alone or nested in Tuple and Dict."
        )
    kind = not isinstance(space, spaces.Box), isinstance(space, spaces.MultiBinary)
    yield Leaf(path, np.dtype(space.dtype), np.asarray(low), np.asarray(high), *kind)


def _assemble(space: Space, values: Iterator[Any]) -> Tree:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(child, values) for key, child in _children(space)}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(child, values) for child in space.spaces)
    return next(values)


def describe(space: Space) -> dict[str, Any]:
    """The space as strict JSON. Equal spaces, and only those, have equal descriptions."""
    kind = next(c.__name__ for c in type(space).__mro__ if c.__module__.startswith("gymnasium."))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return {"type": kind, "parts": [[key, describe(part)] for key, part in _children(space)]}
    (leaf,) = _leaves(space, ())
    return {
        "type": kind,
        "shape": list(leaf.shape),
        "dtype": leaf.dtype.name,
        "low": _bound(leaf.low),
        "high": _bound(leaf.high),
    }


def rebuild(description: dict[str, Any]) -> Space:
    """The inverse of `describe`."""
    kind = description["type"]
    if "parts" in description:
        parts = {key: rebuild(part) for key, part in description["parts"]}
        return spaces.Dict(parts) if kind == "Dict" else spaces.Tuple(parts.values())
    shape, dtype = tuple(description["shape"]), np.dtype(description["dtype"]).type
    low, high = (
        np.resize(np.array(description[side], object).astype(dtype), shape)
        for side in ("low", "high")
    )
    if kind == "Box":
        return spaces.Box(low, high, shape, dtype)
    if kind == "Discrete":
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low), dtype=dtype)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(high - low + 1, dtype, start=low)
    return spaces.MultiBinary(shape)


def _bound(bound: Array) -> Any:
    """One value if all elements share it, else a flat list. Infinities are written as text."""
    uniform = bound.size > 0 and (bound == bound.flat[0]).all()
    values = (bound.ravel()[:1] if uniform else bound.ravel()).tolist()
    values = [value if math.isfinite(value) else str(value) for value in values]
    return values[0] if uniform else values


def summarize(description: dict[str, Any]) -> str:
    """A described space in a few characters, for tables and messages."""
    kind = description["type"]
    if "parts" in description:
        parts = [
            (f"{key}=" if kind == "Dict" else "") + summarize(part)
            for key, part in description["parts"]
        ]
        return f"{kind}({', '.join(parts)})"
    low, high = description["low"], description["high"]
    if kind == "Discrete":
        return f"Discrete({high - low + 1}{f', start={low}' if low else ''})"
    size = "x".join(map(str, description["shape"])) or "scalar"
    if kind == "MultiBinary" or not all(isinstance(b, int | float) for b in (low, high)):
        return f"{kind}({size})"
    return f"{kind}({size}, {low:g} to {high:g})"
