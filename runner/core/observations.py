"""Encoding observations of any space as a network's inputs: flat features and images."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from runner.core.entities import Declared
from runner.core.entity_sets import FeatureRow, find_sets
from runner.core.image_parts import ImagePart, Reading
from runner.core.spaces import Layout, Leaf, Space
from runner.core.stored import stored
from runner.core.trees import Array, Tree, tree_map, widen

EXACT_IN_FLOAT32 = 2**24  # whole numbers up to this


@stored("encoded_observation", features="features", images="images")
class Encoded(NamedTuple):
    """N encoded observations."""

    features: Tree  # [N, F], in float32, or in float64 if the game's values need it
    images: tuple[Tree, ...] = ()  # [N, C, H, W] each, in the space's dtype


class Image(NamedTuple):
    """The shape and pixel range of one image input."""

    shape: tuple[int, int, int]  # C, H, W
    low: float  # 0 and 1 if it has no bounds
    high: float
    is_whole: bool = True  # whether every pixel must count


class ObservationCodec(Layout):
    """Encodes observations as images, and one row of features for everything else.

    Discrete values become one-hot. `measured[F]` marks the features that are worth normalising
    (not one-hot or 0/1 flags), and `low[F]` and `high[F]` are their bounds. `joined` observations
    are concatenated into each row, as for a team's joint observation.

    `row` also says where the entities lie: those that are `declared`, and those of each Sequence
    and Graph. Joined observations are themselves the entities of a set.

    Features stay in float64 if the game gives that, as they must be centred before they are cast.
    """

    def __init__(
        self,
        space: Space,
        reading: Reading,
        joined: int | None = None,
        declared: Declared | None = None,
    ) -> None:
        super().__init__(space)
        self.joined = joined or 1
        self.image_parts = [  # by leaf
            ImagePart(leaf, reading) if reading.is_image(leaf) else None for leaf in self.leaves
        ]
        self.images = []
        self.dtype: np.dtype[Any] = np.dtype(np.float32)  # of the features
        feature_info = [np.zeros((3, 0))]
        columns = {}  # of each leaf's features
        width = pixel_bytes = 0
        for leaf, image in zip(self.leaves, self.image_parts, strict=True):
            if image is None:
                feature_info.append(_feature_info(leaf))
                columns[leaf] = width + np.arange(feature_info[-1].shape[1])
                width += len(columns[leaf])
                if _needs_float64(leaf) and not reading.by_shape:
                    self.dtype = np.dtype(np.float64)
            else:
                shape = self.joined * image.shape[0], image.shape[1], image.shape[2]
                pixel_bytes += math.prod(shape) * leaf.dtype.itemsize
                self.images.append(Image(shape, image.low, image.high, not image.drops_pixels))
        measured, low, high = np.concatenate(feature_info, axis=1)
        sets = find_sets(space, columns, declared or {})
        self.row = FeatureRow(measured.astype(bool), low, high, self.dtype, sets)
        if joined:
            self.row = self.row.repeated("teammates", joined)
        self.measured, self.low, self.high = self.row.measured, self.row.low, self.row.high
        self.bytes = self.dtype.itemsize * len(self.measured) + pixel_bytes  # of one row
        # Whether an observation is one array of numbers, which are its features as they are.
        self._is_vector = not (self.nested or self.images or self.leaves[0].discrete)

    def encode(self, obs: Tree, rows: int, shown: Array | None = None) -> Encoded:
        """Encode `rows * joined` observations. Those where `shown` is not set become zeros."""
        if self._is_vector and shown is None:
            return Encoded(obs.reshape(rows, len(self.measured)).astype(self.dtype, copy=False))
        count = rows * self.joined
        features, images = [], []
        values = self.flatten(obs)
        for leaf, image, value in zip(self.leaves, self.image_parts, values, strict=True):
            if image is None:
                features.append(_features(leaf, value.reshape(count, leaf.size), self.dtype))
            else:
                images.append(image.pixels(value.reshape(count, *leaf.shape)))
        if len(features) != 1:
            features = [np.concatenate([np.zeros((count, 0), self.dtype), *features], axis=1)]
        encoded = Encoded(features[0], tuple(images))
        if shown is not None:
            encoded = tree_map(lambda part: part * widen(shown.ravel(), part), encoded)
        if self.joined == 1:
            return encoded
        return tree_map(lambda x: x.reshape(rows, self.joined * x.shape[1], *x.shape[2:]), encoded)


def join(parts: list[Encoded]) -> Encoded:
    """Concatenate the features of `parts`, and collect their images."""
    features = np.concatenate([part.features for part in parts], axis=1)
    return Encoded(features, tuple(image for part in parts for image in part.images))


def feature_row(codecs: Sequence[ObservationCodec]) -> FeatureRow:
    """The row of the codecs' features, concatenated as by `join`."""
    first, *others = (codec.row for codec in codecs)
    return first.followed_by(*others)


def _needs_float64(leaf: Leaf) -> bool:
    if leaf.discrete:
        return False
    if leaf.dtype.kind == "f":
        return leaf.dtype.itemsize > 4
    return bool(leaf.low.min() < -EXACT_IN_FLOAT32 or leaf.high.max() > EXACT_IN_FLOAT32)


def _feature_info(leaf: Leaf) -> Array:
    """`[3, F]`: `measured`, `low` and `high` for each of the leaf's features."""
    if leaf.discrete:
        return np.zeros((3, leaf.choices.sum()))
    is_flag = (leaf.low == 0) & (leaf.high == 1) & (leaf.dtype.kind != "f")
    return np.reshape([~is_flag, leaf.low, leaf.high], (3, leaf.size))


def _features(leaf: Leaf, values: Array, dtype: np.dtype[Any]) -> Array:
    """The features `[N, F]` of a leaf's `values[N, size]`."""
    if not leaf.discrete:
        return values.astype(dtype, copy=False)
    choices = leaf.choices
    offsets = np.cumsum(choices) - choices - leaf.low.ravel()
    one_hot = np.zeros((len(values), choices.sum()), dtype)
    one_hot[np.arange(len(values))[:, None], values.astype(np.int64) + offsets] = 1
    return one_hot
