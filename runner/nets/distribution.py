"""Actions as tensors, action masks, and distributions over actions.

An action has D discrete elements of at most M choices each, K choices in all, and C continuous
elements (see `ActionCodec`). `...` is `[N]`, or `[N, A]` with an agent axis.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import torch
from torch import Tensor, distributions, nn

from runner.core.actions import ActionCodec
from runner.nets.kernels.categorical import Categoricals
from runner.nets.kernels.seam import has_kernel, may_replace, suits_kernels

# The logit or value of an illegal choice, or of an empty slot in a set of entities. It is finite,
# so that 0 * log(0) is 0 and an empty set has a softmax, rather than NaN.
MASKED = -1e30


class Action(NamedTuple):
    """An action of any space, as tensors.

    It has D discrete elements of at most M choices each, K choices in all, and C continuous ones.
    """

    discrete: Tensor  # [..., D]: each element's choice, from 0
    continuous: Tensor  # [..., C]: -1 and 1 are the bounds
    probabilities: Tensor | None = None  # [..., K]: for a critic, a relaxation of `discrete`


class ActionMasker(nn.Module):
    """Applies the action mask to logits or Q-values, and lays them out by discrete element.

    `actions` is a `Group.actions`. Every `Actor` has one, as `masker`. `Action` has the shapes.
    """

    columns: Tensor
    real: Tensor
    real_columns: Tensor
    offsets: Tensor

    def __init__(self, actions: ActionCodec) -> None:
        super().__init__()
        steps = np.arange(actions.choices.max(initial=1))
        real = steps < actions.choices[:, None]
        self.shape, self.width = real.shape, actions.width
        self.ragged = not real.all()  # whether elements differ in their number of choices
        columns = (actions.offsets[:, None] + steps) * real
        self.register_buffer("columns", torch.as_tensor(columns), persistent=False)
        self.register_buffer("real", torch.as_tensor(real), persistent=False)
        self.register_buffer("real_columns", torch.tensor(np.flatnonzero(real)), persistent=False)
        self.register_buffer("offsets", torch.as_tensor(actions.offsets), persistent=False)

    @has_kernel("dea3ab57")
    def forward(self, values: Tensor, legal: Tensor | None) -> Tensor:
        """`values[..., K]` as `[..., D, M]`, with -1e30 as padding and where `legal` forbids."""
        if legal is not None:
            values = torch.where(legal, values, MASKED)
        if self.ragged:
            return torch.where(self.real, values[..., self.columns], MASKED)
        return values.reshape(*values.shape[:-1], *self.shape)

    def flatten(self, table: Tensor) -> Tensor:
        """`[..., D, M]` as `[..., K]`."""
        flat = table.flatten(-2)
        return flat.index_select(-1, self.real_columns) if self.ragged else flat

    def one_hot(self, discrete: Tensor) -> Tensor:
        """The choices `discrete[..., D]` as `[..., K]`: a one-hot vector for each element."""
        zeros = torch.zeros(*discrete.shape[:-1], self.width, device=discrete.device)
        return zeros.scatter_(-1, discrete + self.offsets, 1.0) if self.width else zeros


@has_kernel("42b3d55a")
def at_choices(table: Tensor, discrete: Tensor) -> Tensor:
    """The entries `[..., D]` of `table[..., D, M]` at the choices `discrete[..., D]`."""
    return table.gather(-1, discrete.unsqueeze(-1)).squeeze(-1)


def one_hot_argmax(table: Tensor) -> Tensor:
    """Greedy probabilities: 1 at the first highest entry of each element, and 0 elsewhere."""
    return nn.functional.one_hot(table.argmax(-1), table.shape[-1]).to(table.dtype)


def uniform_over_legal(table: Tensor) -> Tensor:
    legal = table > MASKED
    return legal / legal.sum(-1, keepdim=True)


@has_kernel("515cfb12")
def gumbel(logits: Tensor, rng: np.random.Generator) -> Tensor:
    """The logits plus Gumbel noise. Their argmax is a sample from the softmax."""
    return logits + logits.new_tensor(rng.gumbel(size=logits.shape)) if logits.numel() else logits


def epsilon_greedy(
    table: Tensor, epsilon: float, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Choose epsilon-greedily from the masked values `table[N, D, M]`.

    Each element's best choice is replaced by a uniformly random legal one with the probability
    `epsilon`. It returns the choices `[N, D]`, and for each row whether any was random, `[N]`.
    """
    noise = table.new_tensor(rng.random(table.shape))
    random = torch.as_tensor(rng.random((*table.shape[:2], 1)) < epsilon, device=table.device)
    return torch.where(random & (table > MASKED), noise, table).argmax(2), random.any((1, 2))


