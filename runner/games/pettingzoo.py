"""PettingZoo games, through the parallel API or the turn-based one."""

from collections.abc import Hashable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pettingzoo
from pettingzoo.env_registry.exceptions import PettingZooRegistryError

from runner.core.errors import InputError, RunError, nearest
from runner.core.imports import import_module, is_reference, resolve
from runner.core.spec import Spec
from runner.games.opening import OutsideParams, open_game
from runner.games.outside import Copy, OutsideGame, Tick


class PettingZoo(OutsideGame):
    def __init__(self, copies: int, rng: np.random.Generator, params: OutsideParams) -> None:
        super().__init__(lambda: _adapt(open_game(params, _open), params.id), copies, rng)


class PettingZooCopy:
    def __init__(self, env: Any, turn_based: bool) -> None:
        self.env = env
        self.spec = Spec(
            {agent: env.observation_space(agent) for agent in env.possible_agents},
            {agent: env.action_space(agent) for agent in env.possible_agents},
            state_space=_state_space(env),
            turn_based=turn_based,
        )

    def state(self) -> Any:
        return None if self.spec.state_space is None else self.env.state()

    def close(self) -> None:
        self.env.close()


class ParallelCopy(PettingZooCopy):
    def reset(self, seed: int) -> Tick:
        obs, info = self.env.reset(seed=seed)
        agents = list(self.env.agents)
        return Tick(obs, info, agents, agents, state=self.state())

    def step(self, actions: dict[Any, Any]) -> Tick:
        before = list(actions)
        obs, reward, terminations, truncations, info = self.env.step(actions)
        truncated = _flagged(truncations, self.spec)
        # Some games end an agent by dropping it from `agents` alone, others by its flag alone.
        gone = {agent for agent in before if agent not in self.env.agents} - truncated
        terminated = _flagged(terminations, self.spec) | gone
        going = set(self.env.agents) - terminated - truncated
        acts = going | (truncated.intersection(before) - terminated)
        return Tick(obs, info, acts, acts, reward, terminated, truncated, not going, self.state())


class TurnCopy(PettingZooCopy):
    """One tick is one move. The empty moves that retire finished agents take no tick."""

    def reset(self, seed: int) -> Tick:
        self.env.reset(seed=seed)
        return self._report({}, [])

    def step(self, actions: dict[Any, Any]) -> Tick:
        before = list(self.env.agents)
        self.env.step(actions[self.env.agent_selection])
        # `rewards` holds this move's rewards; `last()` would give sums since each agent's turn.
        return self._report(dict(self.env.rewards), before)

    def _report(self, reward: dict[Any, Any], before: list[Hashable]) -> Tick:
        env = self.env
        truncated = _flagged(env.truncations, self.spec)
        gone = {agent for agent in before if agent not in env.agents} - truncated
        terminated = _flagged(env.terminations, self.spec) | gone
        ended = terminated | truncated
        obs = {agent: env.observe(agent) for agent in env.agents if agent in ended}
        info, state = dict(env.infos), self.state()
        # A game that retires the finished first keeps the agent whose turn it is aside.
        upcoming = getattr(env.unwrapped, "_skip_agent_selection", None)
        upcoming = env.agent_selection if upcoming is None else upcoming
        acts = [upcoming] if upcoming in truncated - terminated else []
        going = set(env.agents) - ended
        if going:
            for _ in ended:
                if env.agent_selection in ended:
                    env.step(None)
            if env.agent_selection not in going:
                raise RunError(f"The game gives the turn to {env.agent_selection!r}, who has left.")
            acts.append(env.agent_selection)
            obs[env.agent_selection] = env.observe(env.agent_selection)
        alive = going | (truncated - terminated)
        return Tick(obs, info, acts, alive, reward, terminated, truncated, not going, state)


def _flagged(flags: Mapping[Any, Any], spec: Spec) -> set[Hashable]:
    return {agent for agent in spec.agents if flags.get(agent)}


def _state_space(env: Any) -> Any:
    """Games inherit a `state` that only raises, and some declare a space for it all the same."""
    space = getattr(env, "state_space", None)
    if space is not None:
        env.reset(seed=0)
        try:
            env.state()
        except NotImplementedError:
            return None
    return space


def _adapt(env: Any, name: str) -> Copy:
    if not isinstance(env, pettingzoo.ParallelEnv | pettingzoo.AECEnv):
        raise InputError(
            f"env.id={name} gave a {type(env).__name__}, not a PettingZoo game. Derive it from "
            "ParallelEnv or AECEnv; for a Gymnasium environment, use env=gymnasium."
        )
    if not getattr(env, "possible_agents", None):
        raise InputError(
            f"env.id={name} has no possible_agents. Set that attribute in the game's "
            "constructor, to every agent that can ever take part."
        )
    if isinstance(env, pettingzoo.ParallelEnv):
        return ParallelCopy(env, turn_based=False)
    return TurnCopy(env, turn_based=True)


def _open(params: OutsideParams) -> Any:
    """`env.id` is a registry id, a module or a callable. The parallel API is preferred."""
    name, args = params.id, deepcopy(params.args)
    if is_reference(name):
        return resolve(name, "env.id")(**args)
    for api in ("parallel", "aec"):
        try:
            entry = pettingzoo.spec(api, name)
        except PettingZooRegistryError:
            continue
        return pettingzoo.make(api, entry, **args)
    if not name.endswith(".py") and ("/" in name or "-" in name):
        match = nearest(name, [*pettingzoo.aec_registry, *pettingzoo.parallel_registry])
        raise InputError(
            f"env.id={name} is not in PettingZoo's registry. "
            + (f"Did you mean {match}? " if match else "")
            + "A module or module:callable will do too."
        )
    module = import_module(name, f"env.id={name}")
    for maker in ("parallel_env", "env", "raw_env"):
        if callable(getattr(module, maker, None)):
            return getattr(module, maker)(**args)
    raise InputError(
        f"env.id={name} has neither parallel_env nor env. Name what makes the game: "
        f"env.id={name}:FUNCTION."
    )
