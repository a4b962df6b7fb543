import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.utils import parallel_to_aec

import runner
from tests.fakes.harness import run

# PettingZoo's tests warn of much that its API allows, such as infinite bounds.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        pytest.param("spread", {}, id="spread"),
        pytest.param("tag", {"continuous": True, "prey": 2}, id="tag"),
        pytest.param("rock_paper_scissors", {"rounds": 3}, id="matrix"),
        pytest.param("two_step", {}, id="two_step"),
        pytest.param("skirmish", {"agents": 2, "ticks": 30}, id="skirmish"),
        pytest.param("courier", {"rounds": 20}, id="courier"),
        pytest.param(
            "courier",
            {"colours": 3, "robots": 2, "battery": 4, "max_steps": 30},
            id="courier_three_teams",
        ),
    ],
)
@pytest.mark.make_test("tag", "courier")
def test_a_built_in_game_passes_pettingzoos_own_tests(name, keys):
    def make():
        return runner.pettingzoo_env(name, **keys)

    assert isinstance(make(), pettingzoo.AECEnv if name == "courier" else pettingzoo.ParallelEnv)
    if name == "courier":
        api_test(make(), num_cycles=100)
        seed_test(make)
    else:
        parallel_api_test(make(), num_cycles=100)
        parallel_seed_test(make)
        api_test(parallel_to_aec(make()), num_cycles=100)


@pytest.mark.more
def test_a_game_is_the_same_through_pettingzoo():
    line = "env=pettingzoo env.id=runner:pettingzoo_env +env.args.name=prisoners_dilemma"
    result = run(f"{line} +env.args.rounds=3 flow=evaluate team=constant +blue.action=1")
    assert (result.test("blue")["return"], result.test()["length"]) == (15, 3)


def test_a_wrong_key_is_named():
    with pytest.raises(runner.InputError, match="Did you mean chasers"):
        runner.pettingzoo_env("tag", chaser=2)


def trial_game(plain):
    name = "runner.checks.trial_game:TrialGame"
    env = runner.pettingzoo_env(name, observations="Box", actions="Box", plain=plain)
    env.reset(seed=0)
    return env


def test_actions_may_be_lists_and_none_is_dropped_in_silence():
    env, twin = trial_game(plain=True), trial_game(plain=True)
    lists = {agent: [0.25 * index, 0, 1] for index, agent in enumerate(env.agents)}
    arrays = {agent: np.float32(action) for agent, action in lists.items()}
    assert env.step(lists)[1] == twin.step(arrays)[1]
    with pytest.raises(runner.RunError, match="Did you mean red_0"):
        env.step({"red0": [0, 0, 0]})
    with pytest.raises(runner.RunError, match=r"\['red_0', 'red_1'\] act on the same tick"):
        trial_game(plain=False).step([0, 0, 0])
