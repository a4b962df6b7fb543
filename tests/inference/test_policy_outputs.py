import numpy as np
import pytest
from gymnasium import spaces

import runner
from tests.fakes.harness import BRIEF, eager, gym, run, zoo
from tests.fakes.policies import alike, random_policy
from tests.fakes.stored import constant, mixture_file
from tests.fixtures.opening import unpack

VECTOR = spaces.Box(-1, 1, (3,))
MOVES = spaces.Dict(dials=spaces.MultiDiscrete([2, 3]), push=spaces.Box(-1, 1, (1,)))
MASK = {"action_mask": [1, 1, 0, 1, 1]}
LEARN = "flow.envs=16 flow.test_every=0 flow.test_episodes=0 team.lr=1e-2 team.hidden=[16]"


@pytest.mark.make_test("ippo")
@pytest.mark.parametrize("option", ["ippo", "sac", "mat", "sims", "dqn"])
def test_the_likeliest_choice_is_the_greedy_one_and_asking_takes_no_step(option):
    space = MOVES if option in ("ippo", "sac", "mat") else spaces.Dict(dials=MOVES["dials"])
    path = random_policy(option, alike(VECTOR, space, agents=2), recurrent=True)
    policy, undisturbed = runner.load_policy(path), runner.load_policy(path)
    episodes, rng = [policy.new_episode(), policy.new_episode()], np.random.default_rng(0)
    for _ in range(8):
        shown = [dict(zip(policy.agents, rng.normal(size=(2, 3)), strict=True)) for _ in episodes]
        infos = [dict.fromkeys(policy.agents, MASK)] * 2
        asked = policy.probabilities(shown, infos, episodes=episodes)[1]["bot_1"]
        action = policy.act(shown, infos, episodes=episodes)[1]["bot_1"]
        first, second = np.split(asked["dials"], [2])
        assert (first.sum(), second.sum(), second[0]) == pytest.approx((1, 1, 0))
        assert asked.get("push") is None
        assert [first.argmax(), second.argmax()] == action["dials"].tolist()
        expected = undisturbed.act(shown[1], infos[1])["bot_1"]
        assert action["dials"].tolist() == expected["dials"].tolist()


@pytest.mark.more
def test_a_mixtures_probabilities_are_the_mean_until_its_member_is_drawn():
    path = mixture_file([constant(1), constant(2)], [0.25, 0.75], "env=rock_paper_scissors")
    policy, obs = runner.load_policy(path), np.zeros(7)
    assert policy.probabilities(obs).tolist() == [0, 0.25, 0.75]
    action = policy.act(obs)
    assert policy.probabilities(obs)[action] == 1
    with pytest.raises(runner.InputError, match="no values: it is a mixture"):
        policy.values(obs)


@pytest.mark.make_test("dqn")
@pytest.mark.parametrize(
    "line",
    [
        pytest.param(
            f"{eager('dqn')} team.reward_scale=3 team.epsilon=1 flow.steps=1200", id="dqn"
        ),
        pytest.param(f"{eager('ippo')} flow.steps=1600", id="ippo"),
        pytest.param(f"{eager('mappo')} team.recurrent=true flow.steps=1600", id="mappo"),
        pytest.param(f"{eager('mat')} flow.steps=1600", id="mat"),
        pytest.param(f"{eager('ddpg')} flow.steps=1600", id="ddpg"),
        pytest.param(f"{eager('masac')} flow.steps=1600", id="masac"),
    ],
)
def test_values_are_returns_in_the_games_rewards(line):
    """One step, whose reward is 7, less 1 for each agent that takes the second action."""
    matrix = "env=matrix env.payoffs=[[7,6],[6,5]]"
    policy = runner.load_policy(run(f"{matrix} {line} {LEARN}").folder)
    game = runner.pettingzoo_env("matrix")
    observations, is_dqn = game.reset()[0], "team=dqn" in line
    expected = dict.fromkeys(policy.agents, 6.5 if is_dqn else 7)  # its teammate is random
    assert policy.values(observations, state=game.state()) == pytest.approx(expected, abs=0.6)
    if is_dqn:
        best, other = policy.q_values(observations)[policy.agents[0]]
        assert best - other == pytest.approx(1, abs=0.4)
        masks = {policy.agents[0]: {"action_mask": [0, 1]}}
        assert policy.q_values(observations, masks)[policy.agents[0]].tolist() == [-np.inf, other]
        assert policy.values(observations, masks)[policy.agents[0]] == other
    else:
        with pytest.raises(runner.InputError, match="does not act on Q-values"):
            policy.q_values(observations)


@pytest.mark.make_test("mappo")
@pytest.mark.parametrize("option", ["mappo", "maddpg"])
def test_a_central_critic_takes_the_state(option):
    policy = runner.load_policy(run(f"env=spread {eager(option)} {BRIEF}").folder)
    game = runner.pettingzoo_env("spread")
    observations, state = game.reset(seed=0)[0], game.state()
    episodes = [policy.new_episode(), policy.new_episode()]
    same, other = policy.values([observations] * 2, state=[state, -state], episodes=episodes)
    assert same == pytest.approx(policy.values(observations, state=state), abs=1e-4)
    assert same != pytest.approx(other, abs=1e-4)
    for wrong, message in (None, "Give the game's `state`"), (state * np.nan, "state has NaN"):
        with pytest.raises(runner.InputError, match=message):
            policy.values(observations, state=wrong)


@pytest.mark.more
def test_what_a_policy_lacks_is_refused_with_the_reason():
    with pytest.raises(runner.InputError, match="neither Q-values nor a critic"):
        runner.load_policy(run(f"{gym('Lock')} team=random {BRIEF}").folder).values(0)
    with pytest.raises(runner.InputError, match="it has no critic"):
        runner.load_policy(random_policy("nfsp", alike(VECTOR, spaces.Discrete(2)))).values({})
    with pytest.raises(runner.InputError, match="actions are continuous"):
        runner.load_policy(random_policy("sac", alike(VECTOR, VECTOR))).probabilities({})
    with pytest.raises(runner.InputError, match="does not describe the game's state"):
        runner.load_policy(unpack("mappo_recurrent")[-1], "red").values({})


@pytest.mark.more
def test_each_group_has_its_own_critic():
    policy = runner.load_policy(run(f"{zoo('Namers')} {eager('mappo')} {BRIEF}").folder)
    observations = {"bot_0": 1, "bot_1": 3}
    assert len(set(policy.values(observations).values())) == 2
    assert [len(row) for row in policy.probabilities(observations).values()] == [2, 4]
