"""Adam with a rate that follows a schedule, and clipped gradients."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Optimizer:
    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        self.adam = torch.optim.Adam(self.parameters, eps=1e-5, fused=True)

    def step(self, loss: Tensor, lr: float, max_norm: float) -> None:
        """Take one step down `loss`. With `max_norm=0` the gradient is not clipped."""
        self.adam.zero_grad()
        loss.backward()
        if max_norm:
            nn.utils.clip_grad_norm_(self.parameters, max_norm, foreach=True)
        self.adam.param_groups[0]["lr"] = lr
        self.adam.step()
