import numpy as np
import pytest

from runner.comparison import statistics

TASKS = [np.array([0.1, 0.5, 1.2]), np.array([0.2, 0.2, 0.8]), np.array([1.0, 1.0, 1.0])]


def test_the_aggregates():
    assert statistics.iqm([np.array([1, 2, 3, 4]), np.array([5, 6, 7, 100])]) == 4.5
    assert statistics.iqm(TASKS) == pytest.approx(0.7)  # of 0.2, 0.5, 0.8, 1 and 1
    assert (statistics.mean(TASKS), statistics.median(TASKS)) == pytest.approx((2 / 3, 0.6))
    assert statistics.optimality_gap(TASKS) == pytest.approx(3.2 / 9)
    assert statistics.profile(np.array([0, 0.2, 1]), TASKS) == pytest.approx([1, 6 / 9, 1 / 9])


def test_a_tie_counts_half_in_the_probability_of_improvement():
    others = [np.array([0.5, 0.6]), np.array([0.0, 0.0]), np.array([1.0, 1.0])]
    assert statistics.improvement(TASKS, others) == pytest.approx((2.5 / 6 + 1 + 0.5) / 3)


def test_the_bootstrap_draws_within_each_task():
    assert statistics.bootstrap(statistics.mean, [np.zeros(3), np.ones(3)]) == (0.5, 0.5, 0.5)
    coins = statistics.bootstrap(statistics.mean, [np.arange(100) % 2])
    assert coins == pytest.approx((0.5, 0.4, 0.6), abs=0.011)


def test_students_interval_and_none_from_one_seed():
    assert statistics.student(np.array([1.0, 2, 3])) == pytest.approx((2, -0.484138, 4.484138))
    assert np.isnan(statistics.student(np.ones(1)).low)
    assert np.isnan(statistics.bootstrap(statistics.iqm, [np.ones(1), np.arange(3)]).high)


def test_welchs_test_for_unequal_sizes_and_variances():
    # With one sample constant, t = 3 / sqrt(4 / 3) on 2 degrees of freedom, where p = 1 - t /
    # sqrt(t^2 + 2).
    constant, spread = np.array([0.0, 0.0]), np.array([1.0, 3.0, 5.0])
    assert statistics.welch(constant, spread) == pytest.approx(1 - (6.75 / 8.75) ** 0.5)
    assert statistics.welch(constant, constant) == 1
    assert statistics.welch(constant, constant + 1) == 0
