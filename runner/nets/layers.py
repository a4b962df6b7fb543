"""Layers whose weights are shared by A agents, or stacked with one set for each."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor, nn

from runner.config.limits import check_fits, machine_memory
from runner.nets.kernels.activations import IDENTITY, RELU, TANH
from runner.nets.kernels.gru import unroll
from runner.nets.kernels.layer_stack import LayerStack, stack_of
from runner.nets.kernels.seam import has_kernel, is_exactly, may_replace, suits_kernels

Activation = Literal["tanh", "relu", "elu", "gelu", "silu"]

KERNEL_ACTIVATIONS: dict[Callable[..., Tensor], int] = {torch.tanh: TANH, torch.relu: RELU}

# Whether `marl-export` is recording the operations, as a graph that must serve any inputs.
is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]


def activation_named(name: Activation) -> Callable[[Tensor], Tensor]:
    return getattr(torch if name in ("tanh", "relu") else nn.functional, name)


class Linear(nn.Module):
    """A linear layer with `sets` sets of weights, initialised as orthogonal matrices.

    It takes `[N, inputs]` if there is one set, and else `[sets, N, inputs]`. Given the number of
    one of several sets, it takes `[N, inputs]` for that one.
    """

    def __init__(self, inputs: int, outputs: int, sets: int, gain: float, bias: float = 0) -> None:
        super().__init__()
        bytes_per_weight = 16  # a float32, its gradient and Adam's two moments
        check_fits(bytes_per_weight * sets * inputs * outputs, machine_memory(), "hidden")
        weights = [nn.init.orthogonal_(torch.empty(inputs, outputs), gain) for _ in range(sets)]
        bias_shape = (outputs,) if sets == 1 else (sets, 1, outputs)
        self.weight = nn.Parameter(weights[0] if sets == 1 else torch.stack(weights))
        self.bias = nn.Parameter(torch.full(bias_shape, float(bias)))

    @has_kernel("d9ac2c03")
    def forward(self, x: Tensor, one_set: int | None = None) -> Tensor:
        if one_set is not None:
            return torch.addmm(self.bias[one_set], x, self.weight[one_set])
        if x.ndim == 3:
            return torch.baddbmm(self.bias, x, self.weight)
        return torch.addmm(self.bias, x, self.weight)


class LayerNormLinear(Linear):
    """A linear layer, then LayerNorm (Ba et al. 2016) without a learned scale and shift."""

    def __init__(self, inputs: int, outputs: int, sets: int, gain: float, bias: float = 0) -> None:
        super().__init__(inputs, outputs, sets, gain)
        # LayerNorm removes a bias that all units share, and with it the size of the inputs.
        nn.init.normal_(self.bias, bias, std=0.1)

    def forward(self, x: Tensor, one_set: int | None = None) -> Tensor:
        x = super().forward(x, one_set)
        return nn.functional.layer_norm(x, x.shape[-1:])


class MLP(nn.Module):
    """Linear layers of the given sizes, each followed by the activation."""

    def __init__(
        self, sizes: Sequence[int], activation: Activation, sets: int, layer_norm: bool = False
    ) -> None:
        super().__init__()
        # A constant observation is normalised to zero, where a ReLU without a bias has no gradient.
        bias = 0.1 if activation == "relu" else 0.0
        layer = LayerNormLinear if layer_norm else Linear
        self.layers = nn.ModuleList(
            layer(inputs, outputs, sets, gain=math.sqrt(2), bias=bias)
            for inputs, outputs in pairwise(sizes)
        )
        self.sets = sets
        self.activation = activation_named(activation)

    @has_kernel("6360a9be")
    def forward(self, agent: Tensor, x: Tensor) -> Tensor:
        return by_agent(self._layers, x, agent, self.sets)

    @has_kernel("593719ea")
    def _layers(self, x: Tensor, *one_set: int) -> Tensor:
        for layer in self.layers:
            x = self.activation(layer(x, *one_set))
        return x


class GRU(nn.Module):
    """A gated recurrent unit (Cho et al. 2014), with the equations of torch's own."""

    def __init__(self, size: int, sets: int) -> None:
        super().__init__()
        self.sets = sets
        self.input_gates = Linear(size, 3 * size, sets, gain=1.0)
        self.hidden_gates = Linear(size, 3 * size, sets, gain=1.0)
        # The bias of the update gate, so that at first it keeps most of its memory.
        self.input_gates.bias.data[..., size : 2 * size] = 2

    @has_kernel("029f46dc")
    def forward(
        self,
        agent: Tensor,
        x: Tensor,
        memory: Tensor,
        sizes: Sequence[int],
        acts: Tensor | None = None,
    ) -> Tensor:
        """The memory after each row of `x[N, H]`, given the `memory` before the first time step.

        Rows are packed by time, with `sizes[t]` rows at time t. A row where `acts[N]` is not set
        leaves the memory unchanged.
        """
        # Where an agent does not act, this saturates the update gate.
        update_bias = x.new_zeros(len(x)) if acts is None else 1e4 * ~acts
        if suits_kernels(x) and (parameters := self.kernel_parameters()):
            return unroll(x, memory[: sizes[0]], sizes, update_bias, parameters)

        from_input = by_agent(self.input_gates, x, agent, self.sets)
        memories = []
        for input_t, bias_t in zip(from_input.split(sizes), update_bias.split(sizes), strict=True):
            rows = len(input_t)
            memory = memory[:rows]
            from_memory = by_agent(self.hidden_gates, memory, agent[:rows], self.sets)
            input_r, input_z, input_n = input_t.chunk(3, 1)
            memory_r, memory_z, memory_n = from_memory.chunk(3, 1)
            reset = torch.sigmoid(input_r + memory_r)
            update = torch.sigmoid(input_z + memory_z + bias_t[:, None])
            candidate = torch.tanh(input_n + reset * memory_n)
            memory = candidate.lerp(memory, update)
            memories.append(memory)
        return torch.cat(memories)

    def kernel_parameters(self) -> list[Tensor] | None:
        """The weights and biases of both layers. None unless the kernel may run in its place."""
        from_input, from_memory = layer_stack(self.input_gates), layer_stack(self.hidden_gates)
        if type(self) is GRU and may_replace(self.forward) and from_input and from_memory:
            return [*from_input.parameters, *from_memory.parameters]
        return None


