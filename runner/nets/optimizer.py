"""Adam with a rate that follows a schedule, and clipped gradients."""

from collections.abc import Iterable

import torch
from torch import nn


class Optimizer:
    kept = ("adam",)

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        self.adam = torch.optim.Adam(self.parameters, eps=1e-5, fused=True)

    def step(self, lr: float, max_norm: float) -> None:
        """Step down the gathered gradient, and clear it. `max_norm=0` leaves it unclipped."""
        if max_norm:
            nn.utils.clip_grad_norm_(self.parameters, max_norm, foreach=True)
        self.adam.param_groups[0]["lr"] = lr
        self.adam.step()
        self.adam.zero_grad()
