"""Strategies that draw spaces of every supported kind."""

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st

SHAPES = st.sampled_from([(), (1,), (3,), (2, 2)])
BOUNDS = st.sampled_from([(-1, 1), (2, 10), (0, 0.1), (0, np.inf), (-np.inf, 3), (-np.inf, np.inf)])


@st.composite
def multi_discretes(draw):
    choices = np.array(draw(st.sampled_from([[2], [3, 1, 4], [[2, 3], [4, 2]]])))
    return spaces.MultiDiscrete(choices, start=np.full(choices.shape, draw(st.integers(-2, 2))))


LEAVES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-3, 3)),
    multi_discretes(),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, [2, 2]])),
    st.builds(
        lambda bounds, shape, dtype: spaces.Box(*bounds, shape, dtype),
        BOUNDS,
        SHAPES,
        st.sampled_from([np.float32, np.float64]),
    ),
    st.builds(lambda shape: spaces.Box(-2, 3, shape, np.int32), SHAPES),
    st.builds(lambda shape: spaces.Box(0, 255, shape, np.uint8), SHAPES),
    st.builds(lambda: spaces.Box(np.float32([0, -np.inf, -5]), np.float32([1, 2, np.inf]))),
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: st.one_of(
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple),
        st.dictionaries(st.sampled_from("zab"), parts, min_size=1).map(
            lambda named: spaces.Dict(list(named.items()))
        ),
    ),
    max_leaves=5,
)
