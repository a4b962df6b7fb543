"""Adam with a rate that follows a schedule, and clipped gradients.

It calls the kernels of `torch.optim.Adam(fused=True)` and `clip_grad_norm_` itself. For networks
this small their wrappers take longer than the kernels, and two seconds to import.
"""

from collections.abc import Iterable

import torch
from torch import nn


class Optimizer:
    kept = ("moments",)

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        self.moments = [  # the gradient's mean, its mean square, and the steps taken
            (torch.zeros_like(weights), torch.zeros_like(weights), weights.new_zeros(()))
            for weights in self.parameters
        ]

    @torch.no_grad()
    def step(self, lr: float, max_norm: float) -> None:
        """Step down the gathered gradient, and clear it. `max_norm=0` leaves it unclipped."""
        moved = [
            (weights, weights.grad, *moments)
            for weights, moments in zip(self.parameters, self.moments, strict=True)
            if weights.grad is not None
        ]
        parameters, gradients, means, squares, steps = map(list, zip(*moved, strict=True))
        if max_norm:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            torch._foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp_(max=1))
        torch._foreach_add_(steps, 1)
        torch._fused_adam_(
            *(parameters, gradients, means, squares, [], steps),
            lr=lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-5,
            amsgrad=False,
            maximize=False,
        )
        for weights in parameters:
            weights.grad = None
