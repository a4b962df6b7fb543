"""Batches games that are written one copy at a time, such as PettingZoo's and Gymnasium's."""

import zlib
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from runner.core.errors import RunError
from runner.core.seeds import draw_seed
from runner.core.spec import Spec
from runner.core.stored import stored_state_dict
from runner.core.trees import Array, Tree, take, tree_leaves, tree_map
from runner.core.view import Outcome, View
from runner.games.adapters.agent_column import AgentColumn, seat_arrays
from runner.games.adapters.state import StateReader, agents_agree_on
from runner.games.adapters.step_result import StepResult, numbers_in, reward_as_float


class SingleEnv(Protocol):
    """One copy of an outside game. Its spec has the game's own spaces, padded to a fixed size."""

    spec: Spec
    has_state: bool  # whether its ticks are to hold the game's `state()`

    def reset(self, seed: int) -> StepResult: ...

    def step(self, actions: dict[Any, Any]) -> StepResult: ...

    def render(self) -> Any: ...

    def close(self) -> None: ...


class _Columns(dict[Hashable, int]):
    """The column of each agent."""

    def __missing__(self, agent: Hashable) -> int:
        raise RunError(f"The game speaks of {agent!r}, who is not among its possible_agents.")


@stored_state_dict("outside_game", "episodes")
class BatchedEnvs:
    """A batched game that steps single copies one after the other, and gathers them in arrays.

    Each episode gets a seed of its own, so it depends on nothing but that and its actions.
    """

    def __init__(
        self, copies: Sequence[SingleEnv], rng: np.random.Generator, state_entry: str | None = None
    ) -> None:
        self.copies = copies
        self.rng = rng
        count = len(copies)
        declared = copies[0].spec
        self.seed_spaces(space_seeds(rng, declared, count))
        first_tick = copies[0].reset(0)
        common_entry = state_entry if agents_agree_on(state_entry, first_tick) else None
        self.seats = {
            agent: AgentColumn(declared, agent, common_entry, strips_entries=True)
            for agent in declared.agents
        }
        self._columns = _Columns((agent, seat.column) for agent, seat in self.seats.items())
        self.state = StateReader(declared, self.seats, state_entry, first_tick, count)
        self.spec = replace(
            declared,
            observation_spaces={agent: seat.seen.space for agent, seat in self.seats.items()},
            state_space=self.state.space,
            # A mask may turn up in any info, so there is no telling that a game has none.
            masked=any(group.actions.width for group in declared.groups),
        )
        self._obs, self._legal = seat_arrays(self.spec, self.seats, count)
        self._acts = np.zeros((count, len(self.seats)), bool)
        self._alive = np.zeros((count, len(self.seats)), bool)
        self.seeds = np.zeros(count, np.int64)  # of each copy's episode
        # For each copy: the actions of the whole batch, on each tick of its episode so far.
        self.histories: list[list[Tree]] = [[] for _ in copies]
        self.replayed = True  # false if a checkpoint's episodes could not be reproduced

    def seed_spaces(self, seeds: Array) -> None:
        """Seed each copy's spaces, since a game may sample from them."""
        for copy, copy_seeds in zip(self.copies, seeds.tolist(), strict=True):
            spaces = *copy.spec.observation_spaces.values(), *copy.spec.action_spaces.values()
            for space, seed in zip(spaces, copy_seeds, strict=True):
                space.seed(seed)

    def skip_state(self) -> None:
        """Leave the state out of views from now on. It can take a tenth of a game's time."""
        self.state.skip()
        for copy in self.copies:
            copy.has_state = False

    def reset(self, rows: Array) -> View:
        return self.begin(rows, episode_seeds(self.rng, rows))

    def begin(self, rows: Array, seeds: Array) -> View:
        """Reset the copies in `rows` with the given seeds."""
        self._acts[rows] = self._alive[rows] = False
        for row in np.flatnonzero(rows).tolist():
            for seat in self.seats.values():
                seat.clear(row)
            self.seeds[row] = seeds[row]
            self.histories[row] = []
            self._write_view(row, self.copies[row].reset(int(seeds[row])))
        return self._view()

    def state_dict(self) -> dict[str, Any]:
        """Each copy's episode as its seed and actions, since pickling would lose a game's state."""
        episodes = []
        for row, history in enumerate(self.histories):
            actions = [take(batch, row) for batch in history]
            stacked = _stack(actions) if actions else None
            episodes.append((int(self.seeds[row]), len(history), stacked, self._checksum(row)))
        return {"episodes": episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.replayed = self.replay(state["episodes"])

    def replay(self, episodes: Sequence[Any]) -> bool:
        """Play the stored episodes again, and return whether all reach their stored views."""
        seeds, lengths, histories, checksums = zip(*episodes, strict=True)
        self.begin(np.ones(len(seeds), bool), np.array(seeds))
        groups = self.spec.groups
        idle = self.spec.join([group.actions.blank(len(group.agents)) for group in groups])
        try:
            for time in range(max(lengths)):
                rows = np.array(lengths) > time
                actions = [
                    take(history, time) if is_running else idle
                    for history, is_running in zip(histories, rows, strict=True)
                ]
                self.step(_stack(actions), rows)
        except Exception:  # a game that has diverged may refuse the actions in any manner
            return False
        return list(checksums) == [self._checksum(row) for row in range(len(seeds))]

    def _checksum(self, row: int) -> int:
        """A checksum of one copy's view."""
        arrays = tree_leaves(take((self._obs, self._legal, self._acts), row))
        return zlib.crc32(b"".join(np.nan_to_num(array).tobytes() for array in arrays))

    def step(self, actions: Tree, rows: Array) -> Outcome:
        shape = self._acts.shape
        reward = np.zeros(shape)
        terminated = np.zeros(shape, bool)
        truncated = np.zeros(shape, bool)
        done = np.zeros(len(rows), bool)
        info: dict[str, Array] = {}
        flat_actions = self.spec.flat_actions(actions)
        acting = self._acts.tolist()
        self._acts[rows] = self._alive[rows] = False
        for row in rows.nonzero()[0].tolist():
            self.histories[row].append(actions)
            acts = acting[row]
            copy_actions = {}
            for agent, seat in self.seats.items():
                if acts[seat.column]:
                    copy_actions[agent] = seat.action(flat_actions[agent], row)
            tick = self.copies[row].step(copy_actions)
            self._write_view(row, tick)
            if tick.done or tick.terminated or tick.truncated:
                done[row] = tick.done
                self._set_flags(terminated, row, tick.terminated)
                self._set_flags(truncated, row, tick.truncated)
            for agent, agent_reward in tick.reward.items():
                reward[row, self._columns[agent]] = reward_as_float(agent_reward, agent)
            self._write_info(info, row, tick)
        outcome = Outcome(self._view(), reward, terminated, truncated, done, info)
        remaining = ~(terminated | truncated)
        self._acts &= remaining
        self._alive &= remaining
        return outcome

    def render(self) -> Any:
        return self.copies[0].render()

    def close(self) -> None:
        for copy in self.copies:
            copy.close()

    def _set_flags(self, flags: Array, row: int, agents: Collection[Hashable]) -> None:
        for agent in agents:  # for a few, this is several times as fast as an index of many
            flags[row, self._columns[agent]] = True

    def _write_info(self, info: dict[str, Array], row: int, tick: StepResult) -> None:
        """Write the numbers in a tick's infos into `info`, whose arrays are NaN elsewhere."""
        for agent, entries in tick.info.items():
            if agent in tick.stale_info or (isinstance(entries, dict) and not entries):
                continue
            # An entry that is no agent's, such as "common", is everyone's.
            column = self.seats[agent].column if agent in self.seats else slice(None)
            named = entries if isinstance(entries, Mapping) else {agent: entries}
            for name, value in numbers_in(named).items():
                if name not in info:
                    info[name] = np.full(self._acts.shape, np.nan)
                info[name][row, column] = value

    def _write_view(self, row: int, tick: StepResult) -> None:
        """Write a tick into the arrays of the view. The row's `acts` and `alive` must be clear."""
        self._set_flags(self._alive, row, tick.alive)
        for agent in tick.acts:
            if agent in tick.obs:
                self._acts[row, self._columns[agent]] = True
            elif agent not in tick.truncated:
                raise RunError(f"The game gave no observation for {agent!r}, who has to act.")
        for agent, obs in tick.obs.items():
            if agent not in self.seats:
                continue
            if agent in tick.terminated:
                self.seats[agent].show_terminal(row, obs)
            else:
                self.seats[agent].show(row, obs, tick.info.get(agent))
        self.state.read(row, tick)

    def _view(self) -> View:
        acts, alive = self._acts.copy(), self._alive.copy()
        legal = self.spec.join(self._legal) if self.spec.masked else None
        return View(self.spec.join(self._obs), acts, alive, legal, self.state.value)


def space_seeds(rng: np.random.Generator, spec: Spec, copies: int) -> Array:
    """`[E, 2 * A]`: a seed for each observation space and each action space."""
    return np.array([[draw_seed(rng) for _ in range(2 * len(spec.agents))] for _ in range(copies)])


def episode_seeds(rng: np.random.Generator, rows: Array) -> Array:
    """`[E]`: a seed for each copy in `rows`, and 0 for the others."""
    return np.array([draw_seed(rng) if row else 0 for row in rows])


def _stack(trees: Sequence[Tree]) -> Tree:
    return tree_map(lambda *arrays: np.stack(arrays), *trees)