class ContinuousDistribution(Protocol):
    """Independent distributions of some continuous elements, which are the tensors' last axis."""

    mean: Tensor

    def sample(self, rng: np.random.Generator) -> Tensor: ...

    def log_prob(self, action: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...


class Gaussian:
    """An action's probability is that of its sample: clipping it is part of the game."""

    def __init__(self, mean: Tensor, std: Tensor) -> None:
        self.mean = mean
        self.normal = distributions.Normal(mean, std, validate_args=False)

    def sample(self, rng: np.random.Generator) -> Tensor:
        noise = self.mean.new_tensor(rng.standard_normal(self.mean.shape))
        return self.mean + self.normal.scale * noise

    def log_prob(self, action: Tensor) -> Tensor:
        return self.normal.log_prob(action)

    def entropy(self) -> Tensor:
        return self.normal.entropy()


class Beta:
    """Stretched to lie between -1 and 1, so that nothing needs clipping (Chou et al. 2017)."""

    def __init__(self, alpha: Tensor, beta: Tensor) -> None:
        self.alpha, self.beta = alpha, beta
        self.unit = distributions.Beta(alpha, beta, validate_args=False)
        self.mean = 2 * self.unit.mean - 1

    def sample(self, rng: np.random.Generator) -> Tensor:
        unit = rng.beta(self.alpha.detach().cpu().numpy(), self.beta.detach().cpu().numpy())
        return self.mean.new_tensor(2 * unit - 1)

    def log_prob(self, action: Tensor) -> Tensor:
        return self.unit.log_prob(((action + 1) / 2).clamp(1e-6, 1 - 1e-6)) - math.log(2)

    def entropy(self) -> Tensor:
        return self.unit.entropy() + math.log(2)


class ActionDistribution:
    """pi(. | s): a categorical for each discrete element, and a Gaussian or Beta for each other.

    The elements are independent. One of a MultiBinary is a categorical of two choices. For discrete
    actions it takes only the masked `logits[..., D, M]`. `Action` has the shapes.
    """

    @has_kernel("beb708b2")
    def __init__(
        self, logits: Tensor, continuous: Sequence[tuple[list[int], ContinuousDistribution]] = ()
    ) -> None:
        """`logits[..., D, M]`. Each of `continuous` comes with its places among the C elements."""
        self._logits, self.continuous = logits, continuous
        uses_kernel = suits_kernels(logits) and self.may_use_kernel()
        self._kernel = Categoricals(logits) if uses_kernel else None

    @property
    @has_kernel("e784c666")
    def log_probs(self) -> Tensor:
        """`[..., D, M]`: the log-probability of each choice."""
        return self._logits.log_softmax(-1)

    @property
    @has_kernel("0fd57562")
    def probs(self) -> Tensor:
        """`[..., D, M]`: the probability of each choice, as `log_probs` has its logarithm."""
        return self.log_probs.exp()

    @has_kernel("b88de6b1")
    def log_prob(self, action: Action) -> Tensor:
        """`[...]`: the log-probability of an action, summed over its elements."""
        if self._kernel:
            total = self._kernel.log_prob(action.discrete)
        else:
            total = at_choices(self.log_probs, action.discrete).sum(-1)
        for places, part in self.continuous:
            total = total + part.log_prob(action.continuous[..., places]).sum(-1)
        return total

    @has_kernel("ccedd3f1")
    def entropy(self) -> Tensor:
        """`[...]`: the entropy in nats, summed over the elements."""
        if self._kernel:
            total = self._kernel.entropy()
        else:
            total = -(self.probs * self.log_probs).sum((-2, -1))
        for _, part in self.continuous:
            total = total + part.entropy().sum(-1)
        return total

    @has_kernel("e302841f")
    def greedy(self) -> Action:
        """The likeliest discrete choices, and the means of the continuous elements."""
        return self._action(self.log_probs, [part.mean for _, part in self.continuous])

    @has_kernel("c6149e00")
    def sample(self, rng: np.random.Generator) -> Action:
        """An action for each row, drawn with a numpy generator."""
        noisy = gumbel(self.log_probs, rng)
        return self._action(noisy, [part.sample(rng) for _, part in self.continuous])

    @classmethod
    def may_use_kernel(cls) -> bool:
        log_probs, probs = cast(Any, (cls.log_probs, cls.probs))
        replaced = cls.__init__, cls.log_prob, cls.entropy, log_probs.fget, probs.fget, at_choices
        return cls is ActionDistribution and may_replace(*replaced)

    @has_kernel("61f5aaef")
    def _action(self, table: Tensor, parts: list[Tensor]) -> Action:
        continuous = table.new_zeros(*table.shape[:-2], sum(part.shape[-1] for part in parts))
        for (places, _), part in zip(self.continuous, parts, strict=True):
            continuous[..., places] = part
        return Action(table.argmax(-1), continuous)
