"""Adapts PettingZoo games, through the parallel API or the turn-based (AEC) one."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np
import pettingzoo
from pettingzoo.env_registry.exceptions import PettingZooRegistryError
from pettingzoo.utils import aec_to_parallel, parallel_to_aec

from runner.config.imports import import_module, is_reference, resolve
from runner.core.errors import InputError, RunError, did_you_mean
from runner.core.spec import Spec
from runner.games.adapters.batched_envs import SingleEnv
from runner.games.adapters.loading import open_game
from runner.games.adapters.old_gym import as_gymnasium_space
from runner.games.adapters.padding import Limits, padded_spec
from runner.games.adapters.rendering import render_frame, with_rgb_rendering
from runner.games.adapters.step_result import StepResult, numbers_in, unpack_dicts
from runner.games.adapters.turn_rewards import TurnRewards
from runner.games.adapters.wrapped_envs import WrappedEnvs, WrappedEnvsParams

FACTORIES = {"parallel": ["parallel_env"], "aec": ["env", "raw_env"]}  # in a game's module
STEP_RESULTS = "observations", "rewards", "terminations", "truncations", "infos"


@dataclass(frozen=True)
class PettingZooParams(WrappedEnvsParams):
    api: Literal["auto", "parallel", "aec"]


class PettingZoo(WrappedEnvs):
    """The batched game of `env=pettingzoo`."""

    def __init__(
        self,
        copies: int,
        rng: np.random.Generator,
        params: PettingZooParams,
        rendered: bool = False,
    ) -> None:
        apis = ("parallel", "aec") if params.api == "auto" else (params.api,)
        opener = partial(_open, apis)
        env_params = with_rgb_rendering(params) if rendered else params

        def open_copy() -> SingleEnv:
            return _adapt(open_game(env_params, opener), params.id, params.limits)

        super().__init__(open_copy, copies, rng, params)


class PettingZooCopy:
    """One copy of a PettingZoo game: what both APIs share."""

    turn_based = False

    def __init__(self, env: Any, limits: Limits) -> None:
        self.env = env
        self.has_state = _has_state(env)
        agents = env.possible_agents
        state_space = getattr(env, "state_space", None) if self.has_state else None
        self.spec = padded_spec(
            {agent: as_gymnasium_space(env.observation_space(agent)) for agent in agents},
            {agent: as_gymnasium_space(env.action_space(agent)) for agent in agents},
            limits,
            state_space=as_gymnasium_space(state_space),
            turn_based=self.turn_based,
        )

    def state(self) -> Any:
        try:
            return self.env.state() if self.has_state else None
        except Exception:
            if self.env.agents:  # a game need not have a state once everyone has left
                raise
            return None

    def render(self) -> Any:
        return render_frame(self.env)

    def close(self) -> None:
        self.env.close()


class ParallelCopy(PettingZooCopy):
    """One copy of a game with the parallel API."""

    def reset(self, seed: int) -> StepResult:
        obs, info = unpack_dicts(self.env.reset(seed=seed), "reset", ("observations", "infos"))
        agents = list(self.env.agents)
        return StepResult(obs, info, agents, agents, state=self.state())

    def step(self, actions: dict[Any, Any]) -> StepResult:
        acted = list(actions)
        result = self.env.step(actions)
        obs, reward, terminations, truncations, info = unpack_dicts(result, "step", STEP_RESULTS)
        truncated = _flagged(truncations, self.spec)
        remaining = set(self.env.agents)
        terminated = _flagged(terminations, self.spec)
        acts = remaining
        if terminated or truncated or not remaining.issuperset(acted):
            # Some games end an agent by dropping it from `agents` alone, others by its flag alone.
            terminated |= set(acted) - remaining - truncated
            remaining = remaining - terminated - truncated
            acts = remaining | (truncated.intersection(acted) - terminated)
        for agent in acted:
            if agent in remaining and agent not in reward and not hasattr(reward, "__missing__"):
                raise RunError(f"The game gave no reward for {agent!r}, who has acted.")
        done = not remaining
        return StepResult(obs, info, acts, acts, reward, terminated, truncated, done, self.state())


class AecCopy(PettingZooCopy):
    """One copy of a game with the turn-based API.

    One tick is one move. The `None` actions that remove finished agents take no tick.
    """

    turn_based = True

    def __init__(self, env: Any, limits: Limits) -> None:
        super().__init__(env, limits)
        self._rewards = TurnRewards(env)

    def reset(self, seed: int) -> StepResult:
        self.env.reset(seed=seed)
        self._rewards.reset()
        self._last_numbers: dict[Any, Any] = {}  # those in each agent's info on the last tick
        return self._tick(reward={}, agents_before=[])

    def step(self, actions: dict[Any, Any]) -> StepResult:
        agents_before = list(self.env.agents)
        mover = self.env.agent_selection
        self.env.step(actions[mover])
        tick = self._tick(self._rewards.of_move(mover, agents_before), agents_before)
        # An info stays in place until the game writes another, but must be counted once.
        numbers = {
            agent: numbers_in(info)
            for agent, info in tick.info.items()
            if isinstance(info, Mapping)
        }
        tick.stale_info = [
            agent
            for agent in numbers
            if agent != mover and numbers[agent] == self._last_numbers.get(agent)
        ]
        self._last_numbers = numbers
        return tick

    def _tick(self, reward: dict[Any, Any], agents_before: list[Hashable]) -> StepResult:
        """Read the game after a reset or a move, and advance it to the next agent that plays."""
        env = self.env
        agents = env.agents  # once: each read passes through all the wrappers
        truncated = _flagged(env.truncations, self.spec)
        dropped = {agent for agent in agents_before if agent not in agents} - truncated
        terminated = _flagged(env.terminations, self.spec) | dropped
        finished = terminated | truncated
        only_truncated = truncated - terminated
        obs = {agent: env.observe(agent) for agent in agents if agent in finished}
        info = dict(env.infos) if finished else {}  # before their removal
        state = self.state()
        acts = []
        if only_truncated:
            # A game that removes finished agents first keeps the agent whose turn it is aside.
            next_mover = getattr(env.unwrapped, "_skip_agent_selection", None)
            if next_mover is None:
                next_mover = env.agent_selection
            if next_mover in only_truncated:
                acts.append(next_mover)
        remaining = set(agents) - finished
        if finished:
            self._pay_and_remove(finished, reward, is_over=not remaining)
        if remaining:
            mover = env.agent_selection
            if mover not in remaining:
                raise RunError(f"The game gives the turn to {mover!r}, who has left.")
            acts.append(mover)
            obs[mover] = env.observe(mover)
            # Only now: a game may write the mover's mask as it passes the turn, or in `observe`.
            info.update(env.infos)
            if self._rewards.has_own_last:
                info[mover] = env.last()[4]
            self._rewards.settle(mover, reward)
        alive = remaining | only_truncated
        done = not remaining
        return StepResult(obs, info, acts, alive, reward, terminated, truncated, done, state)

    def _pay_and_remove(
        self, finished: set[Hashable], reward: dict[Any, Any], is_over: bool
    ) -> None:
        """Add the finished agents' last rewards to `reward`, and step those whose turn it is."""
        env = self.env
        waiting = [agent for agent in self.spec.agents if agent in finished]
        # At the end of an episode, they need a turn only if nothing else tells their rewards.
        if not is_over or self._rewards.has_own_last:
            while env.agent_selection in waiting and env.agent_selection in env.agents:
                agent = env.agent_selection
                waiting.remove(agent)
                self._rewards.settle(agent, reward, ends=True)
                if waiting or not is_over:
                    env.step(None)
                    self._rewards.after_removal(agent)
        for agent in waiting:
            self._rewards.settle(agent, reward, ends=True)


