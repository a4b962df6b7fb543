"""One agent of an outside game: its observations and masks into arrays, its actions out of them."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.core.errors import RunError
from runner.core.spaces import Layout, Space
from runner.core.trees import Array, tree_leaves

MASK = "action_mask"


class Seat:
    """Takes a mask from the observation or the info, and keeps it out of what the agent sees."""

    def __init__(self, agent: Hashable, column: int, observations: Space, actions: Space) -> None:
        self.agent, self.column = agent, column
        self.actions = Layout(actions)
        self._unwrap = False
        if isinstance(observations, spaces.Dict) and MASK in observations.spaces:
            rest = {key: space for key, space in observations.spaces.items() if key != MASK}
            self._unwrap = list(rest) == ["observation"]
            observations = rest["observation"] if self._unwrap else spaces.Dict(rest)
        self.seen = Layout(observations)
        self._blank = self.seen.flatten(self.seen.blank())

    def attach(self, obs: list[Array], legal: list[Array | None], place: int) -> None:
        """Write from now on into column `place` of the group's arrays, which come by leaf."""
        self._place = place
        self._obs = [array[:, place] for array in obs]
        self._legal = [array[:, place] for array in legal if array is not None]

    def clear(self, row: int) -> None:
        for array, blank in zip(self._obs, self._blank, strict=True):
            array[row] = blank

    def show(self, row: int, obs: Any, info: Any) -> None:
        mask = obs.get(MASK) if isinstance(obs, Mapping) else None
        if mask is None and isinstance(info, Mapping):
            mask = info.get(MASK)
        if self._unwrap and isinstance(obs, Mapping):
            obs = obs.get("observation")
        write(self.seen, self._obs, row, obs, f"observation for {self.agent!r}")
        if mask is None:
            for array in self._legal:
                array[row] = True
        elif self._legal:
            self._write_mask(row, mask)

    def show_last(self, row: int, obs: Any) -> None:
        """Nothing is learned from a terminated agent's observation, and games are lax about it."""
        with suppress(RunError):
            self.show(row, obs, None)

    def action(self, chosen: list[Array], row: int) -> Any:
        """This agent's action, as its space's `sample` would give it."""
        values = []
        for leaf, array in zip(self.actions.leaves, chosen, strict=True):
            value = array[row, self._place, ...]
            values.append(value.item() if leaf.discrete and not leaf.shape else value.copy())
        return self.actions.unflatten(values)

    def _write_mask(self, row: int, mask: Any) -> None:
        """The mask may be nested like the action space, or be all its discrete parts in a row."""
        nested = isinstance(self.actions.space, spaces.Dict) and isinstance(mask, Mapping)
        try:
            parts = self.actions.flatten(mask) if nested else mask
            if isinstance(parts, np.ndarray):
                flat = parts.ravel()
            else:
                flat = np.concatenate([np.ravel(part) for part in tree_leaves(parts)])
        except ValueError as error:
            raise RunError(
                f"The game's action mask for {self.agent!r} is wrong: {error}."
            ) from None
        width = sum(array.shape[1] for array in self._legal)
        if len(flat) != width:
            raise RunError(
                f"The game's action mask for {self.agent!r} has {len(flat)} entries, but its "
                f"action space {self.actions.space} has {width} choices."
            )
        for array in self._legal:
            array[row], flat = flat[: array.shape[1]], flat[array.shape[1] :]


def write(layout: Layout, arrays: list[Array], row: int, value: Any, what: str) -> None:
    """Copy one member of a space into `arrays[leaf][row]`, or say how it breaks the space."""
    try:
        for leaf, array, part in zip(layout.leaves, arrays, layout.flatten(value), strict=True):
            part = np.asarray(part)
            if part.dtype.kind not in "biuf":
                raise ValueError(f"{leaf.label or 'it'} is {part.tolist()!r}")
            if part.shape != leaf.shape and not part.size == leaf.size == 1:
                raise ValueError(
                    f"{leaf.label or 'it'} has the shape {part.shape}, not {leaf.shape}"
                )
            if leaf.discrete and ((part < leaf.low) | (part > leaf.high)).any():
                raise ValueError(f"{leaf.label or 'it'} is {part.tolist()}, which is out of range")
            array[row] = part.reshape(leaf.shape)
    except ValueError as error:
        raise RunError(
            f"The game's {what} does not fit its space {layout.space}: {error}."
        ) from None
