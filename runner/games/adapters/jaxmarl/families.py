"""What JaxMARL's API does not declare of its games: turns, wins, true bounds, and time limits.

`Family` reads any game by the API's conventions, and each subclass knows one kind of game better.
The methods that take a state work on one copy, and all but `picture` are traced by JAX.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from runner.config.teams import team_name
from runner.core.entities import Declared, Entities
from runner.core.spec import Spec
from runner.core.trees import Array, Tree
from runner.games.adapters.jaxmarl import pictures
from runner.games.adapters.jaxmarl.spaces import UNBOUNDED, Bounds


class Transition(NamedTuple):
    """The arguments of one call of `step_env`, and its results."""

    key: jax.Array
    state: Any
    actions: dict[Hashable, Tree]
    obs: Any
    next_state: Any
    rewards: Any
    dones: Mapping[Hashable, jax.Array]
    infos: Mapping[str, Any]


class Family:
    """Any game with JaxMARL's API."""

    turn_based = False
    bounds: Bounds | None = None  # of the observations, where the declared ones are wrong
    dtype: Any = None  # to which observations are converted

    def __init__(self, env: Any) -> None:
        self.env = env
        self.agents: list[Hashable] = list(env.agents)

    def teams(self) -> dict[str, list[Hashable]] | None:
        """The teams, if they do not follow from the agents' ids."""
        return None

    def with_entities(self, spec: Spec) -> Spec:
        """The spec, with the sets of entities in its observations and its state."""
        return spec

    def step(self, key: jax.Array, state: Any, actions: dict[Hashable, Tree]) -> Any:
        return self.env.step_env(key, state, actions)

    def observations(self, obs: Any) -> Any:
        """What the game gives, by agent, or with the agents as the first axis."""
        return obs

    def masks(self, state: Any) -> Any:
        """The legal actions by agent, or `None`."""
        if not hasattr(self.env, "get_avail_actions"):
            return None
        try:
            return self.env.get_avail_actions(state)
        except NotImplementedError:
            return None

    def turns(self, state: Any) -> jax.Array:
        """`[A]`: whose turn it is."""
        return jnp.ones(len(self.agents), bool)

    def infos(self, transition: Transition) -> Mapping[str, Any]:
        return transition.infos

    def dones_without_limit(
        self, transition: Transition, ticks: jax.Array
    ) -> Mapping[Hashable, Any]:
        """The step's `dones`, had the game no time limit. `ticks` counts this step too.

        JaxMARL reports a time limit like any ending. So the step is taken again with the state's
        clock put back, of which XLA computes only what the clock changes in `dones`.
        """
        limit = getattr(self.env, "max_steps", None)
        if limit is None:
            return transition.dones
        rewound = _rewound(transition.state)
        if rewound is None:
            ends_anyway = dict.fromkeys(transition.dones, False)
        else:
            _, _, _, ends_anyway, _ = self.step(transition.key, rewound, transition.actions)
        return {
            name: done & ((ticks < limit) | ends_anyway[name])
            for name, done in transition.dones.items()
        }

    def picture(self, state: Any) -> Array | str | None:
        return pictures.rendered(self.env, state)


class Smax(Family):
    """Battles, in which the agents are the allies, or the units of both sides."""

    bounds = UNBOUNDED  # units push each other beyond the map's edge

    def with_entities(self, spec: Spec) -> Spec:
        """Declare the units as entities, unless a subclass has changed the size of an array."""
        env = self.env
        sides = env.num_allies, env.num_enemies
        units, size = sum(sides), len(env.own_features)
        obs_size = len(env.unit_features) * (units - 1) + size
        if env.observation_type == "unit_list":
            entities = {
                agent: self._observed_entities(*(sides if index < env.num_allies else sides[::-1]))
                for index, agent in enumerate(self.agents)
                if spec.observation_spaces[agent].shape == (obs_size,)
            }
            spec = replace(spec, entities=entities)
        if spec.state_space is None or spec.state_space.shape != (units * (size + 2),):
            return spec
        # The units' features, of which the first is the health; then their sides; then their types.
        starts = 0, units * size, units * (size + 1)
        in_state = Entities(start=starts, count=units, size=(size, 1, 1), present=0)
        return replace(spec, state_entities={"units": in_state})

    def _observed_entities(self, allies: int, enemies: int) -> Declared:
        """The entities of one observation. Enemies are numbered if an attack names its target."""
        size = len(self.env.unit_features)
        numbered = self.env.action_type == "discrete"
        return {
            "allies": Entities(count=allies - 1, size=size),
            "enemies": Entities(
                start=(allies - 1) * size, count=enemies, size=size, numbered=numbered
            ),
        }

    def infos(self, transition: Transition) -> Mapping[str, Any]:
        allies, enemies = self._sides_standing(transition.next_state)
        is_ally = np.arange(len(self.agents)) < self.env.num_allies
        won = jnp.where(is_ally, allies & ~enemies, enemies & ~allies)
        # On every tick, or else a battle cut by `env.max_steps` would go to the higher return.
        return {**transition.infos, "won": won}

    def dones_without_limit(
        self, transition: Transition, ticks: jax.Array
    ) -> Mapping[Hashable, Any]:
        allies, enemies = self._sides_standing(transition.next_state)
        return {**transition.dones, "__all__": ~(allies & enemies)}

    def picture(self, state: Any) -> Array:
        return pictures.battle(self.env, self._battle(state))

    def _battle(self, state: Any) -> Any:
        return getattr(state, "state", state)  # a built-in enemy keeps its own state around it

    def _sides_standing(self, state: Any) -> tuple[jax.Array, jax.Array]:
        alive = self._battle(state).unit_alive
        return alive[: self.env.num_allies].any(), alive[self.env.num_allies :].any()


