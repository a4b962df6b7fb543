"""Discs that push each other about a plane: the physics of mpe2, for many copies at once.

Arrays hold the copies on their last axis, where numpy's loops are longest. B counts all bodies:
the A agents first, then the landmarks, which never move.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from runner.core.spec import Spec
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View

TICK = 0.1  # seconds
DAMPING = 0.25  # share of the velocity that is lost in a tick
STIFFNESS = 100.0  # force per unit of overlap
SOFTNESS = 1e-3  # distance over which contact sets in
# The push of each action: none, left, right, down, up. A continuous action blends them.
PUSHES = np.array([[0.0, -1, 1, 0, 0], [0, 0, 0, -1, 1]])


@dataclass(frozen=True)
class Body:
    radius: float
    solid: bool = True
    start: float = 1.0  # it starts within this distance of the middle, on each axis
    force: float = 0.0
    top_speed: float = np.inf


class Particles(ABC):
    """A game of discs. Agents of equal spaces must stand next to each other in `agents`."""

    kept = ("position", "velocity", "offset", "distance")

    def __init__(
        self,
        copies: int,
        rng: np.random.Generator,
        agents: dict[str, Body],
        landmarks: Sequence[Body],
        continuous: bool,
    ) -> None:
        self.copies, self.rng, self.continuous = copies, rng, continuous
        self.count = count = len(agents)
        bodies = [*agents.values(), *landmarks]
        self.position = np.zeros((len(bodies), 2, copies))
        self.velocity = np.zeros((count, 2, copies))
        self._start = np.array([body.start for body in bodies])[:, None, None]
        self._force = np.array([body.force for body in bodies[:count]])[:, None, None]
        self._top_speed = np.array([body.top_speed for body in bodies[:count]])[:, None, None]
        radius = np.array([body.radius for body in bodies])
        self.touching = (radius[:count, None] + radius)[..., None]  # [A, B, 1]: at this distance
        self._solid = np.flatnonzero([body.solid for body in bodies])
        self._own = np.arange(count)[:, None]
        self._others = np.array([np.delete(np.arange(count), agent) for agent in range(count)])
        self._everyone = np.ones((copies, count), bool)

        self._measure()
        sizes = [part.shape[1] for part in self.observe() for _ in part]
        action = spaces.Box(0, 1, (5,)) if continuous else spaces.Discrete(5)
        self.spec = Spec(
            {name: _unbounded(size) for name, size in zip(agents, sizes, strict=True)},
            dict.fromkeys(agents, action),
            state_space=_unbounded(sum(sizes)),
            endless=True,
        )

    @abstractmethod
    def observe(self) -> list[Array]:
        """Observations `[A, F, E]` of each group."""

    @abstractmethod
    def score(self) -> tuple[Array, dict[str, Array]]:
        """Rewards and infos, each `[A, E]`."""

    def surroundings(self) -> Array:
        """`[A, F, E]`: own velocity and position, then where the landmarks and the others are."""
        parts = [
            self.velocity[:, None],
            self.position[: self.count, None],
            self.offset[:, self.count :],
            self.offset[self._own, self._others],
        ]
        return np.concatenate(parts, 1, dtype=np.float32).reshape(self.count, -1, self.copies)

    def reset(self, rows: Array) -> View:
        shape = (len(self.position), 2, int(rows.sum()))
        self.position[..., rows] = self._start * self.rng.uniform(-1, 1, shape)
        self.velocity[..., rows] = 0
        self._measure()
        return self._view()

    def step(self, actions: Tree, rows: Array) -> Outcome:
        chosen = np.concatenate(self.spec.split(actions), axis=1)
        if self.continuous:
            push = PUSHES @ chosen.transpose(1, 2, 0)
        else:
            push = PUSHES[:, chosen.T].swapaxes(0, 1)
        force = self._force * push + self._contact_force()
        self.position[: self.count] += TICK * self.velocity
        self.velocity = (1 - DAMPING) * self.velocity + TICK * force
        speed = np.sqrt(np.square(self.velocity).sum(1, keepdims=True))
        self.velocity /= np.maximum(1, speed / self._top_speed)
        self._measure()
        reward, info = self.score()
        nobody = ~self._everyone
        info = {name: value.T for name, value in info.items()}
        return Outcome(self._view(), reward.T, nobody, nobody, nobody[:, 0], info)

    def _measure(self) -> None:
        self.offset = self.position - self.position[: self.count, None]  # [A, B, 2, E]
        self.distance = np.sqrt(np.square(self.offset).sum(2))  # [A, B, E]

    def _contact_force(self) -> Array:
        distance = self.distance[:, self._solid]
        depth = (self.touching[:, self._solid] - distance) / SOFTNESS
        near = (depth > -40) & (distance > 0)  # farther off, the force is lost in rounding
        strength = np.zeros_like(distance)
        strength[near] = STIFFNESS * SOFTNESS * np.logaddexp(0, depth[near]) / distance[near]
        return -(self.offset[:, self._solid] * strength[:, :, None]).sum(1)

    def _view(self) -> View:
        obs = [part.transpose(2, 0, 1) for part in self.observe()]
        state = np.concatenate([part.reshape(self.copies, -1) for part in obs], axis=1)
        return View(self.spec.join(obs), self._everyone, self._everyone, state=state)


def _unbounded(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)
