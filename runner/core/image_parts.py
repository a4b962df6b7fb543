"""Which parts of an observation are images, and how their pixels reach a CNN."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from runner.core.errors import ParamError
from runner.core.spaces import UNBOUNDED, Leaf
from runner.core.trees import Array

Kind: TypeAlias = Literal["auto", "image", "numbers"]
ReadAs: TypeAlias = Kind | Literal["by_shape"] | dict[str, Kind]

MIN_IMAGE_SIDE = 8  # `auto` reads anything smaller as numbers
MIN_SHRUNK_SIDE = 32  # an image with a shorter side keeps its size
FLOAT_PIXEL_RANGES = (0, 1), (-1, 1), (0, 255)


class Reading(NamedTuple):
    """A team's keys `read_as` and `image_side`."""

    read_as: ReadAs = "auto"
    image_side: int = 96

    @property
    def by_shape(self) -> bool:
        """Whether it takes every large block for an image, and shrinks it by dropping pixels."""
        return self.read_as == "by_shape"

    def is_image(self, leaf: Leaf) -> bool:
        if self.by_shape:
            return _has_image_shape(leaf)
        kind = self.read_as
        if isinstance(kind, Mapping):
            kind = kind.get(part_name(leaf), "auto")
            if kind == "image" and not can_be_image(leaf):
                raise ParamError("read_as", f"needs {part_name(leaf)} to be a Box of 2 or 3 axes")
        if kind == "auto":
            return _has_image_shape(leaf) and _has_pixel_bounds(leaf)
        return kind == "image" and can_be_image(leaf)


def can_be_image(leaf: Leaf) -> bool:
    """Whether it is a Box of 2 or 3 axes, outside any Sequence or Graph."""
    return not (leaf.discrete or leaf.padded) and len(leaf.shape) in (2, 3)


class ImagePart:
    """Turns one leaf's values into `[N, C, H, W]`, where `shape` is (C, H, W)."""

    def __init__(self, leaf: Leaf, reading: Reading) -> None:
        low, high = float(leaf.low.min()), float(leaf.high.max())
        self.low, self.high = (low, high) if -UNBOUNDED < low < high < UNBOUNDED else (0.0, 1.0)
        self.drops_pixels = reading.by_shape

        channels, *sides = _channels_first(leaf.low[None]).shape[1:]
        # A few whole numbers are the kinds of a map's cells, and their mean would be another kind.
        is_map = leaf.dtype.kind != "f" and high - low < 255 and not reading.by_shape
        self.block = [1, 1]  # the rows and columns of pixels that become one
        if min(sides) >= MIN_SHRUNK_SIDE and not is_map:
            self.block = [math.ceil(side / reading.image_side) for side in sides]
        height, width = (math.ceil(s / step) for s, step in zip(sides, self.block, strict=True))
        self.shape = channels, height, width

    def pixels(self, values: Array) -> Array:
        """A new array, of the same type as `values[N, ...]`."""
        images = _channels_first(values)
        rows, columns = self.block
        if self.drops_pixels or rows == columns == 1:
            return images[..., ::rows, ::columns].copy()
        return _block_means(images, rows, columns)


def part_name(leaf: Leaf) -> str:
    """Such as `camera.left`. It is empty if the space is not nested."""
    return ".".join(str(key) for key in leaf.path)


def _block_means(images: Array, rows: int, columns: int) -> Array:
    """The mean of each block. Whole numbers are rounded up, so that one faint pixel is seen."""
    total = np.zeros_like(images[..., ::rows, ::columns], np.float32)
    count = np.zeros(total.shape[2:], np.float32)  # blocks at the far edges may be smaller
    for row, column in product(range(rows), range(columns)):
        part = images[..., row::rows, column::columns]
        height, width = part.shape[2:]
        total[..., :height, :width] += part
        count[:height, :width] += 1
    means = total / count
    return (means if images.dtype.kind == "f" else np.ceil(means)).astype(images.dtype, order="C")


def has_channels_first(shape: tuple[int, ...]) -> bool:
    """The channels are the axis beside two equal ones, or else the shorter of the outer two."""
    first, middle, last = shape
    return first != middle and (middle == last or first < last)


def _channels_first(images: Array) -> Array:
    """Images as `[N, C, H, W]`."""
    if images.ndim == 3:
        return images[:, None]
    return images if has_channels_first(images.shape[1:]) else np.moveaxis(images, 3, 1)


def _has_image_shape(leaf: Leaf) -> bool:
    image_ranks = (2, 3) if leaf.dtype == np.uint8 else (3,)
    if leaf.discrete or leaf.padded or len(leaf.shape) not in image_ranks:
        return False
    return min(_channels_first(leaf.low[None]).shape[2:]) >= MIN_IMAGE_SIDE


def _has_pixel_bounds(leaf: Leaf) -> bool:
    """Whether its bounds are those of pixels. A CNN's inputs are scaled by them alone."""
    low, high = float(leaf.low.min()), float(leaf.high.max())
    return (low, high) in FLOAT_PIXEL_RANGES if leaf.dtype.kind == "f" else high - low <= 255
