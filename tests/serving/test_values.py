import json

import numpy as np
import pytest
from gymnasium import spaces

from runner import InputError, PaddedGraph, PaddedSequence
from runner.core.spaces import describe
from runner.games.external.plain_spaces import plain_space, read_space
from runner.serving.refusal import RefusalError
from runner.serving.values import ValueReader

PAIR = spaces.Box(-np.inf, np.array([1, np.inf], np.float32))
SPACES = {
    "image": spaces.Box(0, 255, (2, 1, 3), np.uint8),
    "die": spaces.Discrete(6, start=1),
    "dials": spaces.MultiDiscrete([2, 3], start=[0, -1]),
    "both": spaces.Tuple([spaces.MultiBinary((1, 2)), PAIR]),
    "crowd": PaddedSequence(spaces.Dict(at=PAIR), 2),
    "roads": PaddedGraph(PAIR, spaces.Discrete(2), 3, 2),
}
GOOD = {
    "image": [[[0, 1, 2]], [[3, 4, 255]]],
    "die": 6,
    "dials": [1, -1],
    "both": [[[True, 0]], [7.5, 0]],
    "crowd": [{"at": [1, 2]}],
    "roads": {"nodes": [[1, 1], [2, 2]], "edges": [1], "edge_links": [[1, 0]]},
}


def test_every_kind_of_space_is_written_plainly_and_read_back():
    space = spaces.Dict(SPACES | {"flags": spaces.Box(0, 1, (2,), bool)})
    plain = json.loads(json.dumps(plain_space(space), allow_nan=False))
    assert describe(read_space(plain, "key")) == describe(space)
    assert read_space({"type": "Box", "shape": [2, 1, 3], "dtype": "uint8"}, "") == SPACES["image"]
    assert read_space({"type": "Box", "high": [1, np.inf]}, "") == PAIR
    assert read_space({"type": "Box", "shape": [1], "dtype": "int64"}, "").high[0] == 2**63 - 1


def test_a_wrong_space_names_its_key():
    for space, message in [
        ({"type": "box"}, "Did you mean Box"),
        ({"type": "Box"}, "key.shape is missing"),
        ({"type": "Box", "shape": [2], "low": 1, "high": 0}, "no valid Box"),
        ({"type": "Box", "shape": [2], "low": [0, 0, 0]}, "no valid Box"),
        ({"type": "Box", "shape": [2], "high": 300, "dtype": "uint8"}, "key.high=300 does not fit"),
        ({"type": "Box", "shape": [10**6, 10**6]}, "over 10,000,000 numbers"),
        ({"type": "Discrete", "n": 0}, "key.n=0 should be"),
        ({"type": "MultiDiscrete", "nvec": [2.5]}, "whole numbers"),
        ({"type": "Tuple", "spaces": [{"type": "Discrete", "m": 2}]}, "key.spaces.0.m=2: there is"),
    ]:
        with pytest.raises(InputError, match=message):
            read_space(space, "key")


def test_json_becomes_a_member_of_the_space_and_is_padded():
    read = ValueReader(spaces.Dict(SPACES))
    value = read.layout.unflatten(read(GOOD, "obs"))
    assert (value["image"].dtype, value["image"][1, 0, 2], value["die"]) == (np.uint8, 255, 6)
    assert value["both"][1].tolist() == [7.5, 0]
    assert value["crowd"]["items"]["at"].tolist() == [[1, 2], [0, 0]]
    assert value["crowd"]["present"].tolist() == [True, False]
    assert value["roads"]["node_present"].tolist() == [True, True, False]
    assert value["roads"]["edge_links"].tolist() == [[1, 0], [0, 0]]
    assert value["roads"]["edges"].tolist() == [1, 0]
    read(GOOD | {"crowd": [], "roads": {"nodes": [], "edges": None}}, "obs")


def test_json_that_does_not_fit_names_its_part():
    read = ValueReader(spaces.Dict(SPACES))
    for part, value, field in [
        ("image", [[[0, 1, 2]], [[3, 4, 256]]], "image"),
        ("image", [[[0, 1, 2]], [[3, 4, 0.5]]], "image"),
        ("die", 0, "die"),
        ("dials", [2, 0], "dials"),
        ("both", [[[0, 1]]], "both"),
        ("both", [[[0, 2]], [0, 0]], "both.0"),
        ("crowd", [{"at": [0, 0]}] * 3, "crowd"),
        ("crowd", [{"at": [0, 0]}, {}], "crowd.1.at"),
        ("roads", GOOD["roads"] | {"edge_links": [[0, 2]]}, "roads.edge_links"),
        ("roads", GOOD["roads"] | {"edges": []}, "roads.edges"),
        ("other", 1, "other"),
    ]:
        with pytest.raises(RefusalError) as refused:
            read(GOOD | {part: value}, "obs")
        assert (refused.value.status, refused.value.field) == (422, f"obs.{field}")
