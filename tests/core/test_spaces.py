import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given

from runner.core.errors import InputError
from runner.core.observations import ObservationCodec
from runner.core.spaces import Layout, describe, summarize
from runner.core.trees import tree_map
from tests.fakes.spaces import SPACES


@given(SPACES)
def test_flattening_loses_nothing(space):
    space.seed(0)
    layout, member = Layout(space), space.sample()
    np.testing.assert_equal(layout.unflatten(layout.flatten(member)), member)
    assert space.contains(layout.blank())


@given(SPACES)
def test_the_description_is_strict_json(space):
    description = describe(space)
    assert json.loads(json.dumps(description, allow_nan=False)) == description
    assert summarize(description).startswith(type(space).__name__)


@given(SPACES)
def test_equal_observations_and_only_those_have_equal_features(space):
    space.seed(0)
    codec, members = ObservationCodec(space), [space.sample() for _ in range(4)]
    features = codec.encode(tree_map(lambda *parts: np.stack(parts), *members), 4)
    assert features.shape == (4, codec.size)
    for member, row in zip(members, features, strict=True):
        same = all(map(np.array_equal, codec.flatten(member), codec.flatten(members[0])))
        assert (row == features[0]).all() == same


def test_the_order_of_keys_does_not_matter():
    parts = [("b", spaces.Discrete(2)), ("a", spaces.Box(0, 9, (1,)))]
    one, other = spaces.Dict(parts), spaces.Dict(parts[::-1])
    assert describe(one) == describe(other)
    for space in (one, other):
        features = ObservationCodec(space).encode({"b": np.array([1]), "a": np.array([[7.0]])}, 1)
        assert features.tolist() == [[7, 0, 1]]


def test_a_discrete_observation_counts_from_its_start():
    features = ObservationCodec(spaces.Discrete(19, start=2)).encode(np.array([2, 20]), 2)
    assert np.argwhere(features).tolist() == [[0, 0], [1, 18]]


@pytest.mark.parametrize(
    "space",
    [spaces.Text(3), spaces.Sequence(spaces.Discrete(2)), spaces.Graph(spaces.Discrete(2), None)],
)
def test_a_space_of_variable_size_is_refused(space):
    with pytest.raises(InputError, match="must have a fixed size"):
        Layout(spaces.Dict(part=space))
