import gc
import weakref

import numpy as np
import pytest
from gymnasium import spaces

import runner
from runner.learn.policy import NeuralPolicy
from tests.fakes.harness import BRIEF, ROOT, custom, eager, run
from tests.fakes.policies import alike, random_policy
from tests.fakes.stored import constant, mixture_file

RECURRENT = "team.recurrent=true team.hidden=[8]"


def observations_for(policy, rng):
    """For some of its agents."""
    agents = [agent for agent in policy.agents if rng.random() < 0.7] or policy.agents
    spaces = policy.spec.observation_spaces
    return {agent: rng.normal(size=spaces[agent].shape).astype(np.float32) for agent in agents}


@pytest.mark.make_test("ippo")
@pytest.mark.parametrize(
    "line",
    [
        pytest.param(f"env.continuous=true {eager('ippo')} {RECURRENT}", id="ippo"),
        pytest.param(f"env.continuous=true {eager('mat')} {RECURRENT}", id="mat"),
        pytest.param(f"env.continuous=true {eager('ddpg')} team.exploration=ou", id="ou"),
        pytest.param(f"{eager('qmix')} {RECURRENT} team.communication=attention", id="talk"),
        pytest.param(f"{eager('sims')} {RECURRENT}", id="sims"),
    ],
)
def test_episodes_that_come_and_go_in_one_batch_play_as_each_would_alone(line):
    folder = run(f"env=spread {line} {BRIEF}").folder
    policy, rng = runner.load_policy(folder), np.random.default_rng(0)
    episodes = [policy.new_episode() for _ in range(3)]
    alone = [runner.load_policy(folder) for _ in episodes]
    for _ in range(25):
        if rng.random() < 0.3:
            ended = rng.integers(3)
            episodes[ended] = policy.new_episode()
            alone[ended].reset()
        playing = rng.permutation(3)[: rng.integers(4)]
        shown = [observations_for(policy, rng) for _ in playing]
        together = policy.act(shown, episodes=[episodes[number] for number in playing])
        for number, observations, actions in zip(playing, shown, together, strict=True):
            expected = alone[number].act(observations)
            assert list(actions) == list(observations)
            np.testing.assert_allclose(list(actions.values()), list(expected.values()), atol=1e-5)


def test_a_batch_is_one_pass_a_fault_changes_no_episode_and_a_dropped_one_is_freed(monkeypatch):
    folder = run(f"env=spread env.continuous=true {eager('ippo')} {RECURRENT} {BRIEF}").folder
    policy, passes, act = runner.load_policy(folder), [], NeuralPolicy.act
    monkeypatch.setattr(NeuralPolicy, "act", lambda *args: passes.append(1) or act(*args))
    good, bad = {"agent_1": np.ones(18)}, {"agent_1": np.full(18, np.nan)}
    episodes = [policy.new_episode(), policy.new_episode()]
    with pytest.raises(runner.InputError, match=r"episodes\[1\].*'agent_1' has NaN at \[0\]"):
        policy.act([good, bad], episodes=episodes)
    first, second = (policy.act([good, good], episodes=episodes)[0]["agent_1"] for _ in range(2))
    assert len(passes) == 2
    np.testing.assert_allclose(first, policy.act(good)["agent_1"], atol=1e-6)
    assert not np.allclose(first, second, atol=1e-6)

    for wrong, message in [
        (episodes[:1], "one for each of 1 episodes, but there are 2"),
        (episodes[:1] * 2, "twice"),
        ([episodes[0], runner.load_policy(folder).new_episode()], "not from this policy"),
    ]:
        with pytest.raises(runner.InputError, match=message):
            policy.act([good, good], episodes=wrong)

    memory = episodes[0].team.memory[0]
    assert memory.base is None or memory.base.size == memory.size
    dropped = weakref.ref(memory)
    del memory, episodes[0], wrong
    gc.collect(0)
    assert dropped() is None


def test_each_episode_of_a_mixture_keeps_the_member_that_it_has_drawn():
    path = mixture_file([constant(1), constant(2)], [0.25, 0.75], "env=rock_paper_scissors")
    policy = runner.load_policy(path)
    episodes, shown = [policy.new_episode() for _ in range(400)], np.zeros((400, 7))
    actions = policy.act(shown, episodes=episodes)
    assert np.mean(actions) == pytest.approx(1.75, abs=0.07)
    assert policy.act(shown, episodes=episodes) == actions


@pytest.mark.more
def test_a_team_that_keeps_its_own_state_has_an_instance_for_each_episode():
    cue = f"env=gymnasium env.id={ROOT}/docs/examples/my_puzzles.py:Cue"
    policy = runner.load_policy(run(f"{cue} {custom('Recaller')} {BRIEF}").folder)
    episodes = [policy.new_episode(), policy.new_episode()]
    policy.act([1, 0], episodes=episodes)
    assert policy.act([3, 3], episodes=episodes) == [1, 0]


@pytest.mark.more
def test_a_planner_plans_for_a_batch():
    policy = runner.load_policy(run(f"env=linear {eager('mpc')} {BRIEF}").folder)
    rng, episodes = np.random.default_rng(0), [policy.new_episode()]
    for _ in range(2):
        episodes.append(policy.new_episode())
        shown = [observations_for(policy, rng) for _ in episodes]
        policy.act(shown, episodes=episodes)
    assert [episode.team.memory.time.item() for episode in episodes] == [2, 2, 1]


@pytest.mark.more
def test_a_scripted_team_is_refused_with_the_reason():
    folder = run(f"env=skirmish team=scripted {BRIEF}").folder
    with pytest.raises(runner.InputError, match="plays by its game's script"):
        runner.load_policy(folder, "red")


def test_a_reset_forgets_what_absent_agents_have_seen(monkeypatch):
    path = random_policy("ippo", alike(spaces.Discrete(9), spaces.Discrete(2)), masked=False)
    policy, seen, act = runner.load_policy(path), [], NeuralPolicy.act
    monkeypatch.setattr(NeuralPolicy, "act", lambda *args: seen.append(args[1].obs) or act(*args))
    policy.act({"bot_1": 7})
    policy.act({"bot_0": 3})
    policy.reset()
    policy.act({"bot_0": 3})
    assert np.concatenate(seen).tolist() == [[0, 7, 0], [3, 7, 0], [3, 0, 0]]
