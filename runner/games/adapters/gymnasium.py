"""Adapts Gymnasium environments: of one agent, or of several whose values come in tuples."""

from typing import Any

import gymnasium
import numpy as np

from runner.config.imports import import_module, is_reference, resolve
from runner.core.errors import InputError, RunError, did_you_mean
from runner.games.adapters.agent_column import MASK, find_entry
from runner.games.adapters.loading import open_game
from runner.games.adapters.old_gym import (
    constructor_args,
    from_gym_registry,
    with_gymnasium_api,
    with_info,
    with_truncation,
)
from runner.games.adapters.padding import Limits, padded_spec
from runner.games.adapters.rendering import render_frame, with_rgb_rendering
from runner.games.adapters.rllib_declarations import is_rllib_class
from runner.games.adapters.step_result import StepResult, unpack
from runner.games.adapters.wrapped_envs import WrappedEnvs, WrappedEnvsParams

AGENT = "agent"
MODULE_BY_PREFIX = {"Foraging-": "lbforaging", "rware-": "rware"}  # which registers such ids
STEP_RESULTS = "observation", "reward", "terminated", "truncated", "info"


class Gymnasium(WrappedEnvs):
    """The batched game of `env=gymnasium`."""

    def __init__(
        self,
        copies: int,
        rng: np.random.Generator,
        params: WrappedEnvsParams,
        rendered: bool = False,
    ) -> None:
        env_params = with_rgb_rendering(params) if rendered else params
        probe = open_game(env_params, _open)
        multi_agent = _is_multi_agent(probe, params.limits)
        probe.close()

        def open_copy() -> GymnasiumCopy:
            return GymnasiumCopy(open_game(env_params, _open), multi_agent, params.limits)

        super().__init__(open_copy, copies, rng, params)


class GymnasiumCopy:
    """One copy of a Gymnasium environment."""

    has_state = False

    def __init__(self, env: Any, multi_agent: bool, limits: Limits) -> None:
        self.env = env
        self.multi_agent = multi_agent
        self._observation_space = env.observation_space
        if multi_agent:
            self.agents = [f"{AGENT}_{i}" for i in range(len(env.action_space))]
        else:
            self.agents = [AGENT]
        self.spec = padded_spec(
            self._by_agent(env.observation_space, "space"),
            self._by_agent(env.action_space, "space"),
            limits,
        )
        self._remaining = self.agents

    def reset(self, seed: int) -> StepResult:
        obs, info = with_info(self.env.reset(seed=seed), self._observation_space)
        self._remaining = self.agents
        return StepResult(
            self._by_agent(obs, "observation"), self._infos(info), self.agents, self.agents
        )

    def step(self, actions: dict[Any, Any]) -> StepResult:
        if self.multi_agent:  # the tuple has an entry for those who have finished, too
            result = self.env.step(tuple((self.spec.idle_actions | actions).values()))
        else:
            result = self.env.step(actions[AGENT])
        result = with_truncation(result)  # a signature does not always tell an old game
        obs, reward, terminations, truncations, info = unpack(result, "step", STEP_RESULTS)
        obs = self._by_agent(obs, "observation")
        reward = self._by_agent(reward, "reward")
        terminations = self._by_agent(terminations, "terminated")
        truncations = self._by_agent(truncations, "truncated")

        terminated = [agent for agent in self._remaining if terminations[agent]]
        alive = [agent for agent in self._remaining if not terminations[agent]]
        truncated = [agent for agent in self._remaining if truncations[agent]]
        self._remaining = [agent for agent in alive if not truncations[agent]]
        done = not self._remaining
        return StepResult(obs, self._infos(info), alive, alive, reward, terminated, truncated, done)

    def render(self) -> Any:
        return render_frame(self.env)

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, values: Any, label: str) -> dict[str, Any]:
        """The game's `values` as a dict by agent. A single number or flag is everyone's."""
        if not self.multi_agent or _is_scalar(values):
            return dict.fromkeys(self.agents, values)
        if not hasattr(values, "__len__") or len(values) != len(self.agents):
            raise RunError(f"The game's {label} must have an entry for each of {self.agents}.")
        return dict(zip(self.agents, values, strict=True))

    def _infos(self, info: Any) -> dict[str, Any]:
        """The info by agent. A shared info's action masks are divided among the agents."""
        joint_mask = find_entry(MASK, info) if self.multi_agent else None
        if joint_mask is not None:
            masks = self._by_agent(joint_mask, "action mask")
            return {agent: {**info, MASK: mask} for agent, mask in masks.items()}
        if isinstance(info, list | tuple):
            return self._by_agent(info, "info")
        return dict.fromkeys(self.agents, info)


def _is_scalar(values: Any) -> bool:
    kind = type(values)  # the usual ones are quick to tell
    if kind in (tuple, list, bool):
        return kind is bool
    return np.isscalar(values) or getattr(values, "shape", None) == ()


def _is_multi_agent(env: Any, limits: Limits) -> bool:
    """Whether the environment has several agents.

    A single agent may have Tuple spaces too. Several are counted in `n_agents`, or get a reward
    each.
    """
    spaces = env.observation_space, env.action_space
    if not all(isinstance(space, gymnasium.spaces.Tuple | list | tuple) for space in spaces):
        return False
    count = len(env.action_space)
    if len(env.observation_space) != count:
        return False
    if getattr(env.unwrapped, "n_agents", None) == count:
        return True
    idle_actions = GymnasiumCopy(env, multi_agent=True, limits=limits).spec.idle_actions
    env.reset(seed=0)
    reward = env.step(tuple(idle_actions.values()))[1]
    return np.shape(reward)[:1] == (count,)


def _registering_module(name: str) -> str | None:
    for prefix, module in MODULE_BY_PREFIX.items():
        if name.startswith(prefix):
            return module
    return None


def _open(env_id: str, args: dict[str, Any]) -> Any:
    """Open `env.id`: a registry id, `module:id` for one that a module registers, or a callable."""
    if is_reference(env_id):
        make = resolve(env_id, "env.id")
        env = make(**constructor_args(make, args))
    else:
        named_module, _, name = env_id.rpartition(":")
        module = named_module or _registering_module(name)
        if module:
            import_module(module, f"env.id={env_id}")
        try:
            env = gymnasium.make(name, disable_env_checker=True, **args)
        except gymnasium.error.UnregisteredEnv:
            env = from_gym_registry(name, args)
        if env is None:
            raise InputError(
                f"env.id={env_id} is not in Gymnasium's registry. "
                f"{did_you_mean(name, gymnasium.registry)}"
                "Write module:id if a module registers it, or module:callable."
            )
    if is_rllib_class(type(env)):
        raise InputError(f"env.id={env_id} has RLlib's API, with dicts by agent. Use env=rllib.")
    env = with_gymnasium_api(env)
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            f"env.id={env_id} gave a {type(env).__name__}, not a Gymnasium environment. "
            "For a PettingZoo game, use env=pettingzoo."
        )
    return env
