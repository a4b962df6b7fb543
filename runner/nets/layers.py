"""Layers whose weights are shared by A agents, or stacked with one set for each."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor, nn

Activation = Literal["tanh", "relu", "elu", "gelu", "silu"]


class Linear(nn.Module):
    """Maps `[N, inputs]` if there is one set of weights, else `[sets, N, inputs]`."""

    def __init__(self, inputs: int, outputs: int, sets: int, gain: float, bias: float = 0) -> None:
        super().__init__()
        stack = [nn.init.orthogonal_(torch.empty(inputs, outputs), gain) for _ in range(sets)]
        self.weight = nn.Parameter(stack[0] if sets == 1 else torch.stack(stack))
        self.bias = nn.Parameter(
            torch.full((outputs,) if sets == 1 else (sets, 1, outputs), float(bias))
        )

    def forward(self, x: Tensor) -> Tensor:
        product = torch.addmm if x.ndim == 2 else torch.baddbmm
        return product(self.bias, x, self.weight)


class _Tanh(torch.autograd.Function):
    """tanh(x) as 2 sigmoid(2x) - 1. Torch's own takes five times as long on AMD processors."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = (2 * x).sigmoid_().mul_(2).sub_(1)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *ctx.saved_tensors)


def tanh(x: Tensor) -> Tensor:
    return _Tanh.apply(x) if x.is_cpu and x.numel() > 8192 else x.tanh()


class MLP(nn.Module):
    """Linear layers of the given sizes, each followed by the activation."""

    def __init__(self, sizes: Sequence[int], activation: Activation, sets: int) -> None:
        super().__init__()
        # A constant observation is normalised to zero, where a ReLU without a bias has no gradient.
        bias = 0.1 if activation == "relu" else 0.0
        self.layers = nn.ModuleList(
            Linear(*pair, sets, math.sqrt(2), bias) for pair in pairwise(sizes)
        )
        self.activation = tanh if activation == "tanh" else getattr(nn.functional, activation)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = self.activation(layer(x))
        return x


def by_agent(function: Callable[[Tensor], Tensor], x: Tensor, agent: Tensor, sets: int) -> Tensor:
    """Apply stacked layers to rows `x[N, F]`, each with the weights of its `agent[N]`.

    The rows are dealt into one padded pile per agent, so that it takes one batched product.
    """
    if sets == 1:
        return function(x)
    place = nn.functional.one_hot(agent, sets).cumsum(0).gather(1, agent[:, None])[:, 0] - 1
    piles = x.new_zeros(sets, int(place.max()) + 1, x.shape[1])
    return function(piles.index_put((agent, place), x))[agent, place]
