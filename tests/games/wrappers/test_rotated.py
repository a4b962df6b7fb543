import numpy as np

from runner.config.teams import divide
from runner.games.builtin.matrix import Matrix, MatrixParams
from runner.games.wrappers.rotated import Rotated


def test_a_rotated_team_takes_each_seat_with_its_actions_and_rewards():
    """The player in seat i gets a reward of 10 * i plus its action."""
    cells = np.moveaxis(np.indices((3, 3, 3)), 0, -1) + np.array([0, 10, 20])
    inner = Matrix(4, MatrixParams(cells.tolist(), False, 1))
    game, rows = Rotated(inner, 4, list(divide(inner.spec, "auto").values())), np.ones(4, bool)
    rewards = []
    for _ in range(3):
        game.reset(rows)
        rewards.append(game.step(np.tile([0, 1, 2], (4, 1)), rows).reward)
    assert (np.array(rewards) % 10 == [0, 1, 2]).all()
    assert (np.sort(np.array(rewards) // 10, 0) == np.arange(3)[:, None, None]).all()
    assert rewards[0][:, 0].tolist() == [10, 20, 0, 10]
