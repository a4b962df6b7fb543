"""Two small Gymnasium games: one with nested spaces, and one that needs memory.

marl-run env=gymnasium env.id=my_puzzles:Echo team=ippo
marl-run env=gymnasium env.id=my_puzzles:Cue team=ippo team.recurrent=true
"""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Tuple


def nested():
    inner = Dict(d=Box(-1, 1, ()), e=Discrete(2))
    return Dict(a=Tuple([inner]), b=Box(-1, 1, (2,)), c=Discrete(4))


class Echo(gymnasium.Env):
    """Copy the observation. The fine is each number's error, and 1 for each wrong choice."""

    def __init__(self):
        self.observation_space, self.action_space = nested(), nested()

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.obs = self.observation_space.sample()
        return self.obs, {}

    def step(self, action):
        (given,), (wanted,) = action["a"], self.obs["a"]
        fine = abs(given["d"] - wanted["d"]) + np.abs(action["b"] - self.obs["b"]).sum()
        fine += int(given["e"] != wanted["e"]) + int(action["c"] != self.obs["c"])
        return self.obs, -float(fine), True, False, {}


class Cue(gymnasium.Env):
    """See 0 or 1, then `delay` blanks, then the question. The right answer pays 1, else -1."""

    BLANK, QUESTION = 2, 3

    def __init__(self, delay=5):
        self.observation_space, self.action_space, self.delay = Discrete(4), Discrete(2), delay

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        if self.time <= self.delay + 1:
            return self.BLANK if self.time <= self.delay else self.QUESTION, 0.0, False, False, {}
        return self.BLANK, 1.0 if action == self.cue else -1.0, True, False, {}
