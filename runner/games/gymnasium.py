"""A Gymnasium environment as a game of one agent."""

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np

from runner.core.errors import InputError, nearest
from runner.core.imports import import_module, is_reference, resolve
from runner.core.spec import Spec
from runner.games.opening import OutsideParams, open_game
from runner.games.outside import OutsideGame, Tick

AGENT = "agent"


class Gymnasium(OutsideGame):
    def __init__(self, copies: int, rng: np.random.Generator, params: OutsideParams) -> None:
        super().__init__(lambda: SingleCopy(open_game(params, _open)), copies, rng)


class SingleCopy:
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.env = env
        self.spec = Spec({AGENT: env.observation_space}, {AGENT: env.action_space})

    def reset(self, seed: int) -> Tick:
        obs, info = self.env.reset(seed=seed)
        return Tick({AGENT: obs}, {AGENT: info}, [AGENT], [AGENT])

    def step(self, actions: dict[Any, Any]) -> Tick:
        obs, reward, terminated, truncated, info = self.env.step(actions[AGENT])
        going = [] if terminated else [AGENT]
        return Tick(
            {AGENT: obs},
            {AGENT: info},
            acts=going,
            alive=going,
            reward={AGENT: reward},
            terminated=[AGENT] if terminated else [],
            truncated=[AGENT] if truncated else [],
            done=bool(terminated or truncated),
        )

    def close(self) -> None:
        self.env.close()


def _open(params: OutsideParams) -> Any:
    """`env.id` is a registry id, `module:id` for one that a module registers, or a callable."""
    name, args = params.id, deepcopy(params.args)
    module, _, tail = name.rpartition(":")
    if module and not is_reference(name):
        import_module(module, f"env.id={name}")
        name = tail
    if is_reference(name):
        env = resolve(name, "env.id")(**args)
    else:
        try:
            env = gymnasium.make(name, disable_env_checker=True, **args)
        except gymnasium.error.UnregisteredEnv:
            match = nearest(name, gymnasium.registry)
            raise InputError(
                f"env.id={params.id} is not in Gymnasium's registry. "
                + (f"Did you mean {match}? " if match else "")
                + "Write module:id if a module registers it, or module:callable."
            ) from None
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            f"env.id={params.id} gave a {type(env).__name__}, not a Gymnasium environment. "
            "For a PettingZoo game, use env=pettingzoo."
        )
    return env
