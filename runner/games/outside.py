"""Batches games that are written one copy at a time, such as PettingZoo's and Gymnasium's."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Protocol

import numpy as np

from runner.core.errors import RunError
from runner.core.seeds import draw_seed
from runner.core.spec import Spec
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View
from runner.games.seat import Seat
from runner.games.state import StateReader, is_common
from runner.games.tick import Tick


class Copy(Protocol):
    """One copy of an outside game. Its spec has the spaces as the game declares them."""

    spec: Spec

    def reset(self, seed: int) -> Tick: ...

    def step(self, actions: dict[Any, Any]) -> Tick: ...

    def close(self) -> None: ...


class OutsideGame:
    """Steps the copies one after the other, and gathers what they report in arrays.

    Each episode gets a seed of its own, so it depends on nothing but that and its actions.
    """

    def __init__(
        self, made: Sequence[Copy], rng: np.random.Generator, state_entry: str | None = None
    ) -> None:
        self.copies, self.rng = made, rng
        for spec in (copy.spec for copy in made):  # a game may draw from its own spaces
            for own in (*spec.observation_spaces.values(), *spec.action_spaces.values()):
                own.seed(draw_seed(rng))
        copies, declared = len(made), made[0].spec
        first = made[0].reset(0)
        shared = state_entry if is_common(state_entry, first) else None
        self.seats = {agent: Seat(declared, agent, shared) for agent in declared.agents}
        self.state = StateReader(declared, self.seats, state_entry, first, copies)
        seen = {agent: seat.seen.space for agent, seat in self.seats.items()}
        # A mask may turn up in any info, so there is no telling that a game has none.
        masked = any(group.actions.width for group in declared.groups)
        space = self.state.space
        self.spec = replace(declared, observation_spaces=seen, state_space=space, masked=masked)
        self._obs, self._legal = [], []
        for group in self.spec.groups:
            obs = group.observations.blank(copies, len(group.agents))
            legal = group.actions.flatten(group.actions.all_legal(copies, len(group.agents)))
            legal = [None if part is None else part.copy() for part in legal]
            for place, agent in enumerate(group.agents):
                self.seats[agent].attach(group.observations.flatten(obs), legal, place)
            self._obs.append(obs)
            self._legal.append(group.actions.unflatten(legal))
        self._acts, self._alive = np.zeros((2, copies, len(self.seats)), bool)

    def reset(self, rows: Array) -> View:
        for row in np.flatnonzero(rows).tolist():
            for seat in self.seats.values():
                seat.clear(row)
            self._show(row, self.copies[row].reset(draw_seed(self.rng)))
        return self._view()

    def step(self, actions: Tree, rows: Array) -> Outcome:
        shape = self._acts.shape
        reward, done = np.zeros(shape), np.zeros(len(rows), bool)
        terminated, truncated = np.zeros((2, *shape), bool)
        info: dict[str, Array] = {}
        flat: dict[Hashable, list[Array]] = {}
        for group, chosen in zip(self.spec.groups, self.spec.split(actions), strict=True):
            flat |= dict.fromkeys(group.agents, group.actions.flatten(chosen))
        for row in np.flatnonzero(rows).tolist():
            acts = self._acts[row]
            moves = {a: s.action(flat[a], row) for a, s in self.seats.items() if acts[s.column]}
            tick = self.copies[row].step(moves)
            self._show(row, tick)
            done[row] = tick.done
            terminated[row, self._columns(tick.terminated)] = True
            truncated[row, self._columns(tick.truncated)] = True
            for agent, paid in tick.reward.items():
                reward[row, self._seat(agent).column] = _number(paid, agent)
            for agent, entries in tick.info.items():
                if agent in tick.stale:
                    continue
                # An entry that is no agent's, such as "common", is everyone's.
                column = self.seats[agent].column if agent in self.seats else slice(None)
                named = entries if isinstance(entries, Mapping) else {agent: entries}
                for name, value in numbers_in(named).items():
                    if name not in info:
                        info[name] = np.full(shape, np.nan)
                    info[name][row, column] = value
        outcome = Outcome(self._view(), reward, terminated, truncated, done, info)
        self._acts &= ~(terminated | truncated)
        self._alive &= ~(terminated | truncated)
        return outcome

    def close(self) -> None:
        for copy in self.copies:
            copy.close()

    def _seat(self, agent: Hashable) -> Seat:
        if agent not in self.seats:
            raise RunError(f"The game speaks of {agent!r}, who is not among its possible_agents.")
        return self.seats[agent]

    def _columns(self, agents: Collection[Hashable]) -> list[int]:
        return [self._seat(agent).column for agent in agents]

    def _show(self, row: int, tick: Tick) -> None:
        self._acts[row] = self._alive[row] = False
        self._alive[row, self._columns(tick.alive)] = True
        for agent in tick.acts:
            if agent in tick.obs:
                self._acts[row, self._seat(agent).column] = True
            elif agent not in tick.truncated:
                raise RunError(f"The game gave no observation for {agent!r}, who has to act.")
        for agent, obs in tick.obs.items():
            if agent in self.seats and agent not in tick.terminated:
                self.seats[agent].show(row, obs, tick.info.get(agent))
            elif agent in self.seats:
                self.seats[agent].show_last(row, obs)
        self.state.show(row, tick)

    def _view(self) -> View:
        acts, alive = self._acts.copy(), self._alive.copy()
        legal = self.spec.join(self._legal) if self.spec.masked else None
        return View(self.spec.join(self._obs), acts, alive, legal, self.state.value)


def unpack(result: Any, method: str, names: Sequence[str]) -> tuple[Any, ...]:
    """What a game's method has returned, if that is as many values as its API says."""
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise RunError(f"The game's {method} must return ({', '.join(names)}).")
    return tuple(result)


def _number(reward: Any, agent: Hashable) -> float:
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise RunError(f"The game's reward for {agent!r} is {reward!r}, not a number.") from None


def numbers_in(info: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The numbers in an info. Those in a nested dict are named `outer.inner`."""
    numbers: dict[str, Any] = {}
    for name, value in info.items():
        if isinstance(value, Mapping):
            numbers |= numbers_in(value, f"{prefix}{name}.")
        elif isinstance(value, Real | np.bool_):
            numbers[f"{prefix}{name}"] = value
        elif isinstance(value, np.ndarray) and not value.ndim and value.dtype.kind in "biuf":
            numbers[f"{prefix}{name}"] = value.item()
    return numbers