def _flagged(flags: Mapping[Any, Any], spec: Spec) -> set[Hashable]:
    return set(filter(flags.get, spec.agents))


def _has_state(env: Any) -> bool:
    """Whether `env.state()` works.

    Games inherit a `state` that only raises, or shadow it with an attribute of their own.
    """
    declared = getattr(env, "state_space", None) is not None
    env.reset(seed=0)
    try:
        state = env.state()
    except Exception as error:
        if declared and not isinstance(error, NotImplementedError):
            raise
        return False
    return state is not None if declared else isinstance(state, np.ndarray)


def _adapt(env: Any, name: str, limits: Limits) -> SingleEnv:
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
        return ParallelCopy(env, limits)
    return AecCopy(env, limits)


def _open(apis: tuple[Any, ...], name: str, args: dict[str, Any]) -> Any:
    """Open `env.id`: a callable, a registry id or a module. The first of `apis` is preferred."""
    if is_reference(name):
        return _convert_api(resolve(name, "env.id")(**args), apis)
    if name.startswith("mpe/"):
        import_module("mpe2", f"env.id={name}")  # which registers them
    for api in apis:
        try:
            entry = pettingzoo.spec(api, name)
        except PettingZooRegistryError:
            continue
        return pettingzoo.make(api, entry, **args)
    _refuse_unknown_registry_id(apis, name)
    return _open_module(apis, name, args)


def _convert_api(env: Any, apis: tuple[Any, ...]) -> Any:
    if "parallel" not in apis and isinstance(env, pettingzoo.ParallelEnv):
        return parallel_to_aec(env)
    if "aec" not in apis and hasattr(env, "last"):
        return aec_to_parallel(env)
    return env


def _refuse_unknown_registry_id(apis: tuple[Any, ...], name: str) -> None:
    """Raise if a name that the registry lacks looks like one of its ids, and not like a module."""
    registered = [game for api in apis for game in getattr(pettingzoo, f"{api}_registry")]
    stem = name.rpartition("_")[0]  # "tictactoe" in "tictactoe_v3"
    lacks_family = any(f"/{stem}-" in game for game in registered) and not find_spec(name)
    if not name.endswith(".py") and ("/" in name or "-" in name or lacks_family):
        raise InputError(
            f"env.id={name} is not among PettingZoo's {' and '.join(apis)} games. "
            f"{did_you_mean(name, registered)}A module or module:callable will do too."
        )


def _open_module(apis: tuple[Any, ...], name: str, args: dict[str, Any]) -> Any:
    module = import_module(name, f"env.id={name}")
    factories = [factory for api in apis for factory in FACTORIES[api]]
    for factory in factories:
        if callable(getattr(module, factory, None)):
            return getattr(module, factory)(**args)
    raise InputError(
        f"env.id={name} has no {' or '.join(factories)}. Name what makes the game: "
        f"env.id={name}:FUNCTION."
    )
