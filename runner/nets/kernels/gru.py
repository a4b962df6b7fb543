"""A GRU over packed sequences, and its backpropagation through time.

`from_input = x W_i + b_i` and `from_memory = h W_h + b_h` each have three parts, r, z and n:

    reset = sigmoid(input_r + memory_r)
    update = sigmoid(input_z + memory_z + update_bias)
    candidate = tanh(input_n + reset * memory_n)
    h' = update * h + (1 - update) * candidate

`update_bias` is huge where the agent does not act, so that h' = h, and is 0 elsewhere.

Sequences are independent, so a chunk of them goes through all time steps before the next.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runner.core.compiled import compiled
from runner.core.trees import Array
from runner.nets.kernels.activations import ONE, sigmoid, tanh
from runner.nets.kernels.linear import CHUNK, add, add_layer_gradient, product, transpose
from runner.nets.kernels.memory import aligned
from runner.nets.kernels.seam import Kernel, refuse_second_derivatives
from runner.parallel.threads import run_parts, split_rows

RESET, UPDATE, CANDIDATE, MEMORY_N = range(4)  # what is kept of each row for the gradient


def unroll(
    x: Tensor,
    memory: Tensor,
    sizes: Sequence[int],
    update_bias: Tensor,
    parameters: Sequence[Tensor],
) -> Tensor:
    """The memory after each row of `x[N, H]`. `parameters` are W_i, b_i, W_h and b_h."""
    rows, width = x.shape
    # The kernels do not check their indices.
    assert sum(sizes) == rows == len(update_bias) and list(sizes) == sorted(sizes, reverse=True)
    assert memory.shape == (sizes[0], width)
    assert [part.shape for part in parameters] == [(width, 3 * width), (3 * width,)] * 2
    return _Unroll.apply(torch.is_grad_enabled(), sizes, update_bias, x, memory, *parameters)


class _Unroll(Kernel):
    @staticmethod
    def forward(
        ctx: Any,
        keep_gates: bool,
        sizes: Sequence[int],
        update_bias: Tensor,
        x: Tensor,
        memory: Tensor,
        *parameters: Tensor,
    ) -> Tensor:
        rows, width = x.shape
        ctx.gates = np.empty((rows if keep_gates else 0, 4, width), np.float32)
        ctx.time_starts = np.array([0, *accumulate(sizes)])  # each time step's first row
        ctx.bounds = split_rows(sizes[0], len(sizes) * 6 * width**2, CHUNK // 2)

        outputs = torch.from_numpy(aligned(rows * width).reshape(rows, width))
        arrays = [
            part.contiguous().numpy() for part in (x, memory, update_bias, *parameters, outputs)
        ]
        parts = [(*bounds, ctx.time_starts, *arrays, ctx.gates) for bounds in ctx.bounds]
        run_parts(_forward_sequences, parts)
        ctx.save_for_backward(x, memory, outputs, *parameters[::2])
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivatives()
        x, memory, outputs, *weights = (part.contiguous().numpy() for part in ctx.saved_tensors)
        width = x.shape[1]
        transposed = aligned(6 * width**2).reshape(2, 3 * width, width)
        for weight, target in zip(weights, transposed, strict=True):
            transpose(weight, target)

        grad_x, grad_memory = aligned(x.size).reshape(x.shape), np.zeros_like(memory)
        grad_layers = np.zeros((len(ctx.bounds), 2, (width + 1) * 3 * width), np.float32)
        saved = ctx.time_starts, x, memory, outputs, ctx.gates, transposed
        gradients = grad_outputs.contiguous().numpy(), grad_x, grad_memory
        parts = [
            (*bounds, *saved, *gradients, grad_layers[part])
            for part, bounds in enumerate(ctx.bounds)
        ]
        run_parts(_backward_sequences, parts)

        results = [grad_x, grad_memory]
        for grad_layer in grad_layers.sum(0).reshape(2, width + 1, 3 * width):
            results += grad_layer[:width], grad_layer[width]
        return None, None, None, *map(torch.from_numpy, results)


@compiled
def _forward_sequences(
    start: int,
    stop: int,
    time_starts: Array,
    x: Array,
    memory: Array,
    update_bias: Array,
    input_weight: Array,
    input_bias: Array,
    memory_weight: Array,
    memory_bias: Array,
    outputs: Array,
    gates: Array,
) -> None:
    """For the sequences `start` to `stop`, it fills `outputs`, and `gates` unless that is empty."""
    width = x.shape[1]
    scratch = aligned(2 * CHUNK * 3 * width).reshape(2, CHUNK, 3 * width)
    unkept = np.empty((4, width), np.float32)
    for chunk in range(start, stop, CHUNK):
        previous = memory[chunk:]
        for time in range(len(time_starts) - 1):
            first_row = time_starts[time] + chunk
            rows = min(CHUNK, stop - chunk, time_starts[time + 1] - first_row)
            if rows <= 0:
                break
            from_input, from_memory = scratch[0][:rows], scratch[1][:rows]
            product(x[first_row : first_row + rows], input_weight, from_input)
            product(previous[:rows], memory_weight, from_memory)
            for row in range(rows):
                add(from_input[row], input_bias)
                add(from_memory[row], memory_bias)
                kept = gates[first_row + row] if len(gates) else unkept
                _gates(from_input[row], from_memory[row], update_bias[first_row + row], kept)
                before, after = previous[row], outputs[first_row + row]
                for unit in range(width):
                    update = kept[UPDATE, unit]
                    after[unit] = update * before[unit] + (ONE - update) * kept[CANDIDATE, unit]
            previous = outputs[first_row:]


@compiled(fastmath={"contract"})
def _gates(from_input: Array, from_memory: Array, update_bias: np.float32, gates: Array) -> None:
    width = gates.shape[1]
    input_z, memory_z = from_input[width:], from_memory[width:]
    input_n, memory_n = from_input[2 * width :], from_memory[2 * width :]
    reset, update, candidate = gates[RESET], gates[UPDATE], gates[CANDIDATE]
    # A loop for each, as one loop over so many arrays would not vectorise.
    for unit in range(width):
        reset[unit] = sigmoid(from_input[unit] + from_memory[unit])
    for unit in range(width):
        update[unit] = sigmoid(input_z[unit] + memory_z[unit] + update_bias)
    for unit in range(width):
        candidate[unit] = tanh(input_n[unit] + reset[unit] * memory_n[unit])
    for unit in range(width):
        gates[MEMORY_N, unit] = memory_n[unit]


@compiled
def _backward_sequences(
    start: int,
    stop: int,
    time_starts: Array,
    x: Array,
    memory: Array,
    outputs: Array,
    gates: Array,
    transposed: Array,
    grad_outputs: Array,
    grad_x: Array,
    grad_memory: Array,
    grad_layers: Array,
) -> None:
    """`grad_memory` starts at zero, and carries each sequence's gradient back through time."""
    width = x.shape[1]
    scratch = aligned(2 * CHUNK * 3 * width).reshape(2, CHUNK, 3 * width)
    spare = aligned(max(CHUNK, 3 * width) * width)
    for chunk in range(start, stop, CHUNK):
        for time in range(len(time_starts) - 2, -1, -1):
            first_row = time_starts[time] + chunk
            rows = min(CHUNK, stop - chunk, time_starts[time + 1] - first_row)
            if rows <= 0:
                continue
            previous = (outputs[time_starts[time - 1] + chunk :] if time else memory[chunk:])[:rows]
            carried = grad_memory[chunk : chunk + rows]
            grad_from_input, grad_from_memory = scratch[0][:rows], scratch[1][:rows]
            for row in range(rows):
                add(carried[row], grad_outputs[first_row + row])
                _gate_gradients(
                    gates[first_row + row],
                    previous[row],
                    carried[row],
                    grad_from_input[row],
                    grad_from_memory[row],
                )
            add_layer_gradient(
                x[first_row : first_row + rows], grad_from_input, spare, grad_layers[0]
            )
            add_layer_gradient(previous, grad_from_memory, spare, grad_layers[1])
            product(grad_from_input, transposed[0], grad_x[first_row : first_row + rows])
            through_gates = spare[: rows * width]
            product(grad_from_memory, transposed[1], through_gates.reshape(rows, width))
            add(carried.reshape(carried.size), through_gates)


