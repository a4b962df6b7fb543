"""Distributions over the picks and levels of an action space (see `ActionCodec`)."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from runner.core.actions import ActionCodec

# The score of an illegal choice. It is finite, so that 0 * log(0) is 0 rather than NaN.
NEVER = -1e30


class Table(nn.Module):
    """Lays scores `[N, K]` out as `[N, D, M]`: a row for each discrete element of the action."""

    columns: Tensor
    real: Tensor

    def __init__(self, codec: ActionCodec) -> None:
        super().__init__()
        steps = np.arange(codec.choices.max(initial=1))
        real = steps < codec.choices[:, None]
        self.ragged = not real.all()
        columns = (codec.offsets[:, None] + steps) * real
        self.register_buffer("columns", torch.as_tensor(columns), persistent=False)
        self.register_buffer("real", torch.as_tensor(real), persistent=False)

    def forward(self, scores: Tensor, legal: Tensor | None) -> Tensor:
        """Choices that `legal[N, K]` forbids, and the padding, get the score `NEVER`."""
        if legal is not None:
            scores = torch.where(legal, scores, NEVER)
        if self.ragged:
            return torch.where(self.real, scores[:, self.columns], NEVER)
        return scores.reshape(len(scores), *self.real.shape)

    def flatten(self, table: Tensor) -> Tensor:
        return table[:, self.real]


def pick(table: Tensor, picks: Tensor) -> Tensor:
    """The entries `[N, D]` of `table[N, D, M]` at `picks[N, D]`."""
    return table.gather(2, picks[..., None])[..., 0]


def best_only(table: Tensor) -> Tensor:
    """`[N, D, M]`: 1 at the first highest score of each row, and 0 elsewhere."""
    return nn.functional.one_hot(table.argmax(2), table.shape[2]).to(table.dtype)


class Composite:
    """Independent parts: a categorical for each pick and a Gaussian for each level.

    A level is scored as it was drawn; clipping it to the space is part of the game.
    """

    def __init__(self, logits: Tensor, mean: Tensor, log_std: Tensor) -> None:
        """`logits[N, D, M]`; `mean[N, C]` and `log_std[N, C]`."""
        self.log_p, self.mean, self.log_std = logits.log_softmax(2), mean, log_std

    def greedy(self) -> tuple[Tensor, Tensor]:
        return self.log_p.argmax(2), self.mean

    def sample(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Draws come from `rng`, so they are the same on every device."""
        gumbel = self.mean.new_tensor(rng.gumbel(size=self.log_p.shape))
        normal = self.mean.new_tensor(rng.standard_normal(self.mean.shape))
        return (self.log_p + gumbel).argmax(2), self.mean + self.log_std.exp() * normal

    def log_prob(self, picks: Tensor, levels: Tensor) -> Tensor:
        total = pick(self.log_p, picks).sum(1)
        if self.mean.shape[1]:
            z = (levels - self.mean) / self.log_std.exp()
            total = total - (z.square() / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(1)
        return total

    def entropy(self) -> Tensor:
        total = -(self.log_p.exp() * self.log_p).sum((1, 2))
        if self.mean.shape[1]:
            total = total + (self.log_std + math.log(2 * math.pi * math.e) / 2).sum(1)
        return total
