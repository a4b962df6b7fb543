import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import Ledger, Outcome, View

GAMMA = 0.5


def life(rng, ticks):
    """One lane's ticks: (acted, reward, terminated, truncated, acts next, alive next)."""
    story, alive, acts, finished = [], True, rng.random() < 0.6, False
    for _ in range(ticks):
        terminated, truncated = rng.random(2) < 0.12
        alive = alive and not terminated and rng.random() > 0.1
        goes = alive and rng.random() < 0.6
        story.append((acts, 0 if finished else rng.integers(9), terminated, truncated, goes, alive))
        acts, finished = goes, finished or terminated or truncated
        if finished:  # it sits out until its copy is reset
            alive = rng.random() < 0.5
            acts, finished = alive and rng.random() < 0.6, not alive
    return story


def naive(story, per_tick):
    """Look ahead from each move. A lane sees t before tick t, and t + 0.5 after it."""
    decisions = []
    for start in (t for t, tick in enumerate(story) if tick[0]):
        total = 0
        for i, (_, reward, terminated, truncated, goes, alive) in enumerate(story[start:]):
            total += reward * (GAMMA**i if per_tick else 1)
            discount = GAMMA ** (i + 1) if per_tick else GAMMA
            if terminated or (truncated and not alive):
                decisions.append((start, total, 0, True, None))
            elif goes:
                decisions.append((start, total, discount, truncated, start + i + 0.5))
            elif truncated:
                decisions.append((start, total, discount, True, start))
            else:
                continue
            break
    return decisions


def booked(stories, shape, per_tick):
    lanes = len(stories)
    ledger, found = Ledger(lanes, per_tick), [[] for _ in stories]
    for t, tick in enumerate(zip(*stories, strict=True)):
        acted, reward, terminated, truncated, goes, alive = (
            np.reshape(part, shape) for part in zip(*tick, strict=True)
        )
        ledger.open(acted, {"at": np.full(lanes, float(t))}, np.arange(lanes) + 100 * t)
        outcome = Outcome(View(None, goes, alive), reward, terminated, truncated, None)
        closed = ledger.close(outcome, {"at": np.full(lanes, t + 0.5)}, GAMMA)
        for row, lane in enumerate([] if closed is None else closed.lane):
            start, discount = closed.seen["at"][row], closed.discount[row]
            assert closed.chosen[row] == lane + 100 * start
            after = closed.next["at"][row] if discount else None
            found[lane].append((start, closed.reward[row], discount, closed.ends[row], after))
    return found


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_it_matches_a_loop_over_each_agent(seed, copies, agents, per_tick):
    rng = np.random.default_rng(seed)
    stories = [life(rng, 40) for _ in range(copies * agents)]
    expected = [naive(story, per_tick) for story in stories]
    assert booked(stories, (copies, agents), per_tick) == expected


@pytest.mark.parametrize(
    ("ending", "per_tick", "expected"),
    [
        # terminated, truncated, acts next, alive -> reward, discount, ends, bootstraps from
        ((0, 0, 1, 1), False, (6, 0.5, False, 1.5)),
        ((0, 0, 1, 1), True, (4, 0.25, False, 1.5)),
        ((1, 0, 0, 0), False, (6, 0, True, None)),
        ((1, 1, 0, 0), False, (6, 0, True, None)),
        ((0, 1, 1, 1), False, (6, 0.5, True, 1.5)),
        ((0, 1, 0, 1), False, (6, 0.5, True, 0)),
        ((0, 1, 0, 0), False, (6, 0, True, None)),
    ],
)
def test_why_a_decision_closes(ending, per_tick, expected):
    story = [(True, 2, False, False, False, True), (False, 4, *map(bool, ending))]
    assert booked([story], (1, 1), per_tick) == [[(0, *expected)]]
