"""Teams fight in a round arena that shrinks, and are ranked by their survivors.

Positions and headings are complex numbers. In an agent's own frame, 1 is ahead and 1j to its left.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Le
from gymnasium import spaces

from runner.config.needs import Need, Needs
from runner.config.ranges import Count, Fraction
from runner.config.teams import team_name
from runner.core.entities import Entities
from runner.core.spec import Spec
from runner.core.trees import Array
from runner.games.builtin.nearest import NOTHING, pop_nearest
from runner.games.builtin.plane import length, put, squared_length
from runner.games.builtin.skirmish_layout import (
    FIRST_ENEMY,
    OBS_SIZE,
    OTHER_FEATURES,
    SEEN_ALLIES,
    SEEN_ENEMIES,
    SELF_FEATURES,
    TURN,
)
from runner.games.builtin.skirmish_scripts import hunt, squad
from runner.games.canvas import PALE, Canvas, side_colour
from runner.games.compiled.game import CompiledGame

STRIDES = np.array([-0.03, 0, 0.06], np.float32)  # back, stand, forward; in firing ranges
TURNS = np.exp(1j * TURN * np.array([-1, 0, 1])).astype(np.complex64)  # right, none, left
CONE = np.cos(0.4)  # an enemy is in the firing cone if the cosine of its bearing is above this
AREA_PER_AGENT = 1.2  # at the start
FINAL_RADIUS = 0.15  # as a fraction of the initial one
TICKS_PER_RADIUS = 40  # so the edge closes in at a third of a stride
OUTSIDE_DAMAGE = 0.5  # health lost on each tick outside the arena; a hit takes 1
ENTITIES = {
    "allies": Entities(start=SELF_FEATURES, count=SEEN_ALLIES, size=OTHER_FEATURES, present=0),
    "enemies": Entities(start=FIRST_ENEMY, count=SEEN_ENEMIES, size=OTHER_FEATURES, present=0),
}


@dataclass(frozen=True)
class SkirmishParams:
    sides: Annotated[int, Ge(2)]
    agents: Annotated[int, Ge(1), Le(50)]
    health: Count
    ticks: Count | Literal["auto"]
    pooled: Fraction

    NEEDS: ClassVar[Needs] = (
        Need("pooled", "agents above 1", lambda params, _: params.agents > 1),
    )


class Skirmish(CompiledGame):
    """A battle in which agents move and turn, and fire automatically.

    An agent observes its health, the time, the centre and the edge, then the nearest others. Of
    each of those it observes: that it is present, its direction (2), its distance, its heading (2)
    and its health. The dead stay in the game unseen, to get the reward for their team's rank.
    """

    def __init__(self, copies: int, rng: np.random.Generator, params: SkirmishParams) -> None:
        self.sides = params.sides
        self.team_size = params.agents
        self.full_health = params.health
        self.pooled = params.pooled
        self.side = np.arange(params.sides).repeat(params.agents)
        self.count = len(self.side)
        self.radius = float(np.sqrt(AREA_PER_AGENT * (self.count + 6) / np.pi))
        auto_ticks = round(TICKS_PER_RADIUS * self.radius)
        self.ticks = auto_ticks if params.ticks == "auto" else params.ticks
        agents = [
            f"{team_name(side)}_{i % params.agents}" for i, side in enumerate(self.side.tolist())
        ]
        spec = Spec(
            dict.fromkeys(agents, spaces.Box(-np.inf, np.inf, (OBS_SIZE,))),
            dict.fromkeys(agents, spaces.MultiDiscrete([len(STRIDES), len(TURNS)])),
            state_space=spaces.Box(0, 1, (1 + 2 * params.sides,)),
            entities=dict.fromkeys(agents, ENTITIES),
            infos=("survivors", "rank"),
            script=hunt,
            script_levels={"hard": squad},
        )
        state = {
            "position": np.zeros(self.count, np.complex64),
            "heading": np.zeros(self.count, np.complex64),
            "health": np.zeros(self.count, np.float32),
            "time": 0,
        }
        super().__init__(copies, rng, spec, state, infos=["won"])

    def start(self) -> None:
        """Start each team in a loose crowd near the edge, facing roughly towards the centre."""
        rotation = self.rng.random()
        for agent in range(self.count):
            home = _unit(2 * math.pi * (self.side[agent] / self.sides + rotation))
            scatter = math.sqrt(self.rng.random()) * _unit(2 * math.pi * self.rng.random())
            self.position[agent] = self.radius * (0.65 * home + 0.3 * scatter)
            self.heading[agent] = -home * _unit(2 * self.rng.random() - 1)
            self.health[agent] = self.full_health
        self.time = 0

    def play(self, actions: Any, outcome: Any) -> None:
        self.time += 1
        for agent in range(self.count):
            if self.health[agent] > 0:
                self.heading[agent] *= TURNS[actions[agent, 1]]
                self.position[agent] += STRIDES[actions[agent, 0]] * self.heading[agent]

        # Everyone fires at once, so no health is lost until all have.
        reward = outcome.reward
        hits_taken = np.zeros(self.count)
        for agent in range(self.count):
            target = self._target(agent)
            if target != NOTHING:
                hits_taken[target] += 1
                reward[agent] += 1 / self.full_health

        survivors = np.zeros(self.sides)
        team_reward = np.zeros(self.sides)  # the mean of its agents'
        for agent in range(self.count):
            outside = length(self.position[agent]) > self._current_radius()
            damage = min(hits_taken[agent] + OUTSIDE_DAMAGE * outside, self.health[agent])
            self.health[agent] -= damage
            reward[agent] -= damage / 2 / self.full_health
            survivors[self.side[agent]] += self.health[agent] > 0
            team_reward[self.side[agent]] += reward[agent] / self.team_size
        for agent in range(self.count):
            reward[agent] += self.pooled * (team_reward[self.side[agent]] - reward[agent])

        sides_left = 0
        for side in range(self.sides):
            sides_left += survivors[side] > 0
        if sides_left <= 1 or self.time >= self.ticks:
            self._finish(survivors, outcome)

    def observe(self, view: Any) -> None:
        time = self.time / self.ticks
        view.state[0] = time
        for side in range(self.sides):
            living = 0
            health = 0.0
            for agent in range(side * self.team_size, (side + 1) * self.team_size):
                living += self.health[agent] > 0
                health += self.health[agent]
            view.state[1 + side] = living / self.team_size
            view.state[1 + self.sides + side] = health / self.full_health / self.team_size

        distances = np.zeros(self.count)
        for agent in range(self.count):
            view.alive[agent] = view.acts[agent] = self.health[agent] > 0
            obs = view.obs[agent]
            centre = -self.position[agent] * self.heading[agent].conjugate()
            obs[0] = self.health[agent] / self.full_health
            obs[1] = time
            put(obs, 2, centre)
            obs[4] = self._current_radius() - length(centre)
            self._observe_nearest(agent, obs, distances, allies=True)
            self._observe_nearest(agent, obs, distances, allies=False)

    def render(self) -> Array:
        """Draw each living agent as an arrow, which shrinks with its health."""
        canvas = Canvas(1.05 * self.radius)
        canvas.disc(0, self._current_radius(), PALE)
        arrow = np.array([1.4, -1 + 0.8j, -0.5, -1 - 0.8j])
        for agent in np.flatnonzero(self.health):
            size = 0.06 + 0.08 * self.health[agent] / self.full_health
            corners = self.position[agent] + size * self.heading[agent] * arrow
            canvas.polygon(corners, side_colour(self.side[agent]))
        return canvas.frame()

    def _current_radius(self) -> float:
        """The radius to which the arena has shrunk."""
        return self.radius * (1 - (1 - FINAL_RADIUS) * self.time / self.ticks)

    def _offset(self, agent: int, other: int) -> complex:
        """Where the other is, in the agent's own frame."""
        return (self.position[other] - self.position[agent]) * self.heading[agent].conjugate()

    def _target(self, agent: int) -> int:
        """The nearest enemy that is in range and in the cone of a living agent, or `NOTHING`."""
        target = NOTHING
        least = np.inf
        for other in range(self.count):
            are_alive = self.health[agent] > 0 and self.health[other] > 0
            if are_alive and self.side[other] != self.side[agent]:
                offset = self._offset(agent, other)
                distance = length(offset)
                if distance <= 1 and distance < least and offset.real >= CONE * distance:
                    target = other
                    least = distance
        return target

    def _finish(self, survivors: Array, outcome: Any) -> None:
        """End the battle, and reward every agent for its team's rank."""
        outcome.done = True
        for agent in range(self.count):
            team_survivors = survivors[self.side[agent]]
            ahead = behind = 0
            for side in range(self.sides):
                ahead += survivors[side] > team_survivors
                behind += survivors[side] < team_survivors
            outcome.reward[agent] += (behind - ahead) / (self.sides - 1)
            outcome.terminated[agent] = True
            outcome.info["survivors"][agent] = team_survivors
            outcome.info["rank"][agent] = 1 + ahead
            outcome.info["won"][agent] = behind == self.sides - 1

    def _observe_nearest(self, agent: int, obs: Array, distances: Array, allies: bool) -> None:
        """Write the nearest living allies, or else enemies. `distances` is room to work in."""
        for other in range(self.count):
            is_ally = self.side[other] == self.side[agent]
            is_seen = is_ally == allies and other != agent and self.health[other] > 0
            gap = self.position[other] - self.position[agent]
            distances[other] = squared_length(gap) if is_seen else np.inf

        first = SELF_FEATURES if allies else FIRST_ENEMY
        for place in range(SEEN_ALLIES if allies else SEEN_ENEMIES):
            other = pop_nearest(distances)
            if other == NOTHING:
                break
            offset = self._offset(agent, other)
            distance = length(offset)
            index = first + place * OTHER_FEATURES
            obs[index] = 1
            put(obs, index + 1, offset * (1 / max(distance, 1e-6)))
            obs[index + 3] = distance
            put(obs, index + 4, self.heading[other] * self.heading[agent].conjugate())
            obs[index + 6] = self.health[other] / self.full_health


def _unit(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))
