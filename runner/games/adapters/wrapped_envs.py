"""What the Gymnasium, PettingZoo and RLlib adapters share: finding masks and the global state."""

# ruff: noqa: NPY002

import logging
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from runner.config.needs import Need, Needs
from runner.config.ranges import Many
from runner.core.padded import Padded, PaddedGraph, outermost
from runner.core.spaces import Space, find_parts
from runner.core.spec import Spec
from runner.core.trees import Tree
from runner.core.view import View
from runner.games.adapters.agent_column import MASK, OBSERVATION_KEYS
from runner.games.adapters.batched_envs import BatchedEnvs, SingleEnv
from runner.games.adapters.loading import WrappedParams
from runner.games.adapters.mask_method import with_mask_method
from runner.games.adapters.padding import Limits
from runner.games.adapters.state import StateReader
from runner.games.adapters.state_guard import TURNS_PER_CHECK, StateDiffersError, StateGuard

log = logging.getLogger(__name__)

# The random episodes that show whether the entry `env.state_entry` differs between the agents.
TRIAL_EPISODES = 5
TRIAL_STEPS = 500  # at most, in each


@dataclass(frozen=True)
class WrappedEnvsParams(WrappedParams):
    check_state: bool
    mask_method: str | None
    max_entities: Many
    max_edges: Many

    NEEDS: ClassVar[Needs] = (
        Need("check_state", "a state_entry", lambda params, _: params.state_entry),
        Need("check_state", "a game of several agents", lambda _, spec: len(spec.agents) > 1),
        Need("max_entities", "a Sequence or Graph space", lambda _, spec: _has_part(spec, Padded)),
        Need("max_edges", "a Graph space", lambda _, spec: _has_part(spec, PaddedGraph)),
    )

    @property
    def limits(self) -> Limits:
        return Limits(self.max_entities, self.max_edges)


def _has_part(spec: Spec, kind: type) -> bool:
    seen = *spec.observation_spaces.values(), spec.state_space
    return any(find_parts(space, kind) for space in seen if space is not None)


class WrappedEnvs(BatchedEnvs):
    """Copies of a game, which `open_copy` makes, with its masks and its state where they belong."""

    def __init__(
        self,
        open_copy: Callable[[], SingleEnv],
        copies: int,
        rng: np.random.Generator,
        params: WrappedEnvsParams,
    ) -> None:
        game_copies = [with_mask_method(open_copy(), params.mask_method) for _ in range(copies)]
        declared = game_copies[0].spec
        entry = params.state_entry
        holders = [
            agent
            for agent, space in declared.observation_spaces.items()
            if isinstance(space, spaces.Dict) and entry in space.spaces
        ]
        is_private = False  # whether the entry is each agent's own, and so no global state
        if params.check_state and holders and len(declared.agents) > 1:
            # In turns, only a game with `observe` shows two agents' entries at one moment.
            is_comparable = not declared.turn_based or hasattr(game_copies[0].env, "observe")
            is_private = (
                len(holders) == 1 or not is_comparable or _differs_in_trial(open_copy, params)
            )

        super().__init__(game_copies, rng, None if is_private else entry)
        if is_private:  # the game may still have a global state in `state()` or in its infos
            self.state = StateReader(declared, self.seats, entry, self.state.first_tick, copies)
            self.spec = replace(self.spec, state_space=self.state.space)
        _unwrap_undeclared(self)
        if params.check_state:
            _guard_state(self, TURNS_PER_CHECK)


def _guard_state(game: BatchedEnvs, turns_per_check: int) -> None:
    entry = game.state.state_entry
    observers = game.state.observers
    if entry is not None and len(observers) > 1:
        game.copies = [StateGuard(copy, entry, observers, turns_per_check) for copy in game.copies]


def _differs_in_trial(open_copy: Callable[[], SingleEnv], params: WrappedEnvsParams) -> bool:
    """Whether the state entry differs between agents in random episodes of a spare copy.

    The episodes are always the same, so every process of a run comes to the same answer.
    """
    rng = np.random.default_rng(0)
    with _seeded_global_generators(), closing(open_copy()) as copy:
        game = BatchedEnvs([with_mask_method(copy, params.mask_method)], rng, params.state_entry)
        _unwrap_undeclared(game)
        _guard_state(game, turns_per_check=1)
        if not game.state.observers:  # it differed at once, or is all that the agents see
            return True
        game.skip_state()
        try:
            for _ in range(TRIAL_EPISODES):
                _play_random_episode(game, rng)
        except StateDiffersError:
            return True
        except Exception:  # the run will report the game's fault, with its step
            return False
    return False


def _play_random_episode(game: BatchedEnvs, rng: np.random.Generator) -> None:
    rows = np.ones(1, bool)
    view = game.reset(rows)
    for _ in range(TRIAL_STEPS):
        outcome = game.step(random_actions(game, view, rng), rows)
        if outcome.done[0]:
            return
        view = outcome.view


def random_actions(game: BatchedEnvs, view: View, rng: np.random.Generator) -> Tree:
    """Random legal actions for a game of one copy."""
    spec = game.spec
    actions = []
    for index, group in enumerate(spec.groups):
        lead = 1, len(group.agents)
        codec = group.actions
        mask = codec.flat_mask(spec.split(view.legal)[index]) if codec.width else None
        actions.append(codec.sample(rng, lead, mask))
    return spec.join(actions)


@contextmanager
def _seeded_global_generators() -> Iterator[None]:
    """Seed the generators of Python and numpy, which many games use, and then put them back."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _unwrap_undeclared(game: BatchedEnvs) -> None:
    """Read observations like `{"observation": x, "action_mask": m}`, whose space is that of `x`.

    PettingZoo's tutorial on action masking writes them so. An agent that has seen nothing in the
    first tick is taken to get its observations as the others do.
    """
    keys = {}
    for agent, obs in game.state.first_tick.obs.items():
        if agent in game.seats:
            keys[agent] = _undeclared_key(game.copies[0].spec.observation_spaces[agent], obs)
            if keys[agent] and (ignored := set(obs) - {keys[agent], MASK}):
                log.warning(
                    "The game's observations have entries that its observation space lacks, and "
                    "that no agent will see: %s. To show them, declare a Dict space.",
                    ", ".join(sorted(map(str, ignored))),
                )
    usual_key = next(iter(keys.values()), None)
    for agent, seat in game.seats.items():
        seat.unwrap = seat.unwrap or keys.get(agent, usual_key)


def _undeclared_key(space: Space, obs: Any) -> str | None:
    """The key under which `obs` holds the member of `space`, if it is not one itself."""
    if not isinstance(obs, Mapping):
        return None
    space = outermost(space)
    if isinstance(space, spaces.Dict) and any(key in obs for key in space.spaces if key != MASK):
        return None
    return next((key for key in OBSERVATION_KEYS if key in obs), None)
