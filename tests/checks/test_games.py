"""`check_game` passes right games, and names the fault of wrong ones."""

# ruff: noqa: NPY002

import random
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

import runner
from tests.fakes import games
from tests.fakes.harness import ROOT, options

EXAMPLES = ROOT / "docs" / "examples"


class Walk:
    """A right game. Two agents walk; `a` is terminated at time 3, and `b` at time 6."""

    def __init__(self, copies, rng, stride: float = 0.1):
        self.rng = rng
        self.stride = stride
        self.spec = runner.Spec(
            dict.fromkeys("ab", Box(0, 2, (1,))),
            dict.fromkeys("ab", Discrete(3)),
            state_space=Discrete(7),
            masked=True,
            infos=["place"],
        )
        self.time = np.zeros(copies, int)
        self.place = np.zeros((copies, 2))

    def reset(self, rows):
        self.time[rows] = 0
        self.place[rows] = self.rng.random((rows.sum(), 2))
        return self.view()

    def step(self, actions, rows):
        reward = actions * self.alive().astype(float)
        self.time += rows
        self.place += self.stride * (actions > 0) * rows[:, None]
        terminated = self.time[:, None] == [3, 6]
        truncated = np.zeros_like(terminated)
        info = {"place": self.place}
        return runner.Outcome(self.view(), reward, terminated, truncated, self.time == 6, info)

    def alive(self):
        return self.time[:, None] < [3, 6]

    def view(self):
        legal = np.ones((len(self.time), 2, 3), bool)
        return runner.View(self.place[..., None], self.alive(), self.alive(), legal, self.time)


def with_view(**changes):
    """A Walk whose view has these parts changed, each by a function of the game and the part."""

    class Wrong(Walk):
        def view(self):
            return changed(self, super().view(), changes)

    return Wrong


def with_outcome(**changes):
    class Wrong(Walk):
        def step(self, actions, rows):
            return changed(self, super().step(actions, rows), changes)

    return Wrong


def changed(game, record, changes):
    parts = {name: change(game, getattr(record, name)) for name, change in changes.items()}
    return replace(record, **parts)


class ResetsAll(Walk):
    def reset(self, rows):
        return super().reset(np.ones_like(rows))


class ResetsHiddenState(Walk):
    def reset(self, rows):
        self.bonus = np.zeros((len(rows), 1))
        return super().reset(rows)

    def step(self, actions, rows):
        self.bonus += 1
        return super().step(actions * self.bonus, rows)


class ShowsOnlyResetCopies(Walk):
    def reset(self, rows):
        view = super().reset(rows)
        return replace(view, obs=view.obs * rows[:, None, None])


class Revives(Walk):
    def alive(self):
        return super().alive() | (self.time[:, None] == 5)


class NeverEnds(Walk):
    def step(self, actions, rows):
        self.time[:] = 0
        return super().step(0 * actions, rows)


class CannotWait(Walk):
    def step(self, actions, rows):
        np.zeros(6)[self.time]
        return super().step(actions, rows)


class HidesState(Walk):
    def __init__(self, copies, rng):
        super().__init__(copies, rng)
        self.ticks = count()

    def step(self, actions, rows):
        return super().step(actions * next(self.ticks), rows)


class Noisy(Walk):
    """A right game, with noisy observations from a generator of its own."""

    def __init__(self, copies, rng):
        super().__init__(copies, rng)
        self.noise = np.random.default_rng(rng.integers(100))

    def step(self, actions, rows):
        self.noise.random(actions.sum())
        return super().step(actions, rows)

    def view(self):
        view = super().view()
        return replace(view, obs=view.obs + 0.1 * self.noise.random(view.obs.shape))


class Coin(gymnasium.Env):
    observation_space = Box(0, 1, (1,))
    action_space = Discrete(2)

    def __init__(self, max_steps=3, seeded=True):
        self.max_steps = max_steps
        self.seeded = seeded

    def reset(self, seed=None, options=None):
        super().reset(seed=seed if self.seeded else None)
        self.time = 0
        return self.np_random.random(1), {}

    def step(self, action):
        self.time += 1
        return self.np_random.random(1), action, False, self.time == self.max_steps, {}


class Remembers(Coin):
    episodes = 0

    def reset(self, seed=None, options=None):
        self.episodes += 1
        return super().reset(seed)[0] / self.episodes, {}


