import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from runner.core.actions import ActionCodec
from runner.nets.distribution import Composite, Table

TABLE = Table(ActionCodec(spaces.MultiDiscrete([2, 3])))


def composite(rows=1):
    """Chances of 1/4 and 3/4; 1/2, illegal and 1/2; and a Gaussian of mean 1 and deviation 2."""
    scores = torch.tensor([[0, math.log(3), 0, 9, 0]]).expand(rows, 5)
    legal = torch.tensor([[True, True, True, False, True]]).expand(rows, 5)
    return Composite(TABLE(scores, legal), torch.ones(rows, 1), torch.tensor([[math.log(2)]]))


def test_the_log_probability_is_the_sum_over_the_parts():
    log_prob = composite().log_prob(torch.tensor([[1, 2]]), torch.tensor([[3.0]]))
    assert log_prob.item() == pytest.approx(-0.287682 - 0.693147 - 2.112086)


def test_the_entropy_is_the_sum_over_the_parts():
    assert composite().entropy().item() == pytest.approx(0.562335 + 0.693147 + 2.112086)


def test_samples_have_the_stated_chances():
    picks, levels = composite(8000).sample(np.random.default_rng(0))
    assert np.bincount(picks[:, 0]) / 8000 == pytest.approx([0.25, 0.75], abs=0.02)
    assert set(picks[:, 1].tolist()) == {0, 2}
    assert [levels.mean(), levels.std()] == pytest.approx([1, 2], abs=0.06)
