"""Checks the raw observations that a loaded policy is given, and batches them into a view."""

import reprlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from runner.core.errors import InputError, RunError, suggest
from runner.core.misfits import NUMBER_KINDS, first
from runner.core.padded import Padded, outermost
from runner.core.spaces import Layout, Space, in_declared_order
from runner.core.spec import Spec
from runner.core.trees import Array, Tree, every, tree_map
from runner.core.view import View
from runner.games.adapters.agent_column import (
    MASK,
    OBSERVATION_KEYS,
    AgentColumn,
    find_entry,
    seat_arrays,
    write_row,
)
from runner.games.adapters.padding import name_of_part, padder_for


class ObservationError(RunError, InputError):
    """A policy was given something that does not fit. `field` is such as `observations.red_0`."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(field, message)
        self.field = field
        self.message = message

    def __str__(self) -> str:
        return self.message


class AgentRow(NamedTuple):
    """What one agent has observed, as an array for each leaf of its spaces."""

    obs: list[Array]
    legal: list[Array]  # for the discrete leaves of its action
    has_mask: bool


class Observed(NamedTuple):
    """The checked observations of one episode on one step."""

    rows: dict[str, AgentRow]  # of the agents that act
    ids: dict[str, Hashable] | None  # as the caller has written them; None for a bare observation

    def keyed(self, by_agent: Mapping[str, Any]) -> Any:
        """A result in the form of the observations: by the caller's ids, or bare."""
        if self.ids is None:
            return next(iter(by_agent.values()))
        return {self.ids[agent]: value for agent, value in by_agent.items()}


