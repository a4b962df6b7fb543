"""Actions of any space as two flat arrays, with their masks, sampling and validation."""

from typing import Any

import numpy as np
from gymnasium import spaces

from runner.core.spaces import UNBOUNDED, Layout, Leaf, Space
from runner.core.trees import Array, Tree, every, widen

WIDE_BOUND = 10  # a bound beyond this may stand for "no limit"
KNEE = 0.15  # the fraction of such a bound up to which the scale is logarithmic


class InvalidActionError(ValueError):
    """An action is outside its space or is illegal. `where` is its (copy, agent), if known."""

    def __init__(self, problem: str, where: tuple[int, int] | None = None) -> None:
        super().__init__(problem)
        self.where = where


class ActionCodec(Layout):
    """Converts between a learner's flat output and the actions of a space.

    A learner gives `discrete[..., D]`, an index from 0 for each discrete element, and
    `continuous[..., C]`, a number for each element of a Box, where -1 and 1 are its bounds.
    A flat mask `[..., K]` holds the choices of all D discrete elements, one after the other.
    `lead` is always the leading (batch) shape, such as `(E, A)`.

    With `logarithmic`, an element of a Box whose range holds 0 and is wide, such as -100 to 100,
    is scaled by sinh near 0 and linearly beyond. A learner then tries both small and large values.
    """

    def __init__(self, space: Space, logarithmic: bool = False) -> None:
        super().__init__(space)
        discrete_leaves = [leaf for leaf in self.leaves if leaf.discrete]
        self.choices = _concatenated([leaf.choices for leaf in discrete_leaves], np.int64)  # [D]
        self.offsets = np.cumsum(self.choices) - self.choices  # [D]: where each starts in a mask
        self.width = int(self.choices.sum())  # K
        # Whether an action is one index from 0, as in most games, which needs no decoding.
        self._is_index = isinstance(space, spaces.Discrete) and self.leaves[0].starts_at_zero

        boxes = [leaf for leaf in self.leaves if not leaf.discrete]
        self.low = _concatenated([leaf.low for leaf in boxes], np.float64)  # [C]
        self.high = _concatenated([leaf.high for leaf in boxes], np.float64)
        self.continuous_size = len(self.low)  # C
        self._has_low = self.low > -UNBOUNDED
        self._has_high = self.high < UNBOUNDED
        self.bounded = self._has_low & self._has_high
        # An open side lies two units from the other bound, or at -1 and 1 if both are open.
        low = np.where(self._has_low, self.low, np.where(self._has_high, self.high - 2, -1))
        high = np.where(self._has_high, self.high, low + 2)
        # An integer range is widened by 1, or rounding would make its ends half as likely.
        is_integer = _concatenated(
            [np.full(leaf.size, leaf.dtype.kind != "f") for leaf in boxes], bool
        )
        is_wide = (low <= 0) & (high >= 0) & (np.maximum(-low, high) > WIDE_BOUND)
        self.wide = is_wide & self.bounded & ~is_integer & logarithmic  # [C]
        self._has_wide = bool(self.wide.any())
        self.knee = np.maximum(-low, high) * KNEE
        low, high = self._compressed(low), self._compressed(high)
        self.centre = (low + high) / 2
        self.half_range = (high - low + is_integer) / 2

    def decode(self, discrete: Array, continuous: Array) -> Tree:
        """The actions of the space. Continuous actions beyond a bound are clipped to it."""
        elements = self.in_units(continuous) if self.continuous_size else continuous
        return self.assemble(discrete, elements)

    def in_units(self, continuous: Array) -> Array:
        """Continuous actions rescaled from [-1, 1] to the Boxes' own units, without clipping."""
        elements = self.centre + self.half_range * continuous
        return self._expanded(elements) if self._has_wide else elements

    def normalized(self, elements: Array) -> Array:
        """The inverse of `in_units`."""
        half_range = np.where(self.half_range > 0, self.half_range, 1)
        return (self._compressed(elements) - self.centre) / half_range

    def _compressed(self, elements: Array) -> Array:
        """For wide elements: asinh up to the knee, and its tangent beyond."""
        if not self._has_wide:
            return elements
        within = elements.clip(-self.knee, self.knee)
        beyond = (elements - within) / np.hypot(1, self.knee)
        return np.where(self.wide, np.arcsinh(within) + beyond, elements)

    def _expanded(self, compressed: Array) -> Array:
        """The inverse of `_compressed`."""
        knee = np.arcsinh(self.knee)
        within = compressed.clip(-knee, knee)
        beyond = (compressed - within) * np.hypot(1, self.knee)
        return np.where(self.wide, np.sinh(within) + beyond, compressed)

    def assemble(self, discrete: Array, elements: Array) -> Tree:
        """Like `decode`, from the Boxes' elements in their own units."""
        lead = discrete.shape[:-1]
        if self._is_index:
            return discrete.reshape(lead).astype(self.leaves[0].dtype)
        if self.continuous_size:
            elements = elements.clip(self.low, self.high)
        values = []
        discrete_start = box_start = 0
        for leaf in self.leaves:
            if leaf.discrete:
                value = discrete[..., discrete_start : discrete_start + leaf.size]
                if not leaf.starts_at_zero:
                    value = value + leaf.low.ravel()
                discrete_start += leaf.size
            else:
                value = elements[..., box_start : box_start + leaf.size]
                if leaf.dtype.kind != "f":
                    value = np.rint(value)
                box_start += leaf.size
            values.append(value.reshape(lead + leaf.shape).astype(leaf.dtype))
        return self.unflatten(values)

    def encode(self, actions: Tree, rows: int) -> tuple[Array, Array]:
        """The inverse of `decode`: `discrete[rows, D]` and `continuous[rows, C]`."""
        discrete, elements = self.split(actions, rows)
        return discrete, self.normalized(elements).astype(np.float32)

    def split(self, actions: Tree, rows: int) -> tuple[Array, Array]:
        """The inverse of `assemble`."""
        values = [
            value.reshape(rows, *leaf.shape)
            for leaf, value in zip(self.leaves, self.flatten(actions), strict=True)
        ]
        boxes = [
            value.reshape(rows, leaf.size)
            for leaf, value in zip(self.leaves, values, strict=True)
            if not leaf.discrete
        ]
        discrete = self.discrete_indices(values, (rows,))
        elements = np.concatenate([np.zeros((rows, 0)), *boxes], 1)
        return discrete, elements

    def one_hot(self, discrete: Array) -> Array:
        """Booleans `[..., K]`, with one set for each element of `discrete[..., D]`."""
        encoded = np.zeros((*discrete.shape[:-1], self.width), bool)
        np.put_along_axis(encoded, discrete + self.offsets, True, -1)
        return encoded

    def all_legal(self, *lead: int) -> Tree:
        """A mask shaped like the space that allows everything. A Box has `None`."""
        return self.unflatten(
            np.broadcast_to(True, (*lead, leaf.width)) if leaf.discrete else None
            for leaf in self.leaves
        )

    def flat_mask(self, legal: Tree) -> Array:
        """The flat mask of `legal`. An element with no legal choice is left unmasked."""
        parts = [part for part in self.flatten(legal) if part is not None]
        mask = np.concatenate(parts, axis=-1).astype(bool, copy=False)
        if every(mask):
            return mask
        has_legal = np.logical_or.reduceat(mask, self.offsets, axis=-1)
        return mask if every(has_legal) else mask | np.repeat(~has_legal, self.choices, axis=-1)

    def sample(self, rng: np.random.Generator, lead: tuple[int, ...], mask: Array | None) -> Tree:
        """Random actions: uniform over what is legal and bounded, with tails on open sides."""
        continuous = self.random_continuous(rng, lead)
        return self.decode(self.random_discrete(rng, lead, mask), continuous)

    def random_continuous(self, rng: np.random.Generator, lead: tuple[int, ...]) -> Array:
        """`[*lead, C]`: uniform between two bounds, exponential from one, normal with none."""
        shape = (*lead, self.continuous_size)
        if not self.continuous_size:
            return np.zeros(shape)
        continuous = rng.uniform(-1, 1, shape)
        if not every(self.bounded):
            tail = 2 * rng.exponential(size=shape) - 1
            without_low = np.where(self._has_high, -tail, rng.normal(size=shape))
            with_low = np.where(self._has_high, continuous, tail)
            continuous = np.where(self._has_low, with_low, without_low)
        return continuous

    def random_discrete(
        self, rng: np.random.Generator, lead: tuple[int, ...], mask: Array | None
    ) -> Array:
        """Discrete actions `[*lead, D]`, drawn uniformly from the legal ones."""
        if mask is None:
            # With one bound for all, numpy draws several times as fast.
            bound = self.choices[0] if len(self.choices) == 1 else self.choices
            return rng.integers(bound, size=(*lead, len(self.choices)))
        return self.best(np.where(mask, rng.random(mask.shape), -1))

    def best(self, values: Array) -> Array:
        """The argmax `[..., D]` of `values[..., K]` for each element. The first of a tie wins."""
        discrete = np.zeros((*values.shape[:-1], len(self.choices)), np.int64)
        for element, (start, count) in enumerate(zip(self.offsets, self.choices, strict=True)):
            discrete[..., element] = values[..., start : start + count].argmax(-1)
        return discrete

    def check(self, actions: Tree, legal: Tree, acts: Array) -> Tree:
        """Validate `actions[E, A, ...]`, and return them in the space's dtypes.

        They are blank (nearest to zero) where `acts[E, A]` is not set.

        Raises `InvalidActionError` for a wrong shape, a value out of range, or one that
        `legal` forbids, unless that is `None`.
        """
        try:
            values = self.flatten(actions)
        except ValueError as error:
            raise InvalidActionError(f"{error} from its actions") from None
        for index, leaf in enumerate(self.leaves):
            values[index] = _checked(leaf, values[index], acts)
        if legal is not None and self.width:
            self._check_legal(values, self.flat_mask(legal), acts)
        return self.unflatten(values)

    def _check_legal(self, values: list[Array], mask: Array, acts: Array) -> None:
        """Refuse an action, given as its leaves `values`, that `mask[E, A, K]` forbids."""
        if every(mask):
            return
        row_starts = np.arange(0, mask.size, self.width).reshape(*acts.shape, 1)
        allowed = mask.take(row_starts + self.offsets + self.discrete_indices(values, acts.shape))
        where = _first_invalid(allowed | ~acts[..., None])
        if where is not None:
            action = self.unflatten(value[where].tolist() for value in values)
            raise InvalidActionError(f"the action {action} is not legal there", where)

    def discrete_indices(self, values: list[Array], lead: tuple[int, ...]) -> Array:
        """The discrete actions `[*lead, D]`, counted from 0, of the leaves `values`."""
        parts = [
            (value.astype(np.int64) - leaf.low).reshape(*lead, leaf.size)
            for leaf, value in zip(self.leaves, values, strict=True)
            if leaf.discrete
        ]
        return np.concatenate([np.zeros((*lead, 0), np.int64), *parts], axis=-1)