class Hanabi(Family):
    turn_based = True

    def teams(self) -> dict[str, list[Hashable]]:
        return {team_name(0): self.agents}

    def masks(self, state: Any) -> Any:
        return self.env.get_legal_moves(state)

    def turns(self, state: Any) -> jax.Array:
        return jnp.arange(len(self.agents)) == state.seat_order[state.cur_player_idx.argmax()]

    def picture(self, state: Any) -> str:
        return pictures.cards(self.env, state)


class Kitchen(Family):
    """Overcooked's grids hold flags and small counts. As bytes, they would be taken for pixels."""

    bounds = UNBOUNDED
    dtype = np.float32


class Overcooked(Kitchen):
    def picture(self, state: Any) -> Array:
        return pictures.kitchen(self.env, state)


class Particles(Family):
    def picture(self, state: Any) -> Array:
        return pictures.particles(self.env, state)


class Facmac(Particles):
    """The prey is listed as an agent, but the game moves it, and ignores its action."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.agents = list(env.adversaries)

    def step(self, key: jax.Array, state: Any, actions: dict[Hashable, Tree]) -> Any:
        unused = {
            prey: jnp.zeros(self.env.action_space(prey).shape) for prey in self.env.good_agents
        }
        return self.env.step_env(key, state, actions | unused)


class Riddle(Family):
    """The switch riddle. Its deadline is a rule: prisoners who wait it out get nothing."""

    def dones_without_limit(
        self, transition: Transition, ticks: jax.Array
    ) -> Mapping[Hashable, Any]:
        return transition.dones


class Dilemma(Family):
    """The coin game and STORM: each agent plays for itself, until the time is up."""

    bounds = UNBOUNDED  # STORM's observations hold counts
    dtype = np.float32

    def teams(self) -> dict[str, list[Hashable]]:
        return {team_name(index): [agent] for index, agent in enumerate(self.agents)}

    def dones_without_limit(
        self, transition: Transition, ticks: jax.Array
    ) -> Mapping[Hashable, Any]:
        return {"__all__": False}


class Storm(Dilemma):
    def observations(self, obs: Any) -> Any:
        return obs | {"inventory": obs["inventory"].T}  # this one part has the agents last


class TwoPlayerStorm(Dilemma):
    """It unpacks its actions as a pair. Given a dict, it would play the agents' ids."""

    def step(self, key: jax.Array, state: Any, actions: dict[Hashable, Tree]) -> Any:
        return self.env.step_env(key, state, tuple(actions[agent] for agent in self.agents))


FAMILIES: dict[str, type[Family]] = {  # by the name of JaxMARL's class
    "SMAX": Smax,
    "EnemySMAX": Smax,
    "HanabiEnv": Hanabi,
    "Overcooked": Overcooked,
    "OvercookedV2": Kitchen,
    "SimpleMPE": Particles,
    "SimpleFacmacMPE": Facmac,
    "SwitchRiddle": Riddle,
    "CoinGame": Dilemma,
    "InTheGrid": Storm,
    "InTheMatrix": Dilemma,
    "InTheGrid_2p": TwoPlayerStorm,
}


def family_of(env: Any) -> Family:
    """The family of the game's nearest known base, so that a user's subclass is read alike."""
    for base in type(env).__mro__:
        if base.__module__.startswith("jaxmarl.") and base.__name__ in FAMILIES:
            return FAMILIES[base.__name__](env)
    return Family(env)


def _rewound(state: Any) -> Any:
    """The state with its `step` at 0, at whatever depth that lies. `None` if it has no `step`."""

    def is_clock(path: jax.tree_util.KeyPath) -> bool:
        return jax.tree_util.keystr(path[-1:], simple=True) == "step"

    if not any(is_clock(path) for path, _ in jax.tree.leaves_with_path(state)):
        return None
    return jax.tree.map_with_path(
        lambda path, leaf: jnp.zeros_like(leaf) if is_clock(path) else leaf, state
    )
