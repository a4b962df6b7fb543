"""One copy's reset and step in the platform's terms, as pure functions that JAX compiles."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete

from runner.core.errors import InputError
from runner.core.spec import Group, Spec
from runner.core.trees import Tree
from runner.games.adapters.jaxmarl import spaces
from runner.games.adapters.jaxmarl.families import Family, Transition

KEY = jax.ShapeDtypeStruct((2,), np.uint32)
WORLD_STATE = "world_state"  # the entry of the observations that is no agent's


class Position(NamedTuple):
    """One copy between two ticks; or with an axis in front of every array, a batch of them."""

    game: Any  # JaxMARL's state
    ticks: Any  # of the episode so far
    obs: Tree  # this and the rest are the parts of a `View`
    acts: Any
    alive: Any
    legal: Tree
    state: Tree

    def without_obs(self) -> "Position":
        """The parts that a step reads."""
        return self._replace(obs=None, alive=None, state=None)


class Result(NamedTuple):
    """The parts of an `Outcome`, in few arrays, as each takes time to hand over."""

    reward: Any  # [A]
    terminated: Any  # []: agents end together, since the dead may share in later rewards
    done: Any  # []
    info: dict[str, Any]  # [A] each


class Rules:
    """A game's `spec`, and its batched functions `reset` and `step`.

    Both give a `Position` as its leaves, whose shapes for one copy are in `leaves`, and which
    `structure` puts together. Each is compiled for a number of copies when it first gets that many.
    """

    def __init__(self, family: Family) -> None:
        self.family = family
        self.agents = family.agents
        obs, state = jax.eval_shape(family.env.reset, KEY)
        self.spec = self._read_spec(obs, state)
        # The inner `jit` keeps one trace of the game for all numbers of copies.
        reset_one = jax.jit(self._reset)
        step_one = jax.jit(self._step)
        self.reset = jax.jit(jax.vmap(lambda key: jax.tree.leaves(reset_one(key))))
        self.step = jax.jit(jax.vmap(step_one))

        first, self.structure = jax.tree.flatten(jax.eval_shape(reset_one, KEY))
        # Arrays lose JAX's weak types in numpy.
        first = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in first]
        position = self.structure.unflatten(first).without_obs()
        actions = self.spec.join([g.actions.blank(len(g.agents)) for g in self.spec.groups])
        # The types are those of a step, since a reset may give 0 where a step gives 0.5.
        self.leaves, result = jax.eval_shape(step_one, KEY, position, actions)
        self.info_names = list(result.info)

    def _read_spec(self, obs: Any, state: Any) -> Spec:
        family = self.family
        env = family.env
        examples = jax.eval_shape(self._observations, obs)
        observation_spaces = {
            agent: spaces.observation_space(env.observation_space(agent), example, family.bounds)
            for agent, example in zip(self.agents, examples, strict=True)
        }
        action_spaces = {
            agent: spaces.action_space(env.action_space(agent)) for agent in self.agents
        }
        world_state = _world_state(obs)
        state_space = None if world_state is None else spaces.observation_space(None, world_state)
        spec = Spec(
            observation_spaces,
            action_spaces,
            state_space=state_space,
            turn_based=family.turn_based,
            teams=family.teams(),
        )
        spec = family.with_entities(spec)
        has_choices = any(group.actions.width for group in spec.groups)
        return replace(spec, masked=has_choices and jax.eval_shape(family.masks, state) is not None)

    def _reset(self, key: jax.Array) -> Position:
        obs, state = self.family.env.reset(key)
        return self._position(state, jnp.int32(0), obs, jnp.ones(len(self.agents), bool))

    def _step(self, key: jax.Array, position: Position, actions: Tree) -> tuple[list[Any], Result]:
        family = self.family
        key, _ = jax.random.split(key)  # as JaxMARL's `step` does, so that equal keys play alike
        by_agent = self._actions_by_agent(position, actions)
        results = family.step(key, position.game, by_agent)
        transition = Transition(key, position.game, by_agent, *results)
        ticks = position.ticks + 1

        done = _scalar(transition.dones["__all__"], bool)
        dones = family.dones_without_limit(transition, ticks)
        terminated = _scalar(dones["__all__"], bool)
        dead = jnp.stack([_scalar(dones.get(agent, False), bool) for agent in self.agents])
        rewards = [_scalar(reward, np.float32) for reward in self._by_agent(transition.rewards)]
        info = self._numeric(family.infos(transition))
        after = self._position(transition.next_state, ticks, transition.obs, ~(dead | terminated))
        return jax.tree.leaves(after), Result(jnp.stack(rewards), terminated, done, info)

    def _position(self, state: Any, ticks: jax.Array, obs: Any, alive: jax.Array) -> Position:
        spec = self.spec
        observations = self._observations(obs)
        grouped_obs = [_stack([observations[i] for i in group.columns]) for group in spec.groups]
        legal = None
        if spec.masked:
            masks = self._by_agent(self.family.masks(state))
            legal = spec.join([_legal(group, masks) for group in spec.groups])
        acts = alive & self.family.turns(state)
        return Position(state, ticks, spec.join(grouped_obs), acts, alive, legal, _world_state(obs))

    def _observations(self, obs: Any) -> list[Tree]:
        by_agent = self._by_agent(self.family.observations(obs))
        return jax.tree.map(lambda part: jnp.asarray(part, self.family.dtype), by_agent)

    def _actions_by_agent(self, position: Position, actions: Tree) -> dict[Hashable, Tree]:
        """JaxMARL needs every agent's action. One that does not act gets its first legal one."""
        spec = self.spec
        masks = spec.split(position.legal) if spec.masked else [None] * len(spec.groups)
        by_agent = {}
        for group, chosen, legal in zip(spec.groups, spec.split(actions), masks, strict=True):
            if legal is not None and isinstance(group.action_space, Discrete):
                chosen = jnp.where(position.acts[group.index], chosen, legal.argmax(-1))
            for index, agent in enumerate(group.agents):
                by_agent[agent] = _at(chosen, index)
        return by_agent

    def _by_agent(self, values: Any) -> list[Tree]:
        """Each agent's part. Most games give a dict by agent; some a tuple, or a first axis."""
        if self._has_agents(values):
            return [values[agent] for agent in self.agents]
        if isinstance(values, tuple | list):
            return list(values)
        if any(jnp.shape(leaf)[:1] != (len(self.agents),) for leaf in jax.tree.leaves(values)):
            raise InputError(
                f"The game gives {jax.tree.map(jnp.shape, values)}, by shape, where a value for "
                f"each agent is due. Give a dict with the keys {', '.join(map(repr, self.agents))}."
            )
        return [_at(values, index) for index in range(len(self.agents))]

    def _has_agents(self, values: Any) -> bool:
        return isinstance(values, Mapping) and all(agent in values for agent in self.agents)

    def _numeric(self, infos: Mapping[str, Any]) -> dict[str, jax.Array]:
        """The infos that are one number, or one for each agent, as `[A]`."""
        count = len(self.agents)
        numeric = {}
        for name, values in infos.items():
            if isinstance(values, Mapping):
                entries = [values.get(agent, np.nan) for agent in self.agents]
                if any(agent in values for agent in self.agents) and all(map(_is_number, entries)):
                    numeric[name] = jnp.stack([_scalar(entry, np.float32) for entry in entries])
            elif _is_number(values) or getattr(values, "shape", None) == (count,):
                numeric[name] = jnp.broadcast_to(jnp.asarray(values, np.float32).ravel(), count)
        return numeric


def _legal(group: Group, masks: Sequence[Any]) -> Tree:
    """The group's masks as booleans `[A, choices]`, nested like its actions. A Box has none."""
    codec = group.actions
    if not codec.width:
        return None
    parts: list[jax.Array | None] = []
    for leaf in codec.leaves:
        if not leaf.discrete:
            parts.append(None)
            continue
        rows = [jnp.ravel(reduce(getitem, leaf.path, masks[column])) for column in group.columns]
        if len(rows[0]) != leaf.width:
            raise InputError(
                f"get_avail_actions gives {group.agents[0]!r} a mask{leaf.label} of {len(rows[0])} "
                f"entries for {leaf.width} choices. Give an entry for each."
            )
        parts.append(jnp.stack(rows) != 0)
    return codec.unflatten(parts)


def _world_state(obs: Any) -> Tree:
    return obs.get(WORLD_STATE) if isinstance(obs, Mapping) else None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or getattr(value, "size", None) == 1


def _scalar(value: Any, dtype: Any) -> jax.Array:
    return jnp.asarray(value, dtype).reshape(())


def _stack(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def _at(tree: Tree, index: int) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], tree)
