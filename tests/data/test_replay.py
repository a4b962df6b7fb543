import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from runner import Decisions
from runner.data.replay import Replay


@given(st.integers(1, 8), st.lists(st.integers(1, 12), min_size=1, max_size=6))
def test_it_samples_the_latest_decisions_whole(capacity, sizes):
    replay, total = Replay(capacity), 0
    for size in sizes:
        ids = np.arange(total, total + size)
        replay.add(Decisions(ids, {"x": ids}, None, ids, ids, ids, {"x": ids + 1}))
        total += size
    batch = replay.sample(400, np.random.default_rng(0))
    assert set(batch.lane) == set(range(total)[-capacity:])
    assert (batch.next["x"] == batch.seen["x"] + 1).all()
