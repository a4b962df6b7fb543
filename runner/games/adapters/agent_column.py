"""Converts one agent's observations, masks and actions between an outside game and arrays."""

import reprlib
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium import spaces

from runner.core.errors import RunError
from runner.core.misfits import (
    NUMBER_KINDS,
    RoundingWatch,
    Sampler,
    describe_misfit,
    first,
    may_round,
    misfits,
    warn_of_undeclared,
)
from runner.core.padded import Padded
from runner.core.spaces import Layout, Leaf, Space, in_declared_order
from runner.core.spec import Spec
from runner.core.trees import Array, Tree, tree_map
from runner.games.adapters.masks import MaskReader
from runner.games.adapters.padding import TooManyError, name_of_part, padder_for

MASK = "action_mask"
OBSERVATION_KEYS = ("observation", "observations", "obs")  # usual keys of the observation proper

# Each agent's observation and each game's state has leaves of its own, and so its own watches.
_WATCHES: WeakKeyDictionary[Leaf, tuple[Sampler, RoundingWatch]] = WeakKeyDictionary()


class AgentColumn:
    """One agent's column in the batched arrays of an outside game.

    With `strips_entries`, it keeps the action mask and the global state out of the agent's
    observation. `seen` is the layout of what remains.
    """

    def __init__(
        self, declared: Spec, agent: Hashable, state_entry: str | None, strips_entries: bool = False
    ) -> None:
        self.agent = agent
        self.column = declared.agents.index(agent)
        self.actions = Layout(declared.action_spaces[agent])
        self._obs_label = f"observation{{part}} of {agent!r}"
        self._has_masks = False
        self._is_single_discrete = isinstance(self.actions.space, spaces.Discrete)
        self.read_mask = MaskReader(self.actions)
        self.unwrap: str | None = None  # the entry that is the observation proper
        self.state_space: Space | None = None
        space = declared.observation_spaces[agent]
        self._declared_space = space
        self._state_entry = state_entry
        self._awaits_first_obs = True
        if strips_entries and isinstance(space, spaces.Dict) and not isinstance(space, Padded):
            space = self._strip_mask_and_state(space, state_entry, len(declared.agents))
        self.seen = Layout(space)
        self._pad = padder_for(space, self._obs_label)
        self._blank = self.seen.flatten(self.seen.blank())

    def _strip_mask_and_state(
        self, space: spaces.Dict, state_entry: str | None, agent_count: int
    ) -> Space:
        """The space without those entries. Sets `state_space` and `unwrap` where they apply."""
        entries = {key: part for key, part in space.spaces.items() if key != MASK}
        obs_keys = [key for key in entries if key != state_entry]
        is_wrapped = len(obs_keys) == 1 and obs_keys[0] in OBSERVATION_KEYS
        # Beside other entries, a lone agent's "state" is usually proprioception, and so is kept.
        if obs_keys and state_entry in entries and (is_wrapped or agent_count > 1):
            self.state_space = entries.pop(state_entry)
        if len(entries) == len(space):
            return space
        if is_wrapped:
            self.unwrap = obs_keys[0]
            return entries[self.unwrap]
        return spaces.Dict(entries)

    def attach(self, obs: list[Array], legal: list[Array | None], index: int) -> None:
        """Write from now on into column `index` of the group's arrays, which come by leaf."""
        self._index_in_group = index
        self._obs = [array[:, index] for array in obs]
        self._legal = [array[:, index] for array in legal if array is not None]

    def clear(self, row: int) -> None:
        for array, blank in zip(self._obs, self._blank, strict=True):
            array[row] = blank
        for array in self._legal:
            array[row] = True

    def show(self, row: int, obs: Any, info: Any) -> None:
        """Write the observation, and the mask that it or the info holds, for copy `row`."""
        if self._awaits_first_obs:
            self._awaits_first_obs = False
            if self._index_in_group == 0:  # one warning for a group is enough
                name = f"observation of {self.agent!r}"
                warn_of_undeclared(name, self._declared_space, obs, (MASK, self._state_entry))
        mask = find_entry(MASK, obs, info)
        if self.unwrap and isinstance(obs, Mapping):
            obs = obs.get(self.unwrap)
        if self._pad:
            obs = self._pad(obs)
        write_row(self.seen, self._obs, row, obs, self._obs_label)
        self._has_masks = self._has_masks or mask is not None
        if not self._has_masks:  # every action is still legal
            return
        try:
            parts = self.read_mask(mask) if self._legal else []
        except ValueError as error:
            raise RunError(
                f"The game's action mask for {self.agent!r} does not fit its action space "
                f"{self.actions.space}: {error}."
            ) from None
        for array, part in zip(self._legal, parts, strict=True):
            array[row] = part

    def show_terminal(self, row: int, obs: Any) -> None:
        """Write a terminated agent's observation, unless it does not fit.

        Nothing is learned from it, and games are lax about it.
        """
        try:
            self.show(row, obs, None)
        except TooManyError:  # it does fit the game's own space
            raise
        except RunError:
            pass

    def action(self, group_actions: list[Array], row: int) -> Any:
        """This agent's action in copy `row`, as its space's `sample` would give it."""
        if self._is_single_discrete:
            return group_actions[0][row, self._index_in_group]
        values = []
        for leaf, array in zip(self.actions.leaves, group_actions, strict=True):
            value = array[row, self._index_in_group, ...]
            values.append(value[()] if leaf.discrete and not leaf.shape else value.copy())
        return in_declared_order(self.actions.space, self.actions.unflatten(values))