class ObservationReader:
    """Reads the observations of the agents of `spec`, whose ids are strings. Not thread-safe."""

    def __init__(self, spec: Spec, strict: bool) -> None:
        self.spec = spec
        self.strict = strict
        self.seats = {str(agent): AgentColumn(spec, agent, None) for agent in spec.agents}
        self._places = {  # each agent's group, and its number within that
            str(agent): (index, number)
            for index, group in enumerate(spec.groups)
            for number, agent in enumerate(group.agents)
        }
        self._scratch = self._by_leaf(*seat_arrays(spec, self.seats, 1))  # the seats write here

    def read(self, observations: Any, infos: Any = None) -> Observed:
        """Raises `ObservationError` for anything that does not fit, and changes no episode."""
        if isinstance(observations, Observed):
            return observations
        if self._is_bare(observations):
            (agent,) = self.seats
            return Observed({agent: self._read_agent(agent, observations, infos)}, None)
        ids = self._own_ids(observations)
        infos = self._checked_infos(infos)
        rows = {
            agent: self._read_agent(agent, observations[key], infos.get(agent))
            for agent, key in ids.items()
        }
        return Observed(rows, ids)

    def view(
        self, observed: Sequence[Observed], earlier: Sequence[Mapping[str, AgentRow]], first: Array
    ) -> View:
        """The view with a copy for each episode.

        An agent that does not act shows its `earlier` row, if any.
        """
        spec, copies = self.spec, len(observed)
        obs, legal = [], []
        for group in spec.groups:
            lead = copies, len(group.agents)
            obs.append(group.observations.blank(*lead))
            masks = group.actions.flatten(group.actions.all_legal(*lead))
            legal.append(group.actions.unflatten(m if m is None else m.copy() for m in masks))
        arrays = self._by_leaf(obs, legal)
        acts = np.zeros((copies, len(spec.agents)), bool)
        for copy, (now, before) in enumerate(zip(observed, earlier, strict=True)):
            for agent, row in {**before, **now.rows}.items():
                index, number = self._places[agent]
                obs_leaves, legal_leaves = arrays[index]
                for array, value in zip(
                    obs_leaves + legal_leaves, row.obs + row.legal, strict=True
                ):
                    array[copy, number] = value
                acts[copy, self.seats[agent].column] = agent in now.rows
        return View(spec.join(obs), acts, acts, spec.join(legal), first=first, test=True)

    def actions(self, actions: Tree, observed: Sequence[Observed]) -> list[Any]:
        """For each episode, its part of the team's `actions[E, A, ...]`, as a game takes it."""
        leaves = self.spec.flat_actions(actions)

        def action_of(agent: str, copy: int) -> Any:
            return tree_map(_plain, self.seats[agent].action(leaves[agent], copy))

        return [
            now.keyed({agent: action_of(agent, copy) for agent in now.rows})
            for copy, now in enumerate(observed)
        ]

    def numbers(self, by_group: Sequence[Array], observed: Sequence[Observed]) -> list[Any]:
        """For each episode, its part of each group's `[E, A]`, as a float for each agent."""
        return self._by_agent(by_group, observed, lambda _, value: float(value))

    def choices(self, by_group: Sequence[Array], observed: Sequence[Observed]) -> list[Any]:
        """As `numbers`, for `[E, A, K]`. A row is nested as the action is, with None for a Box."""
        return self._by_agent(by_group, observed, _by_part)

    def _by_agent(
        self,
        by_group: Sequence[Array],
        observed: Sequence[Observed],
        convert: Callable[[Layout, Array], Any],
    ) -> list[Any]:
        def value_of(agent: str, copy: int) -> Any:
            index, number = self._places[agent]
            return convert(self.seats[agent].actions, by_group[index][copy, number])

        return [
            now.keyed({agent: value_of(agent, copy) for agent in now.rows})
            for copy, now in enumerate(observed)
        ]

    def _by_leaf(self, obs: list[Tree], legal: list[Tree]) -> list[tuple[list[Array], list[Array]]]:
        """For each group, the arrays of its observations and those of its masks."""
        return [
            (
                group.observations.flatten(group_obs),
                [mask for mask in group.actions.flatten(group_legal) if mask is not None],
            )
            for group, group_obs, group_legal in zip(self.spec.groups, obs, legal, strict=True)
        ]

    def _is_bare(self, observations: Any) -> bool:
        """Whether it is the observation of a team's only agent, and not a dict by agent."""
        if len(self.seats) > 1:
            return False
        if not isinstance(observations, Mapping):
            return True
        ((agent, seat),) = self.seats.items()
        parts = _part_keys(seat)
        by_id = [value for key, value in observations.items() if str(key) == agent]
        if not by_id:
            return any(key in observations for key in (*parts, *OBSERVATION_KEYS))
        # A part may have the agent's own name, as in {"agent": position, "target": position}.
        is_whole = agent in parts and _has_all_parts(seat, observations)
        return is_whole and not (_has_all_parts(seat, by_id[0]) or _wrapping_key(seat, by_id[0]))

    def _own_ids(self, observations: Any) -> dict[str, Hashable]:
        agents = list(self.seats)
        if not isinstance(observations, Mapping):
            message = f"Give the observations in a dict, by agent: {agents}."
            raise ObservationError("observations", message)
        ids = {str(key): key for key in observations if str(key) in self.seats}
        if not ids:
            fix = f"Give the observations in a dict, by agent: {agents}."
            parts = _part_keys(self.seats[agents[0]])
            if parts and len(agents) == 1:
                fix += f" Or give one bare observation, with the parts {parts}."
            raise ObservationError(
                "observations",
                f"The observations have the keys {reprlib.repr(list(observations))}, and none is "
                f"an agent of this policy. {fix}",
            )
        self._refuse_other_ids("observations", observations)
        return ids

    def _checked_infos(self, infos: Any) -> dict[str, Any]:
        if not isinstance(infos, Mapping):
            if infos is None or (isinstance(infos, list | tuple) and not infos):
                return {}
            message = f"The infos are {reprlib.repr(infos)}. Give them in a dict, by agent."
            raise ObservationError("infos", message)
        self._refuse_other_ids("infos", infos)
        return {str(key): info for key, info in infos.items()}

    def _refuse_other_ids(self, field: str, by_agent: Mapping[Any, Any]) -> None:
        if not self.strict:
            return
        for key in by_agent:
            if str(key) not in self.seats:
                name = str(key)[:100]
                raise ObservationError(
                    f"{field}.{name}",
                    f"The {field} have the key {name!r}, which is no agent of this policy. "
                    f"{suggest(name, self.seats)}".strip(),
                )

    def _read_agent(self, agent: str, obs: Any, info: Any) -> AgentRow:
        seat, field = self.seats[agent], f"observations.{agent}"
        if self.strict and not (info is None or isinstance(info, Mapping)):
            message = f"The info of {agent!r} is {reprlib.repr(info)}. Give a dict."
            raise ObservationError(f"infos.{agent}", message)
        mask = find_entry(MASK, obs, info)
        if mask is not None:
            argument = "infos" if find_entry(MASK, obs) is None else "observations"
            _check_mask(seat, mask, f"{argument}.{agent}.{MASK}")
        seat.unwrap = _wrapping_key(seat, obs)
        try:
            with np.errstate(over="ignore"):  # it becomes infinite, and is refused below
                seat.show(0, obs, info)
        except RunError as error:
            raise ObservationError(field, str(error)) from None

        index, number = self._places[agent]
        obs_leaves, legal_leaves = self._scratch[index]
        values = [array[0, number, ...].copy() for array in obs_leaves]
        _check_finite(seat.seen, values, field, f"observation{{part}} of {agent!r}")
        legal = [array[0, number].copy() for array in legal_leaves]
        return AgentRow(values, legal, has_mask=mask is not None)


