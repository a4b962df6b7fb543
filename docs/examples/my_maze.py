"""A natively batched game with two levels of control.

A guide sees the maze, and names a direction now and then. A walker sees only that direction and
the cells beside it, and walks. Each is a team, with a discount to suit its pace.

marl-run --config-dir my_conf env=maze team=ippo +guide.gamma=0.9 +walker.gamma=0.5
"""

import numpy as np
from gymnasium import spaces

import runner

PLAN = [
    "#########",
    "#S..#...#",
    "#.#.#.#.#",
    "#.#...#.#",
    "#.#####.#",
    "#...#G..#",
    "#########",
]
CELLS = np.array([list(row) for row in PLAN]).ravel()
MOVES = np.array([-1, 1, -len(PLAN[0]), len(PLAN[0])])  # left, right, up, down
START, GOAL = (int(np.flatnonzero(mark == CELLS)[0]) for mark in "SG")


class Maze:
    def __init__(self, copies: int, stint: int = 2):
        """The walker makes `stint` moves for each of the guide's."""
        self.stint = stint
        self.spec = runner.Spec(
            observation_spaces={
                "guide": spaces.Discrete(len(CELLS)),
                "walker": spaces.Dict(order=spaces.Discrete(4), walls=spaces.MultiBinary(4)),
            },
            action_spaces={"guide": spaces.Discrete(4), "walker": spaces.Discrete(4)},
            turn_based=True,
            teams={"guide": ["guide"], "walker": ["walker"]},
            infos=["arrived:last"],
        )
        self.cell, self.order, self.left = np.zeros((3, copies), int)

    def reset(self, rows):
        self.cell[rows], self.order[rows], self.left[rows] = START, 0, 0
        return self.view()

    def step(self, actions, rows):
        # The two have different spaces, so the actions are a list: [copies, 1] for each.
        named, walked = actions[0][:, 0], actions[1][:, 0]
        guiding = self.left == 0
        self.order = np.where(guiding, named, self.order)
        self.left = np.where(guiding, self.stint, self.left - 1)
        ahead = self.cell + MOVES[walked]
        self.cell = np.where(~guiding & (CELLS[ahead] != "#"), ahead, self.cell)

        arrived = self.cell == GOAL
        obeyed = ~guiding & (walked == self.order)
        reward = np.stack([arrived, obeyed], axis=1).astype(float)
        # The guide's episode ends at the goal. The walker's is only cut short: were it to end,
        # the walker would learn to keep away from the goal, so as to go on being paid.
        terminated, truncated = arrived[:, None] & [True, False], arrived[:, None] & [False, True]
        info = {"arrived": arrived[:, None].repeat(2, axis=1)}
        return runner.Outcome(self.view(), reward, terminated, truncated, arrived, info)

    def view(self):
        walls = CELLS[self.cell[:, None] + MOVES] == "#"
        obs = [self.cell[:, None], {"order": self.order[:, None], "walls": walls[:, None]}]
        acts = np.stack([self.left == 0, self.left > 0], axis=1)
        return runner.View(obs, acts, alive=np.ones_like(acts))
