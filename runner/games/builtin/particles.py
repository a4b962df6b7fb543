"""Discs that push each other about a plane: the physics of mpe2.

Positions and velocities are complex numbers. The bodies are the agents, then the landmarks, which
never move.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from runner.core.entities import Declared
from runner.core.spec import Spec
from runner.core.trees import Array
from runner.games.builtin.plane import length, put
from runner.games.canvas import GREY, Canvas, side_colour
from runner.games.compiled.game import CompiledGame

TICK = 0.1  # seconds
DAMPING = 0.25  # fraction of the velocity that is lost in a tick
STIFFNESS = 100.0  # force per unit of overlap
SOFTNESS = 1e-3  # distance over which contact sets in
CONTACT_RANGE = 40 * SOFTNESS  # across a wider gap, the force of a contact is lost in rounding
PUSHES = np.array([0, -1, 1, -1j, 1j])  # of each action: none, left, right, down, up


@dataclass(frozen=True)
class Body:
    """The physical properties of an agent or a landmark."""

    radius: float
    solid: bool = True
    start_range: float = 1.0  # it starts within this distance of the centre, on each axis
    force: float = 0.0
    top_speed: float = np.inf


class Particles(CompiledGame):
    """The base of the particle games. A subclass gives the bodies, observations and rewards.

    The global state is all observations in a row.
    """

    def __init__(
        self,
        copies: int,
        rng: np.random.Generator,
        agents: dict[str, Body],
        landmarks: Sequence[Body],
        obs_sizes: Sequence[int],
        continuous: bool,
        infos: Iterable[str],
        entities: Sequence[Declared],
        state_entities: Declared,
    ) -> None:
        self.bodies = [*agents.values(), *landmarks]
        self.agent_count = len(agents)
        self.body_count = len(self.bodies)
        self.radius = np.array([body.radius for body in self.bodies])
        self.solid = np.array([body.solid for body in self.bodies])
        self.start_range = np.array([body.start_range for body in self.bodies])
        self.force = np.array([body.force for body in agents.values()])
        self.top_speed = np.array([body.top_speed for body in agents.values()])
        self.push = self._blended_push if continuous else self._chosen_push

        action_space = spaces.Box(0, 1, (5,)) if continuous else spaces.Discrete(5)
        spec = Spec(
            {name: _unbounded(size) for name, size in zip(agents, obs_sizes, strict=True)},
            dict.fromkeys(agents, action_space),
            state_space=_unbounded(sum(obs_sizes)),
            entities=dict(zip(agents, entities, strict=True)),
            state_entities=state_entities,
            endless=True,
        )
        state = {
            "position": np.zeros(self.body_count, complex),
            "velocity": np.zeros(self.agent_count, complex),
            "net_force": np.zeros(self.agent_count, complex),
        }
        super().__init__(copies, rng, spec, state, infos)

    def start(self) -> None:
        for body in range(self.body_count):
            limit = self.start_range[body]
            x = self.rng.uniform(-limit, limit)
            y = self.rng.uniform(-limit, limit)
            self.position[body] = complex(x, y)
        for agent in range(self.agent_count):
            self.velocity[agent] = 0

    def accelerate(self, agent: int, action: Any) -> None:
        """Find the force on an agent. Call it for all of them, and then `move`."""
        self.net_force[agent] = self.force[agent] * self.push(action) + self._contact_force(agent)

    def move(self) -> None:
        for agent in range(self.agent_count):
            self.position[agent] += TICK * self.velocity[agent]
            velocity = (1 - DAMPING) * self.velocity[agent] + TICK * self.net_force[agent]
            speed = length(velocity)
            if speed > self.top_speed[agent]:
                velocity *= self.top_speed[agent] / speed
            self.velocity[agent] = velocity

    def touch(self, body: int, other: int) -> bool:
        distance = length(self.position[body] - self.position[other])
        return distance < self.radius[body] + self.radius[other]

    def observe_bodies(self, agent: int, obs: Array) -> int:
        """Write what an observation begins with in every game, and return the index after it.

        That is the agent's velocity and position, then the relative positions of the landmarks and
        of the other agents.
        """
        position = self.position[agent]
        index = put(obs, 0, self.velocity[agent])
        index = put(obs, index, position)
        for landmark in range(self.agent_count, self.body_count):
            index = put(obs, index, self.position[landmark] - position)
        for other in range(self.agent_count):
            if other != agent:
                index = put(obs, index, self.position[other] - position)
        return index

    def render(self) -> Array:
        """Draw agents of one kind in one colour, and landmarks on top so that they stay visible."""
        canvas = Canvas(1.4)
        kinds = list(dict.fromkeys(self.bodies))
        for index, body in enumerate(self.bodies):
            colour = side_colour(kinds.index(body)) if index < self.agent_count else GREY
            canvas.disc(self.position[index], body.radius, colour)
        return canvas.frame()

    def _chosen_push(self, action: Any) -> complex:
        return PUSHES[action]

    def _blended_push(self, action: Any) -> complex:
        """A continuous action has a weight for each of the pushes."""
        push = 0j
        for choice in range(len(PUSHES)):
            push += action[choice] * PUSHES[choice]
        return push

    def _contact_force(self, agent: int) -> complex:
        force = 0j
        for body in range(self.body_count):
            if body == agent or not self.solid[body]:
                continue
            away = self.position[agent] - self.position[body]
            distance = length(away)
            gap = distance - self.radius[agent] - self.radius[body]
            if gap < CONTACT_RANGE and distance > 0:
                overlap = SOFTNESS * np.logaddexp(0.0, -gap / SOFTNESS)
                force += away * (STIFFNESS * overlap / distance)
        return force


def append(state: Array, index: int, obs: Array) -> int:
    """Copy an observation into the global state at `index`, and return the index after it."""
    for feature in range(len(obs)):
        state[index + feature] = obs[feature]
    return index + len(obs)


def _unbounded(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)
