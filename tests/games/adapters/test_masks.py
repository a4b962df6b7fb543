import numpy as np
import pytest
from gymnasium import spaces

from runner.core.spaces import Layout
from runner.games.adapters.masks import MaskReader

TWO, THREE, BOX = spaces.Discrete(2), spaces.Discrete(3), spaces.Box(0, 1)
LISTED = spaces.Dict([("z", TWO), ("box", BOX), ("a", THREE)])
GRID = spaces.MultiDiscrete([[2, 1], [1, 2]])


def read(space, mask):
    reader = MaskReader(Layout(space))
    rows = zip(reader(mask), reader.widths, strict=True)
    return [np.broadcast_to(row, width).astype(int).tolist() for row, width in rows]


@pytest.mark.parametrize(
    ("space", "mask", "rows"),
    [
        (THREE, [0, 1, 1], [[0, 1, 1]]),
        (THREE, None, [[1, 1, 1]]),
        (LISTED, {"z": [0, 1], "a": np.int8([1, 0, 0]), "box": None}, [[1, 0, 0], [0, 1]]),
        (LISTED, {"z": [0, 1]}, [[1, 1, 1], [0, 1]]),
        (LISTED, np.array([0, 1, 1, 0, 0]), [[1, 0, 0], [0, 1]]),
        (LISTED, None, [[1, 1, 1], [1, 1]]),
        (spaces.Tuple([TWO, BOX, TWO]), ([0, 1], None, [1, 0]), [[0, 1], [1, 0]]),
        (spaces.Tuple([TWO, TWO]), [0, 1, 1, 0], [[0, 1], [1, 0]]),
        (spaces.Tuple([TWO, TWO]), np.array([[0, 1], [1, 0]]), [[0, 1], [1, 0]]),
        (GRID, (([0, 1], [1]), ([1], [1, 0])), [[0, 1, 1, 1, 1, 0]]),
        (GRID, np.array([0, 1, 1, 1, 1, 0]), [[0, 1, 1, 1, 1, 0]]),
        (spaces.MultiBinary(2), [True, False], [[1, 1, 1, 0]]),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), [[1, 0, 0, 1, 1, 1]]),
    ],
)
def test_forms(space, mask, rows):
    assert read(space, mask) == rows


@pytest.mark.parametrize(
    ("space", "mask", "problem"),
    [
        (THREE, [1, 1], "2 entries for 3 choices"),
        (THREE, np.array([0, -np.inf, 0]), "negative entry"),
        (THREE, [0, -1_000_000_000, 0], "negative entry"),
        (LISTED, {"z": [1]}, r"\['z'\] has 1 entries for 2"),
        (LISTED, {"y": [1, 1]}, "names no part"),
        (spaces.Tuple([TWO, TWO]), ([1, 1],), r"no part \[1\]"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(space, mask, problem):
    with pytest.raises(ValueError, match=problem):
        read(space, mask)
