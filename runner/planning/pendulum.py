"""The equations of Gymnasium's Pendulum-v1, as a known model."""

import torch
from torch import Tensor

TICK, TOP_SPEED = 0.05, 8.0  # seconds, and radians a second


class Pendulum:
    """An observation is the cosine and sine of the angle from upright, and its speed."""

    def __init__(self, gravity: float = 10.0) -> None:
        self.gravity = gravity

    def step(self, x: Tensor, u: Tensor) -> Tensor:
        angle = torch.atan2(x[:, 1], x[:, 0])
        speed = x[:, 2] + TICK * (1.5 * self.gravity * angle.sin() + 3 * u[:, 0])
        speed = speed.clamp(-TOP_SPEED, TOP_SPEED)
        angle = angle + TICK * speed
        return torch.stack([angle.cos(), angle.sin(), speed], 1)

    def reward(self, x: Tensor, u: Tensor, after: Tensor) -> Tensor:
        return -(torch.atan2(x[:, 1], x[:, 0]) ** 2 + 0.1 * x[:, 2] ** 2 + 0.001 * u[:, 0] ** 2)
