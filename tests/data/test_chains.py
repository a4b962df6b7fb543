import numpy as np

from runner.data.chains import follow, look_ahead


def test_a_chain_ends_where_there_is_no_successor():
    chains = follow(np.array([0, 1, 3]), np.array([2, -1, 3, 1]), 3)
    assert chains.T.tolist() == [[0, 2, 3], [1, -1, -1], [3, 1, -1]]


def test_a_return_looks_ahead_until_a_decision_does_not_join():
    reward, discount = np.array([[1.0, 2, 4, 8, 16, 32]]).T, np.full((6, 1), 0.5)
    joins = np.array([[1, 1, 1, 1, 0, 1]], bool).T
    total, weight, last = (part.ravel().tolist() for part in look_ahead(reward, discount, joins, 3))
    assert total == [3, 6, 8, 8, 32, 32]
    assert weight == [0.125, 0.125, 0.25, 0.5, 0.25, 0.5]
    assert last == [2, 3, 3, 3, 5, 5]
