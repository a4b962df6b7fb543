"""Running means and variances, to bring inputs and value targets to a scale near one."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from runner.core.errors import RunError
from runner.core.trees import Array
from runner.nets.bins import Bins
from runner.nets.kernels.seam import has_kernel

INPUT_CLIP = 10.0  # normalised inputs are clipped to this many standard deviations
LARGEST = 1e37  # a game's stand-in for infinity is clipped to this, which float32 can hold
HIDING_SCALE = 1e30
CHUNK_SIZE = 2**18  # numbers that are merged at a time, so that no large temporary is made


class Normalizer(nn.Module):
    """Standardises `x[..., F]` by running statistics. `tracked` is F, or a mask `[F]`.

    Features outside the mask keep the given `shift` and `scale`, which are also its attributes. It
    changes only in `update`, so acting and testing leave it as it is.

    `epsilon` is added to the variance. With 0, results do not depend on the features' units. A
    feature that has never varied then has the scale `constant_scale`, so clip the results. `dtype`
    is the precision in which it subtracts the mean.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor
    tracked: Tensor

    def __init__(
        self,
        tracked: int | Array,
        shift: Array | float = 0,
        scale: Array | float = 1,
        epsilon: float = 1e-6,
        constant_scale: float = 1e-30,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.epsilon, self.constant_scale = epsilon, constant_scale
        if not isinstance(tracked, np.ndarray):
            tracked = np.ones(tracked, bool)
        size = len(tracked)
        # Whether it is the identity, now and after any update.
        self.is_identity = not (tracked.any() or np.any(shift) or np.any(scale != 1))
        self.register_buffer("tracked", torch.as_tensor(tracked), persistent=False)
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(size, dtype=torch.float64))
        self.register_buffer(
            "shift", torch.zeros(size, dtype=dtype) + torch.tensor(shift).to(dtype)
        )
        self.register_buffer("scale", torch.ones(size) * torch.tensor(scale).float())

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        """Statistics from a game with other bounds apply, even where this one has only flags."""
        super()._load_from_state_dict(*arguments, **keywords)
        if self.is_identity and (self.shift.any() or (self.scale != 1).any()):
            self.is_identity = False

    @has_kernel("747079a3")
    def forward(self, x: Tensor) -> Tensor:
        """`(x - shift) / scale`, for `x[..., F]`."""
        return x if self.is_identity else (x - self.shift).div_(self.scale)

    def denormalize(self, x: Tensor) -> Tensor:
        """The inverse of `forward`."""
        return x * self.scale + self.shift

    def hide_until_updated(self) -> None:
        """Until their units are known, the tracked features become 0."""
        self.scale[self.tracked] = HIDING_SCALE

    def update(self, x: Tensor) -> None:
        """Merge the moments of `x[..., F]` into those of all earlier rows (Chan et al. 1979)."""
        size = len(self.mean)
        if x.ndim == 1 and size == 1:
            x = x[:, None]
        if x.ndim < 2 or x.shape[-1] != size:  # it would broadcast without an error
            raise RunError(
                f"A Normalizer of {size} features is updated with rows [..., {size}], but got "
                f"{list(x.shape)}."
            )
        x = x.detach().flatten(0, -2)
        if self.is_identity or not len(x):
            self.count += len(x)
            return
        for rows in x.split(max(CHUNK_SIZE // x[0].numel(), 1)):
            self._merge(rows)
        std = (self.variance + self.epsilon).sqrt()
        std = torch.where(std > 1e-30, std, self.constant_scale)  # float32 must hold its inverse
        self.shift.copy_(torch.where(self.tracked, self.mean, self.shift))
        self.scale.copy_(torch.where(self.tracked, std, self.scale))

    def _merge(self, x: Tensor) -> None:
        x = x.to(torch.float64, copy=True).clamp_(-LARGEST, LARGEST)
        # Measured from the first row, a constant feature has a variance of exactly 0.
        origin = x[0].clone()
        offset = x.sub_(origin).mean(0)
        batch_mean = origin + offset
        batch_variance = x.sub_(offset).square_().mean(0)
        self.count += len(x)
        weight = len(x) / self.count
        delta = batch_mean - self.mean
        self.mean += weight * delta
        self.variance += weight * (batch_variance - self.variance + (1 - weight) * delta.square())


@has_kernel("99cae069")
def prepare_features(x: Tensor, normalizer: Normalizer, bins: Bins) -> Tensor:
    """Raw features `[N, F]` as a network's inputs: standardised and clipped, then their bins."""
    normalized = x
    if not normalizer.is_identity:
        normalized = normalizer(x).clamp_(-INPUT_CLIP, INPUT_CLIP)
    if not bins.size:
        return normalized.float()
    return torch.cat([normalized.float(), bins(x.float())], 1)
