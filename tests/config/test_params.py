import numpy as np
import pytest

from runner import Clock, Schedule
from runner.config.params import convert
from runner.config.sections import merge


@pytest.mark.parametrize("annotation", [Schedule | None, float | Schedule | None])
def test_an_optional_schedule_takes_null_and_a_number(annotation):
    assert convert(None, annotation, "team.noise") is None
    assert convert(0.5, annotation, "team.noise")(Clock()) == 0.5


def test_a_key_that_is_given_in_python_may_be_an_array():
    payoffs = np.eye(2)
    assert merge({"payoffs": [[1]]}, {"payoffs": payoffs})["payoffs"] is payoffs
