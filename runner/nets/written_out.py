"""Functions whose gradients are written out, for speed. Tests hold them to autograd's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_MINUS_ONE = torch.tensor(-1.0)


def _tanh_(x: Tensor) -> Tensor:
    """In place, as 2 sigmoid(2x) - 1. Torch's own takes five times as long on AMD processors."""
    return torch.add(_MINUS_ONE, x.add_(x).sigmoid_(), alpha=2, out=x)


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(_tanh_(x))
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *ctx.saved_tensors)


def tanh(x: Tensor) -> Tensor:
    """It may overwrite `x`."""
    return _Tanh.apply(x) if x.is_cpu and x.numel() > 8192 else x.tanh()


class _Unroll(torch.autograd.Function):
    """With past = h W + b, and the thirds r, z and n of `read` and `past`:

    reset, keep = sigmoid(read_rz + past_rz)
    new = tanh(read_n + reset * past_n)
    h' = new + keep * (h - new)
    """

    @staticmethod
    def forward(
        ctx: Any, read: Tensor, memory: Tensor, weight: Tensor, bias: Tensor, sizes: Sequence[int]
    ) -> Tensor:
        width, befores = memory.shape[1], []
        past, gates = torch.empty_like(read), read.new_empty(len(read), 2 * width)
        new, after = (read.new_empty(len(read), width) for _ in range(2))
        parts = (*read.split(2 * width, 1), past, *past.split(2 * width, 1), gates)
        parts += (*gates.chunk(2, 1), new, after)
        for step in zip(*(part.split(sizes) for part in parts), strict=True):
            read_rz, read_n, past_t, past_rz, past_n, gates_t, reset, keep, new_t, after_t = step
            befores.append(memory if len(memory) == len(new_t) else memory[: len(new_t)])
            torch.addmm(bias, befores[-1], weight, out=past_t)
            torch.add(read_rz, past_rz, out=gates_t).sigmoid_()
            _tanh_(torch.addcmul(read_n, reset, past_n, out=new_t))
            memory = torch.lerp(new_t, befores[-1], keep, out=after_t)
        if any(ctx.needs_input_grad):
            ctx.save_for_backward(torch.cat(befores), past[:, -width:], gates, new, weight)
            ctx.sizes = sizes
        return after

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        before, past_n, gates, new, weight = ctx.saved_tensors
        reset, keep = gates.chunk(2, 1)
        # How h' changes with each input of its own step is known for all steps at once.
        by_new = torch.ops.aten.tanh_backward(1 - keep, new)
        by_reset = torch.ops.aten.sigmoid_backward(by_new * past_n, reset)
        by_keep = torch.ops.aten.sigmoid_backward(before - new, keep)
        by_past = torch.stack([by_reset, by_keep, by_new * reset], 1)
        gradient, back, carried = gradient.clone(), weight.T.contiguous(), None
        steps = zip(*(part.split(ctx.sizes) for part in (gradient, by_past, keep)), strict=True)
        for own, past_t, keep_t in reversed(list(steps)):
            if carried is not None:
                own[: len(carried)].add_(carried)
            carried = (own * keep_t).addmm_(past_t.mul_(own[:, None]).flatten(1), back)
        by_weight, by_bias = before.T @ by_past.flatten(1), by_past.flatten(1).sum(0)
        torch.mul(by_new, gradient, out=by_past[:, 2])  # which makes it the gradient of `read`
        return by_past.flatten(1), carried, by_weight, by_bias, None


def unroll(
    read: Tensor, memory: Tensor, weight: Tensor, bias: Tensor, sizes: Sequence[int]
) -> Tensor:
    """The recurrence of a GRU with one set of weights: the memory after each row of `read`."""
    return _Unroll.apply(read, memory, weight, bias, sizes)
