"""A known model of the game `linear`, in numpy.

marl-run env=linear team=ilqr dynamics@team.model=known team.model.algorithm=my_model:Cart
marl-run env=linear team=mpc team.model.reward=my_model:reward
"""

import numpy as np


def reward(x, u, next_x):
    """One number for each row, which every agent gets; or a column for each agent."""
    return -(np.square(x) @ [1.0, 0.1] + 0.1 * np.square(u[:, 0]))


class Cart:
    def __init__(self, tick=0.1):
        self.tick = tick

    def step(self, x, u):
        """From N joint observations `x[N, 2]` and actions `u[N, 1]` to the next observations."""
        (place, speed), push = x.T, self.tick * u[:, 0]
        return np.column_stack([place + self.tick * (speed + push / 2), speed + push])

    def reward(self, x, u, next_x):
        return reward(x, u, next_x)