def _concatenated(parts: list[Array], dtype: Any) -> Array:
    return np.concatenate([np.zeros(0), *(part.ravel() for part in parts)]).astype(dtype)


def _first_invalid(valid: Array) -> tuple[int, int] | None:
    """The first (copy, agent) at which `valid[E, A, ...]` is not set, if any."""
    if every(valid):
        return None
    copy, agent = np.argwhere(~valid)[0][:2]
    return int(copy), int(agent)


def _checked(leaf: Leaf, actions: Any, acts: Array) -> Array:
    """One leaf of the actions, checked for its type, shape and bounds."""
    try:
        value = np.asarray(actions)
    except (ValueError, TypeError, RuntimeError):
        value = np.asarray(None)
    if value.dtype.kind not in "biuf":
        raise InvalidActionError(
            f"its actions{leaf.label} are not an array of numbers, but {type(actions).__name__}"
        )
    if value.shape != acts.shape + leaf.shape:
        raise InvalidActionError(
            f"its actions{leaf.label} have the shape {value.shape}, not "
            f"{acts.shape + leaf.shape} (copies, agents, then the shape of one action)"
        )
    if not every(acts):
        value = np.where(widen(acts, value), value, leaf.blank)
    if leaf.dtype.kind == "f":
        value = value.astype(leaf.dtype)  # 0.1 must pass a bound that is 0.1 in float32
    valid = (value >= leaf.low) & (value <= leaf.high)
    if value.dtype.kind == "f":
        valid &= np.isfinite(value)
        if leaf.dtype.kind != "f":
            valid &= value == np.rint(value)
    where = _first_invalid(valid)
    if where is not None:
        kind = "numbers" if leaf.dtype.kind == "f" else "whole numbers"
        raise InvalidActionError(
            f"the action{leaf.label} {value[where].tolist()} is outside the action space, which "
            f"has {kind} from {leaf.low.tolist()} to {leaf.high.tolist()}",
            where,
        )
    return value.astype(leaf.dtype, copy=False)