def _plain(part: Any) -> Any:
    """The action of a Discrete is an int, which JSON takes."""
    return part.item() if isinstance(part, np.integer) else part


def _by_part(actions: Layout, row: Array) -> Tree:
    """A row `[K]` as an array for each discrete leaf."""
    widths = [leaf.width for leaf in actions.leaves if leaf.discrete]
    parts = iter(np.split(row.copy(), np.cumsum(widths, dtype=int)[:-1]))
    by_leaf = [next(parts) if leaf.discrete else None for leaf in actions.leaves]
    return in_declared_order(actions.space, actions.unflatten(by_leaf))


def read_states(space: Space, states: Sequence[Any]) -> Tree:
    """The game's global states as a batch `[E, ...]`."""
    layout, pad = Layout(space), padder_for(space, "state")
    arrays = layout.flatten(layout.blank(len(states)))
    for row, state in enumerate(states):
        try:
            with np.errstate(over="ignore"):
                write_row(layout, arrays, row, pad(state) if pad else state, "state")
        except RunError as error:
            raise ObservationError("state", str(error)) from None
        _check_finite(layout, [array[row, ...] for array in arrays], "state", "state")
    return layout.unflatten(arrays)


def _check_finite(layout: Layout, values: list[Array], field: str, label: str) -> None:
    for leaf, value in zip(layout.leaves, values, strict=True):
        if leaf.dtype.kind == "f" and not every(np.isfinite(value)):
            element = first(~np.isfinite(value))
            found = "NaN" if np.isnan(value[element]) else f"a number beyond {leaf.dtype}"
            where = f" at {list(element)}" if element else ""
            name = name_of_part(label, leaf.path)
            raise ObservationError(
                field, f"The game's {name} has {found}{where}. Give finite numbers."
            )


def _check_mask(seat: AgentColumn, mask: Any, field: str) -> None:
    """Refuse a mask that does not fit, or that holds NaN or text, which would count as true."""
    if not seat.read_mask.leaves:  # its actions are continuous
        return
    try:
        if not (_is_finite(mask) and all(map(_is_finite, seat.read_mask(mask)))):
            raise ValueError(f"it is {reprlib.repr(mask)}, and not booleans or finite numbers")
    except ValueError as error:
        raise ObservationError(
            field,
            f"The game's action mask for {seat.agent!r} does not fit its action space "
            f"{seat.actions.space}: {error}.",
        ) from None


def _is_finite(mask: Any) -> bool:
    """Whether it is finite numbers, however nested. Only a whole part may be None."""
    if isinstance(mask, Mapping):
        return all(part is None or _is_finite(part) for part in mask.values())
    if isinstance(mask, list | tuple) and not any(map(np.isscalar, mask)):
        return all(part is None or _is_finite(part) for part in mask)
    array = np.asarray(mask)
    return array.dtype.kind in NUMBER_KINDS and every(np.isfinite(array))


def _part_keys(seat: AgentColumn) -> list[Any]:
    """The keys that the agent's observation may have, if it is a dict."""
    space = seat.seen.space
    outer = outermost(space)
    keys = list(outer.spaces) if isinstance(outer, spaces.Dict) else []
    return keys + list(space.spaces) if isinstance(space, Padded) and outer is not space else keys


def _has_all_parts(seat: AgentColumn, obs: Any) -> bool:
    space = outermost(seat.seen.space)
    is_dict = isinstance(space, spaces.Dict) and isinstance(obs, Mapping)
    return is_dict and all(key in obs for key in space.spaces)  # type: ignore[attr-defined]


def _wrapping_key(seat: AgentColumn, obs: Any) -> str | None:
    """The key of the observation itself, if `obs` wraps it in a dict, as beside an action mask."""
    if not isinstance(obs, Mapping) or _has_all_parts(seat, obs):
        return None
    return next((key for key in OBSERVATION_KEYS if key in obs), None)
