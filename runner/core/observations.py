"""Observations as the numbers that a network takes."""

import numpy as np

from runner.core.spaces import Layout, Leaf, Space
from runner.core.trees import Array, Tree


class ObservationCodec(Layout):
    """Turns observations into rows of features: Boxes flattened, discrete values one-hot.

    `measured[F]` marks the features that come from a Box, the only ones worth normalising.
    """

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        widths = [int(leaf.choices.sum()) if leaf.discrete else leaf.size for leaf in self.leaves]
        self.size = sum(widths)
        self.measured = np.repeat([not leaf.discrete for leaf in self.leaves], widths).astype(bool)

    def encode(self, obs: Tree, rows: int) -> Array:
        """Features `[rows, F]` of observations whose leading axes hold `rows` of them."""
        parts = [
            _features(leaf, value.reshape(rows, leaf.size))
            for leaf, value in zip(self.leaves, self.flatten(obs), strict=True)
        ]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.zeros((rows, 0), np.float32), *parts], axis=1)


def _features(leaf: Leaf, values: Array) -> Array:
    if not leaf.discrete:
        return values.astype(np.float32, copy=False)
    choices = leaf.choices
    offsets = np.cumsum(choices) - choices - leaf.low.ravel()
    one_hot = np.zeros((len(values), choices.sum()), np.float32)
    one_hot[np.arange(len(values))[:, None], values.astype(np.int64) + offsets] = 1
    return one_hot