def layer_stack(*modules: Any) -> LayerStack | None:
    """The kernel for these modules, one after the other.

    None unless each is exactly the built-in `MLP` or `Linear`, with one set of weights.
    """
    # It reads torch's dicts, as attribute access on a module takes ten times as long.
    layers: list[Any] = []
    activations: list[Any] = []
    for module in modules:
        if is_exactly(module, MLP) and may_replace(module.forward, module._layers):
            layers += module._modules["layers"]._modules.values()
            activation = KERNEL_ACTIVATIONS.get(module.activation)
            activations += [activation] * (len(layers) - len(activations))
        else:
            layers.append(module)
            activations.append(IDENTITY)
    if not layers or None in activations or not may_replace(by_agent):
        return None
    parameters: list[Tensor] = []
    for layer in layers:
        if not (is_exactly(layer, Linear) and may_replace(layer.forward)):
            return None
        parameters += layer._parameters["weight"], layer._parameters["bias"]
    return stack_of(parameters, tuple(activations))


class PerAgent(nn.Module):
    """Wraps a module that has no stacked form: one instance for all agents, or one for each."""

    def __init__(self, make: Callable[[], nn.Module], sets: int) -> None:
        super().__init__()
        self.sets = nn.ModuleList(make() for _ in range(sets))

    def forward(self, agent: Tensor, *inputs: Tensor) -> Tensor:
        if len(self.sets) == 1:
            return self.sets[0](*inputs)
        if is_tracing():  # a traced graph cannot skip the agents that have no rows
            by_set = torch.stack([module(*inputs) for module in self.sets])
            return by_set[agent, torch.arange(len(agent))]
        outputs = []
        for index in agent.unique().tolist():
            rows = agent == index
            outputs.append(self.sets[index](*(x[rows] for x in inputs)))
        original_order = agent.argsort(stable=True).argsort()
        return torch.cat(outputs)[original_order]


@has_kernel("d3d709f4")
def by_agent(function: Callable[..., Tensor], x: Tensor, agent: Tensor, sets: int) -> Tensor:
    """Apply stacked layers to rows `x[N, F]`, each with the weights of its `agent[N]`.

    The rows are sorted into one padded batch per agent, so that it takes one batched product.
    """
    if sets == 1:
        return function(x)
    # As when agents learn one after the other. A traced graph must serve any agents.
    if not is_tracing() and (agent == agent[0]).all():
        return function(x, int(agent[0]))
    running_counts = nn.functional.one_hot(agent, sets).cumsum(0)
    position = running_counts.gather(1, agent[:, None])[:, 0] - 1  # among the same agent's rows
    longest: Any = position.max() + 1  # not an int, which a trace would take for a constant
    padded = x.new_zeros(sets, longest, x.shape[1])
    return function(padded.index_put((agent, position), x))[agent, position]