WRONG = {
    "shape": (with_view(obs=lambda _, obs: obs[..., 0]), r"obs .* shape \(7, 2\), not \(7, 2, 1\)"),
    "flags": (with_view(acts=lambda _, acts: 1 * acts), "acts must be of type bool"),
    "bounds": (
        with_view(obs=lambda _, obs: obs + 2),
        "observation of 'a' has .* outside its space",
    ),
    "nan": (with_view(obs=lambda _, obs: obs * np.nan), "gave nan in the observation of 'a'"),
    "state": (with_view(state=lambda _, time: time + 1), "state has 7, .* from 0 to 6"),
    "no state": (with_view(state=lambda *_: None), "has a state_space, but the view has no"),
    "mask": (with_view(legal=lambda _, legal: ~legal), "'a' acts, but its mask legal allows no"),
    "mask type": (with_view(legal=lambda _, legal: 1 * legal), "legal must be of type bool"),
    "dead acts": (with_view(acts=lambda _, acts: acts | True), "'a' acts but is not alive"),
    "no start": (with_view(acts=lambda _, acts: acts & False), "nobody acts after a reset"),
    "stall": (
        with_view(acts=lambda game, acts: acts & (game.time[:, None] != 2)),
        "nobody acts in an episode that is not done",
    ),
    "resets all": (ResetsAll, "A reset of one copy changed .* where `rows` is set"),
    "resets hidden": (ResetsHiddenState, "A reset of one copy changed the reward of another"),
    "partial view": (ShowsOnlyResetCopies, "A reset of one copy changed the observation"),
    "global random": (
        with_outcome(reward=lambda _, reward: reward * np.random.rand()),
        "does not repeat.* reward differs.* Draw all randomness from the constructor's `rng`",
    ),
    "coupled": (
        with_outcome(reward=lambda _, reward: reward * reward.sum()),
        "copies are not independent: other actions in one copy changed the reward",
    ),
    "reward shape": (with_outcome(reward=lambda _, r: r.sum(1)), r"reward has the shape \(7,\)"),
    "reward inf": (with_outcome(reward=lambda _, r: r + np.inf), "gave inf in the reward of 'a'"),
    "revives": (Revives, "'a' was terminated, but is alive again"),
    "late reward": (with_outcome(reward=lambda _, r: r + 1), "'a' gets a reward after it was term"),
    "done alone": (
        with_outcome(done=lambda game, _: game.time == 5),
        "is done, but 'b' is neither terminated nor truncated",
    ),
    "never ends": (NeverEnds, "No episode ended within 20 ticks.* endless=True"),
    "info": (
        with_outcome(info=lambda _, info: {"places": info["place"]}),
        "Spec.infos names place, but no outcome had that info.* Did you mean places",
    ),
    "cannot wait": (CannotWait, r"raised IndexError \(test_games.py, .* `rows` were waiting"),
    "checkpoint": (HidesState, "checkpoint does not bring the game back.* cannot hold ticks"),
    "unseeded": (lambda: Coin(seeded=False), "does not repeat.* the seed that reset gets"),
    "remembers": (Remembers, "does not follow from its seed and actions alone"),
    "no game": (lambda copies: object(), "is not a batched game with spec, reset and step"),
}


@pytest.mark.parametrize("fault", WRONG)
@pytest.mark.make_test(
    "shape",
    "bounds",
    "nan",
    "mask",
    "dead acts",
    "resets all",
    "global random",
    "coupled",
    "late reward",
    "checkpoint",
)
def test_the_fault_of_a_wrong_game_is_named(fault):
    game, message = WRONG[fault]
    with pytest.raises(runner.InputError, match=message):
        runner.check_game(game, max_steps=20)


@pytest.mark.parametrize(
    "option",
    sorted(
        set(options("env"))
        - {"custom", "external", "gymnasium", "pettingzoo", "rllib", "openspiel", "vmas", "jaxmarl"}
    ),
)
@pytest.mark.make_test("two_step")
def test_every_built_in_game_passes(option):
    assert runner.check_game(option) is None


RIGHT = {
    "class": (Walk, {"stride": 0.05}),
    "noisy": (Noisy, {}),
    "function": (lambda copies, rng: Walk(copies, rng), {}),
    "gymnasium class": (Coin, {"max_steps": 4}),
    "gymnasium object": (Coin(), {}),
    "time limit alone": (lambda: Coin(None), {"max_steps": 5}),
    "parallel": (games.Mortals, {"lives": [2, 4]}),
    "aec": (games.Nim, {}),
    "maze": (f"{EXAMPLES}/my_maze.py:Maze", {"stint": 3}),
    "echo": (f"{EXAMPLES}/my_puzzles.py:Echo", {}),
    "cue": (f"{EXAMPLES}/my_puzzles.py:Cue", {"delay": 2}),
    "deaths": ("courier", {"battery": 5, "robots": 2}),
    "noise": ("linear", {"noise": 0.1}),
    "vmas": ("vmas", {"id": "balance", "max_steps": 20}),
}


@pytest.mark.parametrize("case", RIGHT)
@pytest.mark.make_test("gymnasium object")
def test_a_right_game_passes_in_any_form(case):
    game, keys = RIGHT[case]
    assert runner.check_game(game, **keys) is None


def test_keywords_reach_the_game():
    with pytest.raises(runner.InputError, match="outside its space"):
        runner.check_game(Walk, stride=5)
    with pytest.raises(runner.InputError, match=r"no such key\. Did you mean stride"):
        runner.check_game(Walk, strid=5)
    with pytest.raises(runner.InputError, match="already built, so it cannot take seeded"):
        runner.check_game(Coin(), seeded=False)


def test_a_batched_game_object_is_refused():
    with pytest.raises(runner.InputError, match="cannot take a Walk object"):
        runner.check_game(Walk(1, None))


def test_an_error_of_the_game_keeps_its_traceback():
    with pytest.raises(runner.InputError) as raised:
        runner.check_game(CannotWait)
    assert isinstance(raised.value.__cause__, IndexError)


def test_checks_leave_no_files_and_no_trace_in_the_global_generators():
    def draws():
        return random.random(), np.random.rand(), torch.rand(1).item()

    def seed():
        random.seed(1)
        np.random.seed(1)
        torch.manual_seed(1)

    seed()
    expected = draws()
    seed()
    with pytest.raises(runner.InputError):
        runner.check_game(WRONG["global random"][0])
    runner.check_team("random", game=Walk)
    assert draws() == expected
    assert not list(Path().iterdir())


@pytest.mark.more
def test_importing_runner_imports_neither_torch_nor_hydra():
    code = "import runner, sys; assert not {'torch', 'hydra'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
