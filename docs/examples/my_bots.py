"""A scripted team for the prey of `tag`.

marl-run env=tag team@blue=custom blue.algorithm=my_bots:Coward +blue.distance=0.5
"""

import numpy as np

MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])  # stay, left, right, down, up


class Coward:
    """Runs from the chasers that are nearer than `distance`, and keeps off the edges."""

    def __init__(self, distance: float = 1.0):
        self.distance = distance

    def act(self, view):
        position = view.obs[..., 2:4]  # [copies, agents, 2]
        chasers = view.obs[..., 8:14].reshape(*view.acts.shape, 3, 2)  # as seen from the agent
        gap = np.linalg.norm(chasers, axis=-1, keepdims=True)
        away = -(chasers / (gap**2 + 0.01) * (gap < self.distance)).sum(-2)
        wish = away - 8 * position**5
        return (wish @ MOVES.T).argmax(-1)
