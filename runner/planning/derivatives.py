"""Derivatives of functions that treat each of N rows on its own."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

# From z[N, Z] to the next observation [N, X] and the cost [N].
Step: TypeAlias = Callable[[Tensor], tuple[Tensor, Tensor]]
Derivatives: TypeAlias = tuple[Tensor, Tensor, Tensor, Tensor]  # x', its slope, gradient, Hessian

# Nudges of an input, or of its size if that is above 1: for double and for single precision.
FINE, COARSE = 1e-4, 2e-2


def by_autograd(step: Step, z: Tensor) -> Derivatives:
    def slopes(outputs: Tensor, again: bool = False) -> Tensor:
        if not outputs.requires_grad:
            return z.new_zeros(*outputs.shape, z.shape[1])
        grad = partial(torch.autograd.grad, retain_graph=True, materialize_grads=True)
        return torch.stack([grad(own.sum(), z, create_graph=again)[0] for own in outputs.T], 1)

    with torch.enable_grad():
        z = z.clone().requires_grad_()
        after, cost = step(z)
        gradient = slopes(cost[:, None], again=True)[:, 0]
        return after.detach(), slopes(after), gradient.detach(), slopes(gradient)


@torch.no_grad()
def by_differences(step: Step, z: Tensor, nudge: float = FINE) -> Derivatives:
    """Central ones, for a black box."""

    def slopes(function: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
        columns = []
        for axis in torch.eye(z.shape[1]).to(z):
            h = nudge * (z @ axis).abs().clamp(min=1)[:, None]
            columns.append((function(z + h * axis) - function(z - h * axis)) / (2 * h))
        return torch.stack(columns, 2)

    def gradient(z: Tensor) -> Tensor:
        return slopes(lambda own: step(own)[1][:, None], z)[:, 0]

    return step(z)[0], slopes(lambda own: step(own)[0], z), gradient(z), slopes(gradient, z)
