"""The encoding of observations and the decoding of actions, as torch modules.

A run does both in numpy, which a trace cannot follow. These read the numpy codecs' tables.
`tests/exporting/test_codecs.py` compares the two for all kinds of spaces, and `check.py` does for
each export.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from runner.core.actions import ActionCodec
from runner.core.image_parts import ImagePart, has_channels_first
from runner.core.observations import Encoded, ObservationCodec
from runner.core.spaces import Leaf
from runner.core.trees import Array


def model_dtype(leaf: Leaf) -> np.dtype[np.generic]:
    """The leaf's dtype, or int64 for the unsigned types that torch cannot export."""
    is_wide_unsigned = leaf.dtype.kind == "u" and leaf.dtype.itemsize > 1
    return np.dtype(np.int64) if is_wide_unsigned else leaf.dtype


def _torch_dtype(dtype: np.dtype[np.generic]) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype


class RawObservations(nn.Module):
    """As `ObservationCodec.encode`, of a tensor `[N, ...]` for each leaf."""

    def __init__(self, codec: ObservationCodec) -> None:
        super().__init__()
        self.codec = codec
        self.dtype = _torch_dtype(codec.dtype)

    def forward(self, values: Sequence[Tensor]) -> Encoded:
        features, images = [], []
        for leaf, image, value in zip(
            self.codec.leaves, self.codec.image_parts, values, strict=True
        ):
            if image is not None:
                images.append(_pixels(leaf, image, value))
            elif leaf.size:
                row = value.reshape(-1, leaf.size)
                features.append((_one_hot(leaf, row) if leaf.discrete else row).to(self.dtype))
        if not features:
            features = [torch.zeros(len(values[0]), 0, dtype=self.dtype)]
        return Encoded(torch.cat(features, 1), tuple(images))


def _one_hot(leaf: Leaf, values: Tensor) -> Tensor:
    element = np.arange(leaf.size).repeat(leaf.choices)  # of each feature
    starts = np.cumsum(leaf.choices) - leaf.choices
    choice = np.arange(leaf.width) - starts[element] + leaf.low.ravel()[element].astype(np.int64)
    return values.long().index_select(1, torch.tensor(element)) == torch.tensor(choice)


def _pixels(leaf: Leaf, image: ImagePart, values: Tensor) -> Tensor:
    """As `ImagePart.pixels`, in floats."""
    pixels = values.float()
    sides: tuple[int, ...]
    if len(leaf.shape) == 2:
        pixels, sides = pixels[:, None], leaf.shape
    elif has_channels_first(leaf.shape):
        sides = leaf.shape[1:]
    else:
        pixels, sides = pixels.permute(0, 3, 1, 2), leaf.shape[:2]
    rows, columns = image.block
    if rows == columns == 1:
        return pixels
    if image.drops_pixels:
        return pixels[:, :, ::rows, ::columns]

    channels, height, width = image.shape
    below, beside = height * rows - sides[0], width * columns - sides[1]
    padded = nn.functional.pad(pixels, (0, beside, 0, below))
    total = padded.reshape(-1, channels, height, rows, width, columns).sum((3, 5))
    is_pixel = np.pad(np.ones(sides, np.float32), ((0, below), (0, beside)))
    means = total / torch.tensor(is_pixel.reshape(height, rows, width, columns).sum((1, 3)))
    return means.to(_torch_dtype(leaf.dtype)) if leaf.dtype.kind == "f" else means.ceil()


class GameActions(nn.Module):
    """As `ActionCodec.decode`. It gives a tensor `[N, ...]` for each leaf."""

    def __init__(self, codec: ActionCodec) -> None:
        super().__init__()
        self.codec = codec
        boxes = [leaf for leaf in codec.leaves if not leaf.discrete]
        fits_float32 = all(np.can_cast(leaf.dtype, np.float32) for leaf in boxes)
        self.dtype = torch.float32 if fits_float32 else torch.float64  # which some runtimes lack

    def forward(self, discrete: Tensor, continuous: Tensor) -> list[Tensor]:
        elements = self._in_bounds(continuous) if self.codec.continuous_size else continuous
        values = []
        discrete_start = box_start = 0
        for leaf in self.codec.leaves:
            if leaf.discrete:
                value = discrete[:, discrete_start : discrete_start + leaf.size]
                value = value + torch.tensor(leaf.low.ravel().astype(np.int64))
                discrete_start += leaf.size
            else:
                value = elements[:, box_start : box_start + leaf.size]
                value = value if leaf.dtype.kind == "f" else value.round()
                box_start += leaf.size
            values.append(value.reshape(-1, *leaf.shape).to(_torch_dtype(model_dtype(leaf))))
        return values

    def _in_bounds(self, continuous: Tensor) -> Tensor:
        codec, constant = self.codec, self._constant
        elements = constant(codec.centre) + constant(codec.half_range) * continuous.to(self.dtype)
        if codec.wide.any():
            knee = np.arcsinh(codec.knee)
            within = self._clipped(elements, -knee, knee)
            sinh = (within.exp() - (-within).exp()) / 2
            beyond = (elements - within) * constant(np.hypot(1, codec.knee))
            elements = torch.where(torch.tensor(codec.wide), sinh + beyond, elements)
        return self._clipped(elements, codec.low, codec.high)

    def _clipped(self, values: Tensor, low: Array, high: Array) -> Tensor:
        return values.maximum(self._constant(low)).minimum(self._constant(high))

    def _constant(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=self.dtype)