@compiled(fastmath={"contract"})
def _gate_gradients(
    gates: Array, previous: Array, grad_h: Array, grad_from_input: Array, grad_from_memory: Array
) -> None:
    """`grad_h` comes as the gradient in h', and leaves as the part that passes straight to h."""
    width = len(previous)
    reset, update, candidate = gates[RESET], gates[UPDATE], gates[CANDIDATE]
    grad_r, grad_z, grad_n = grad_from_input, grad_from_input[width:], grad_from_input[2 * width :]
    for unit in range(width):
        d_tanh = ONE - candidate[unit] * candidate[unit]
        grad_n[unit] = grad_h[unit] * (ONE - update[unit]) * d_tanh
    for unit in range(width):
        d_sigmoid = update[unit] * (ONE - update[unit])
        grad_z[unit] = grad_h[unit] * (previous[unit] - candidate[unit]) * d_sigmoid
    for unit in range(width):
        d_sigmoid = reset[unit] * (ONE - reset[unit])
        grad_r[unit] = grad_n[unit] * gates[MEMORY_N, unit] * d_sigmoid
    for unit in range(2 * width):
        grad_from_memory[unit] = grad_from_input[unit]
    grad_memory_n = grad_from_memory[2 * width :]
    for unit in range(width):
        grad_memory_n[unit] = grad_n[unit] * reset[unit]
    for unit in range(width):
        grad_h[unit] *= update[unit]