def seat_arrays(
    spec: Spec, seats: Mapping[Any, AgentColumn], copies: int
) -> tuple[list[Tree], list[Tree]]:
    """Allocate observations and masks for each group, which its seats write into from now on."""
    observations, masks = [], []
    for group in spec.groups:
        obs = group.observations.blank(copies, len(group.agents))
        legal = tree_map(np.array, group.actions.all_legal(copies, len(group.agents)))
        obs_leaves = group.observations.flatten(obs)
        legal_leaves = group.actions.flatten(legal)
        for index, agent in enumerate(group.agents):
            seats[agent].attach(obs_leaves, legal_leaves, index)
        observations.append(obs)
        masks.append(legal)
    return observations, masks


def find_entry(name: str | None, *containers: Any) -> Any:
    """The entry of that name in the first of `containers` that has one."""
    for container in containers:
        kind = type(container)  # isinstance of a Mapping takes longer than all the rest
        is_mapping = kind is dict or (kind is not np.ndarray and isinstance(container, Mapping))
        if is_mapping and container.get(name) is not None:
            return container[name]
    return None


def write_row(layout: Layout, arrays: list[Array], row: int, value: Any, label: str) -> None:
    """Copy one member of a space into `arrays[leaf][row]`, or raise if it does not fit.

    `label` names the value in messages. A leaf's path goes in place of its `{part}`, or after it.
    """
    if type(value) is np.ndarray and (value.shape, value.dtype) == layout.box:
        arrays[0][row] = value  # the usual case, in a fifth of the time
        return
    try:
        parts = layout.flatten(value, batched=False)
    except ValueError as error:
        raise RunError(
            f"The game's {label.replace('{part}', '')} does not fit its space {layout.space}: "
            f"{error}. Give every part that the space has."
        ) from None
    for leaf, array, part in zip(layout.leaves, arrays, parts, strict=True):
        array[row] = _checked(leaf, part, label)


def _checked(leaf: Leaf, part: Any, label: str) -> Array:
    """The value of one leaf, as an array that the leaf's type can hold."""
    try:
        values = np.asarray(part)
    except ValueError:  # a ragged list
        values = np.asarray(None)
    if values.dtype.kind not in NUMBER_KINDS:
        raise RunError(
            f"The game's {name_of_part(label, leaf.path)} is {reprlib.repr(part)}. Give numbers, "
            f"in the shape {leaf.shape} of its space."
        )
    if values.shape != leaf.shape:
        if not values.size == leaf.size == 1:
            raise RunError(
                f"The game's {name_of_part(label, leaf.path)} has the shape {values.shape}, "
                f"not {leaf.shape} as its space declares. Correct the value or the space."
            )
        values = values.reshape(leaf.shape)
    if may_round(leaf, values.dtype):
        if leaf not in _WATCHES:
            # The watch gets a copy of the leaf, since a value that holds its key is never freed.
            _WATCHES[leaf] = Sampler(), RoundingWatch(name_of_part(label, leaf.path), replace(leaf))
        sampler, watch = _WATCHES[leaf]
        if sampler.is_due():
            watch.see(values)
    elif (unfit := misfits(leaf, values)) is not None:
        element = first(unfit)
        fault = describe_misfit(name_of_part(label, leaf.path), leaf, values[element], element)
        raise RunError(f"The game's {fault}")
    return values
