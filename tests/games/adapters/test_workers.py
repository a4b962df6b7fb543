import multiprocessing
from contextlib import closing
from dataclasses import asdict

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces

from runner.games.adapters.batched_envs import BatchedEnvs
from runner.games.adapters.padding import Limits
from runner.games.adapters.pettingzoo import ParallelCopy
from runner.games.adapters.workers import Workers

COPIES = 3


class Motley(pettingzoo.ParallelEnv):
    """Has two groups, nested spaces, an image, masks, a state, and an info that is seldom there."""

    possible_agents = ["walker", "pilot"]
    state_space = spaces.Box(0, 1, (2,))
    sight = spaces.Dict(image=spaces.Box(0, 255, (9, 9, 3), np.uint8), cell=spaces.Discrete(4))
    stick = spaces.Box(-1, 1, (2,))

    def observation_space(self, agent):
        return self.sight if agent == "walker" else self.stick

    def action_space(self, agent):
        return spaces.Tuple([spaces.Discrete(3), self.stick]) if agent == "walker" else self.stick

    def state(self):
        return self.hidden

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        return self.show()

    def show(self):
        rng = self.rng
        self.hidden = rng.random(2, np.float32)
        sight = {"image": rng.integers(256, size=(9, 9, 3)), "cell": rng.integers(4)}
        info = {"walker": {"action_mask": rng.random(3) < 0.7}}
        if rng.random() < 0.3:
            info["pilot"] = {"luck": rng.random()}
        return {"walker": sight, "pilot": -self.hidden}, info

    def step(self, actions):
        obs, info = self.show()
        move, push = actions["walker"]
        reward = {"walker": move + push.sum(), "pilot": actions["pilot"][1]}
        ends = [dict.fromkeys(actions, self.rng.random() < 0.2) for _ in range(2)]
        return obs, reward, *ends, info


def motley(copies):
    envs = [ParallelCopy(Motley(), Limits(8, 8)) for _ in range(copies)]
    return BatchedEnvs(envs, np.random.default_rng(0))


def play(game):
    rng = np.random.default_rng(1)
    results = [asdict(game.reset(np.ones(COPIES, bool)))]
    for tick in range(20):
        if tick == 10:
            game.skip_state()
        actions = [group.actions.sample(rng, (COPIES, 1), None) for group in game.spec.groups]
        outcome = game.step(actions, rng.random(COPIES) < 0.8)
        results.append(asdict(outcome))
        results.append(asdict(game.reset(outcome.done)))
    return results


@pytest.mark.parametrize(
    ("workers", "cores", "timeout", "children"),
    [(1, 1, None, 1), (2, 3, None, 2), (2, 2, None, 1), (2, 2, 60, 2)],
)
def test_workers_give_the_same_arrays_wherever_they_run(
    workers, cores, timeout, children, monkeypatch
):
    monkeypatch.setattr("runner.games.adapters.workers.cores", lambda: cores)
    with closing(Workers(motley, COPIES, np.random.default_rng(0), workers, timeout)) as game:
        assert len(multiprocessing.active_children()) == children
        np.testing.assert_equal(play(game), play(motley(COPIES)))
