"""Adapts VMAS's scenarios, which are batched already."""

import io
from collections import deque
from collections.abc import Iterator
from contextlib import redirect_stderr
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.config.imports import import_module, is_reference, resolve
from runner.core.errors import InputError, suggest
from runner.core.seeds import draw_seed
from runner.core.spaces import Space
from runner.core.spec import Spec
from runner.core.stored import stored_state_dict
from runner.core.trees import Array, Tree, tree_map
from runner.core.view import Outcome, View
from runner.games.adapters.loading import OutsideParams, open_game
from runner.games.adapters.rendering import render_headless


@stored_state_dict("vmas", "tensors")
class Vmas:
    """The batched game of `env=vmas`.

    All VMAS environments share one random generator, so each call seeds it from this game's own.
    """

    def __init__(self, copies: int, rng: np.random.Generator, params: OutsideParams) -> None:
        self.rng = rng
        self.env = open_game(params, partial(_open, copies, draw_seed(rng)))
        agents = [agent.name for agent in self.env.agents]
        self.spec = Spec(
            dict(zip(agents, map(_to_gymnasium, self.env.observation_space), strict=True)),
            dict(zip(agents, map(_to_gymnasium, self.env.action_space), strict=True)),
            endless=True,
        )
        self._everyone = np.ones((copies, len(agents)), bool)

    def reset(self, rows: Array) -> View:
        self.env.seed(draw_seed(self.rng))
        if rows.all():
            return self._view(self.env.reset())
        for row in np.flatnonzero(rows).tolist():
            self.env.reset_at(row, return_observations=False)
        (obs,) = self.env.get_from_scenario(
            True, get_rewards=False, get_infos=False, get_dones=False
        )
        return self._view(obs)

    def render(self) -> Array:
        render_headless()
        return self.env.render(mode="rgb_array")

    def step(self, actions: Tree, rows: Array) -> Outcome:
        by_agent: dict[Any, Array] = {}
        for group, group_actions in zip(self.spec.groups, self.spec.split(actions), strict=True):
            by_agent |= dict(zip(group.agents, group_actions.swapaxes(0, 1), strict=True))
        self.env.seed(draw_seed(self.rng))
        obs, rewards, terminated, truncated, infos = tree_map(_to_numpy, self.env.step(by_agent))
        return Outcome(
            view=self._view(obs),
            reward=np.stack(rewards, axis=1).reshape(self._everyone.shape),
            terminated=self._everyone & terminated[:, None],
            truncated=self._everyone & truncated[:, None],
            done=terminated | truncated,
            info=self._info(infos),
        )

    def state_dict(self) -> dict[str, Any]:
        """The tensors of the world and the scenario, by their paths."""
        return {
            "tensors": {path: _to_numpy(container[key]) for path, container, key in self._tensors()}
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        all_rows = self._everyone[:, 0]
        self.reset(all_rows)
        # A scenario makes some of its tensors only in its first step.
        idle = [group.actions.blank(len(all_rows), len(group.agents)) for group in self.spec.groups]
        self.step(self.spec.join(idle), all_rows)
        for path, container, key in self._tensors():
            if path in state["tensors"]:
                container[key] = import_module("torch", "VMAS").tensor(state["tensors"][path])

    def _tensors(self) -> Iterator[tuple[str, Any, Any]]:
        """Every tensor that the environment holds: its path, its container and its key there."""
        visited = set()
        queue = deque([("", self.env)])
        while queue:
            path, node = queue.popleft()
            container = node if isinstance(node, list | dict) else getattr(node, "__dict__", {})
            if id(node) in visited or callable(node) or isinstance(node, ModuleType):
                continue
            visited.add(id(node))
            keys = list(container) if isinstance(container, dict) else range(len(container))
            for index, key in enumerate(keys):
                name = f"{path}/{key if isinstance(key, str) else index}"
                if hasattr(container[key], "detach"):
                    yield name, container, key
                elif key != "vmas_random_state":
                    queue.append((name, container[key]))

    def _info(self, infos: list[dict[str, Any]]) -> dict[str, Array]:
        """The agents' info entries that have one number for each copy, as `[E, A]` arrays."""
        info: dict[str, Array] = {}
        for column, entries in enumerate(infos):
            for name, values in entries.items():
                if np.size(values) == len(self._everyone) and isinstance(values, np.ndarray):
                    array = info.setdefault(name, np.full(self._everyone.shape, np.nan))
                    array[:, column] = values.ravel()
        return info

    def _view(self, obs: list[Tree]) -> View:
        def stack(*parts: Any) -> Array:
            return np.stack(list(map(_to_numpy, parts)), axis=1).astype(np.float32, copy=False)

        by_group = []
        for group in self.spec.groups:
            agent_obs = [obs[column] for column in group.columns]
            by_group.append(tree_map(stack, *agent_obs))
        return View(self.spec.join(by_group), self._everyone, self._everyone)


def _to_numpy(values: Any) -> Array:
    return values if isinstance(values, np.ndarray) else values.detach().cpu().numpy()


def _to_gymnasium(space: Any) -> Space:
    """Convert a space of the older package gym, which VMAS uses."""
    if hasattr(space, "spaces"):
        return spaces.Dict({key: _to_gymnasium(part) for key, part in space.spaces.items()})
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    if hasattr(space, "n"):
        return spaces.Discrete(space.n)
    return spaces.Box(space.low, space.high)


def _open(copies: int, seed: int, name: str, args: dict[str, Any]) -> Any:
    """Open `env.id`: a scenario's name, or `module:Class` of one."""
    with redirect_stderr(io.StringIO()):  # gym prints a deprecation notice
        vmas = import_module("vmas", f"env.id={name}")
    known = [*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios]
    if not is_reference(name) and name not in known:
        raise InputError(f"env.id={name} is no scenario of VMAS. {suggest(name, known)}")
    scenario = resolve(name, "env.id")() if is_reference(name) else name
    fixed_args = {"seed": seed, "terminated_truncated": True, "dict_spaces": False, "wrapper": None}
    return vmas.make_env(scenario, copies, **(args | fixed_args))
