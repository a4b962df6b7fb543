"""Bounded numbers as soft one-hot rows, for games that give cells or counts as a Box.

From a bare number, a network is slow to learn that 2 differs from both 1 and 3.
"""

import numpy as np
import torch
from torch import Tensor, nn

from runner.core.errors import ParamError
from runner.core.trees import Array


class Bins(nn.Module):
    """Shares each `bounded` feature between the nearest two of `count` evenly spaced points."""

    columns: Tensor
    low: Tensor
    scale: Tensor

    def __init__(self, bounded: Array, low: Array, high: Array, count: int) -> None:
        super().__init__()
        if count == 1:
            raise ParamError("bins", "should be 0, or at least 2")
        columns = np.flatnonzero(bounded)
        self.count, self.size = count, count * len(columns)
        scale = (count - 1) / (high - low)[columns]
        self.register_buffer("columns", torch.as_tensor(columns), persistent=False)
        self.register_buffer("low", torch.as_tensor(low[columns]).float(), persistent=False)
        self.register_buffer("scale", torch.as_tensor(scale).float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        place = ((x[:, self.columns] - self.low) * self.scale).clamp_(0, self.count - 1)
        below = place.floor().clamp_(max=self.count - 2)
        first = below.long() + torch.arange(0, self.size, self.count, device=x.device)
        shares = x.new_zeros(len(x), self.size).scatter_(1, first + 1, place - below)
        return shares.scatter_(1, first, 1 - (place - below))
