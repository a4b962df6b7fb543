import shutil
from pathlib import Path

import pytest
from gymnasium.spaces import Discrete
from mpe2 import simple_tag_v4

import runner
from runner.config.imports import resolve
from tests.fakes.games import Lock, Nim
from tests.fakes.harness import BRIEF, ROOT, eager, gym, run, zoo
from tests.fakes.policies import alike, random_policy

SHORT = "flow.envs=8 flow.test_every=0 team.lr=3e-3"


def test_it_takes_a_games_raw_observation_with_its_mask():
    folder = run(f"{zoo('Nim')} {eager('dqn')} team@blue=random {SHORT} flow.steps=3000").folder
    policy, game = runner.load_policy(folder, team="red"), Nim()
    game.reset()
    assert policy.act(game.observe("A")) == 1  # which leaves 4
    assert policy.act({"A": {"observation": 6, "action_mask": [1, 0, 0]}}) == {"A": 0}
    with pytest.raises(runner.InputError, match="several teams"):
        runner.load_policy(folder)


def test_it_gives_nested_actions_that_obey_a_mask_in_the_info():
    policy = runner.load_policy(run(f"{gym('Lock')} team=random {BRIEF}").folder)
    actions = [policy.act(*Lock().reset()) for _ in range(20)]
    assert all(map(Lock.action_space.contains, actions))
    assert {action["pins"][2] for action in actions} == {0}


def test_a_policy_of_a_built_in_game_acts_for_its_own_agents_in_the_real_one():
    folder = run(f"env=tag env.continuous=true {BRIEF}").folder
    policy = runner.load_policy(folder / "policies/red/best")
    game = simple_tag_v4.parallel_env(continuous_actions=True)
    actions = policy.act(game.reset(seed=0)[0])
    assert list(actions) == policy.agents == ["adversary_0", "adversary_1", "adversary_2"]
    assert all(game.action_space(agent).contains(action) for agent, action in actions.items())


def test_it_remembers_until_it_is_reset():
    cue = f"{ROOT}/docs/examples/my_puzzles.py:Cue"
    line = f"env=gymnasium env.id={cue} +env.args.delay=1 {eager('ippo')} team.recurrent=true"
    cautious = "team.entropy=0.2 team.lr=1e-3"  # or some seeds settle on one answer too early
    policy = runner.load_policy(run(f"{line} {SHORT} {cautious} flow.steps=2000").folder)
    game = resolve(cue, "")(delay=1)
    for seed in range(8):
        obs, _ = game.reset(seed=seed)
        done = False
        policy.reset()
        while not done:
            obs, reward, done, _, _ = game.step(policy.act(obs))
        assert reward == 1


def test_a_team_or_a_pick_that_chooses_nothing_gets_a_warning(capsys):
    file = random_policy("dqn", alike(Discrete(2), Discrete(2)), masked=False)  # of the team red
    Path("run/policies/red").mkdir(parents=True)
    best = shutil.copy(file, "run/policies/red/best")
    for path, team, pick, warning in [
        (file, "red", "last", ""),
        (best, None, "best", ""),
        ("run", "red", "best", ""),
        (file, None, "best", "The pick best has no effect"),
        (file, "blue", "last", "has no policy of a team blue, so that of red is used"),
        ("run", "blue", "best", "has no policy of a team blue, so that of red is used"),
    ]:
        assert runner.load_policy(path, team, pick).act({"bot_0": 0}).keys() == {"bot_0"}
        printed = capsys.readouterr().err
        assert warning in printed if warning else not printed
