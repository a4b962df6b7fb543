"""The exporter's torch codecs against the numpy ones that runs use."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from runner.core.actions import ActionCodec
from runner.core.image_parts import Reading
from runner.core.observations import ObservationCodec
from runner.core.trees import tree_map
from runner.exporting.codecs import GameActions, RawObservations, model_dtype
from tests.fakes.spaces import SPACES

ROWS = 4
WIDE = spaces.Box(np.float32([-100, 0, -1]), np.float32([100, 500, 1]))


def assert_equal_encodings(space, reading):
    space.seed(0)
    codec = ObservationCodec(space, reading)
    obs = tree_map(lambda *parts: np.stack(parts), *[space.sample() for _ in range(ROWS)])
    leaves = zip(codec.leaves, codec.flatten(obs), strict=True)
    tensors = [torch.tensor(values.astype(model_dtype(leaf))) for leaf, values in leaves]
    encoded, expected = RawObservations(codec)(tensors), codec.encode(obs, ROWS)
    np.testing.assert_array_equal(encoded.features.numpy(), expected.features, strict=True)
    for image, expected_image in zip(encoded.images, expected.images, strict=True):
        np.testing.assert_allclose(image.numpy(), expected_image, rtol=1e-6)


@given(SPACES)
def test_observations_of_any_space_are_encoded_alike(space):
    assert_equal_encodings(space, Reading())


@pytest.mark.parametrize("read_as", ["auto", "by_shape", "numbers"])
def test_images_are_laid_out_and_shrunk_alike(read_as):
    for high, dtype in (255, np.uint8), (1, np.float32), (1, np.float64), (1, bool):
        for shape in (41, 35, 3), (3, 35, 41), (41, 35), (8, 8, 20):
            assert_equal_encodings(spaces.Box(0, high, shape, dtype), Reading(read_as, 20))


@given(SPACES, st.booleans())
def test_actions_of_any_space_are_decoded_alike(space, logarithmic):
    codec = ActionCodec(spaces.Tuple([space, WIDE]) if logarithmic else space, logarithmic)
    rng = np.random.default_rng(0)
    discrete = codec.random_discrete(rng, (ROWS,), None)
    continuous = rng.uniform(-1.3, 1.3, (ROWS, codec.continuous_size)).astype(np.float32)
    decoded = GameActions(codec)(torch.tensor(discrete), torch.tensor(continuous))
    expected = codec.flatten(codec.decode(discrete, continuous))
    for tensor, array in zip(decoded, expected, strict=True):
        np.testing.assert_allclose(tensor.numpy(), array, rtol=1e-4, atol=1e-5, strict=True)
