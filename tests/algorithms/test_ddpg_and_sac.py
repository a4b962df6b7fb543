"""DDPG, TD3, SAC and their multi-agent forms."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn.utils import parameters_to_vector

from runner import View
from runner.algorithms.ddpg import ornstein_uhlenbeck_step
from runner.algorithms.sac import tanh_log_jacobian
from tests.fakes.batches import constant_outputs, decisions
from tests.fakes.harness import BRIEF, built, eager, gym, run, train, zoo

SHORT = "flow.envs=8 flow.test_every=0 team.lr=3e-3"
RAW = "team.normalize_rewards=false"  # so that values are in the game's units
FALLING = "flow.envs=8 flow.test_every=0 team.lr.start=0.01"


def continuous_actions(team, mode, ticks=1):
    """`[ticks, copies, 2]`: what a policy plays in `Aim`."""
    policy = team.policy()
    rng = np.random.default_rng(0)
    memory, played = None, []
    every = np.ones((2000, 1), bool)
    for _ in range(ticks):
        view = View(np.zeros((2000, 1, 1)), every, every, first=~every[:, 0])
        actions, memory = policy.act(view, memory, rng, mode)
        played.append(actions[:, 0])
    return np.array(played)


def test_the_log_jacobian_of_tanh_is_right_and_stays_finite():
    values = tanh_log_jacobian(torch.tensor([0.0, 1, -1, 50])).tolist()
    assert values == pytest.approx([0, -0.867562, -0.867562, -98.613706], abs=1e-5)


def test_a_step_of_the_ornstein_uhlenbeck_process():
    assert ornstein_uhlenbeck_step(
        torch.tensor(2.0), torch.tensor(-1.0), 0.2
    ).item() == pytest.approx(1.6 - 0.6)


@pytest.mark.parametrize("learner", ["ddpg", "td3", "maddpg", "sac", "masac"])
@pytest.mark.make_test("td3", "sac")
def test_it_learns_continuous_actions_within_odd_bounds(learner):
    result = run(
        f"{gym('Aim')} {eager(learner)} team.warmup=200 {FALLING} flow.steps=2400 team.batch=64"
    )
    assert result.test()["return"] > -0.8  # the optimum is 0, and the untrained policy gets -4


@pytest.mark.parametrize("learner", ["ddpg", "sac"])
def test_the_warm_up_covers_the_range(learner):
    team = train(f"{gym('Aim')} team={learner} {BRIEF}")["red"]
    bounded, free = continuous_actions(team, "explore")[0].T
    assert np.histogram(bounded, 4, (2, 10))[0] == pytest.approx([500] * 4, rel=0.15)
    assert (free.mean(), free.std()) == pytest.approx((0, 1), abs=0.1)


@pytest.mark.parametrize(
    ("kind", "std", "correlation"),
    [("gaussian", 1, 0), ("uniform", 1 / math.sqrt(3), 0), ("ou", 1, 0.85)],
)
def test_noise_has_its_std_and_autocorrelation_and_is_off_in_tests(kind, std, correlation):
    noise = "+schedule@team.noise=linear team.noise.start=0.5 team.noise.end=0.1"
    line = f"{gym('Aim')} team=ddpg team.learn=false team.exploration={kind} {noise}"
    team = train(f"{line} flow.envs=1 flow.steps=2 flow.test_episodes=0")["red"]
    *_, before, after = continuous_actions(team, "explore", ticks=20)
    assert after[:, 1].std() == pytest.approx(0.3 * std, rel=0.05)  # halfway down the schedule
    assert np.corrcoef(before[:, 1], after[:, 1])[0, 1] == pytest.approx(correlation, abs=0.09)
    assert after[:, 0].min() >= 2 and after[:, 0].max() <= 10
    for mode in ("greedy", "sample"):
        assert np.ptp(continuous_actions(team, mode, ticks=2), (0, 1)) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("game", "kind", "entropy"),
    [
        pytest.param("Shifted", "discrete", 0.4 * math.log(3), id="discrete"),
        pytest.param("Aim", "continuous", 0, id="continuous"),
    ],
)
@pytest.mark.more
def test_the_temperature_is_tuned_until_the_entropy_is_at_its_target(game, kind, entropy):
    line = f"{gym(game)} {eager('sac')} {FALLING} team.continuous_entropy=0 flow.steps=3200"
    result = run(f"{line} team.temperature=0.2 {RAW} flow.log_every=320")
    assert result.last(f"train/red/{kind}_policy_entropy") == pytest.approx(entropy, abs=0.2)


@pytest.mark.more
def test_a_soft_value_counts_the_entropy():
    """Both actions have a reward of 1, so Q = 1 + 0.5 * (Q + 2 * log 2)."""
    line = f"{gym('Counter', counts=False)} {eager('sac')} team.gamma=0.5 {SHORT} flow.steps=1600"
    result = run(f"{line} team.n_step=1 team.temperature=2 team.tune_temperature=false")
    assert result.last("train/red/q") == pytest.approx(2 + 2 * math.log(2), rel=0.02)


@pytest.mark.parametrize(
    ("sees", "error"), [pytest.param(True, 0, id="sees"), pytest.param(False, 2 / 3, id="blind")]
)
@pytest.mark.more
def test_a_critic_predicts_the_reward_only_if_it_sees_the_other_teams_actions(sees, error):
    line = f"{zoo('Tell')} {eager('maddpg')} team.see_other_actions={sees} team@blue=random {SHORT}"
    result = run(f"{line} {RAW} flow.steps=1200 flow.log_every=400")
    assert result.last("train/red/value_loss") == pytest.approx(error, abs=0.08)


@pytest.mark.more
def test_each_agent_of_a_central_critic_has_its_own_reward_and_sees_its_teammates_action():
    line = f"{zoo('Tell')} env.teams=one {eager('maddpg')} team.epsilon=1 {SHORT} flow.steps=2000"
    result = run(f"{line} {RAW} flow.log_every=400")
    assert result.last("train/red/value_loss") < 0.01
    assert result.last("train/red/q") == pytest.approx(0.5, abs=0.05)  # the mean of 1 and 0


def test_the_actor_of_td3_waits_for_every_second_update():
    team = train(f"{gym('Aim')} {eager('td3')} {BRIEF}")["red"]
    assert (team.critic_optimizer.steps[0], team.actor_optimizer.steps[0]) == (24, 12)


@pytest.mark.parametrize(
    ("learner", "moves"),
    [
        pytest.param("team=td3", [0, 1, 0, 1, 0, 1], id="td3"),
        pytest.param("team=td3 team.target_every=3", [0, 0, 0, 0, 0, 1], id="td3_rarely"),
        pytest.param("team=sac team.actor_every=2", [1] * 6, id="sac"),
    ],
)
def test_the_targets_of_td3_move_only_with_its_actor_and_those_of_sac_always(learner, moves):
    team = train(f"{gym('Aim')} {learner} team.warmup=16 team.lr=0.01 {BRIEF} flow.steps=60")["red"]
    assert team.updates % 6 == 0
    networks = team.live_policy, *team.target_networks.values()
    moved = []
    for _ in range(6):
        before = [parameters_to_vector(network.parameters()) for network in networks]
        team.learn_from(team.replays, team.context.clock)
        after = [parameters_to_vector(network.parameters()) for network in networks]
        moved.append([not torch.equal(*pair) for pair in zip(before, after, strict=True)])
    actor, *targets = np.transpose(moved).tolist()
    assert actor == [0, 1] * 3
    assert targets == [moves] * (2 if "td3" in learner else 1)


def linear_critics(critics, *lines):
    """Twins without hidden layers. Each is `slope * action + offset`, for one continuous action."""
    for network, (slope, offset) in zip(critics.groups[0].networks, lines, strict=True):
        constant_outputs(network, [offset])
        network.head.weight.data[-1] = slope


@pytest.mark.parametrize(
    ("noise", "limit", "next_values"),
    [
        pytest.param(0, 0.2, [2], id="no_noise"),
        pytest.param(1e6, 0.2, [1.6, 2.3], id="clipped_noise"),
        pytest.param(1e6, 0.75, [0.5, 2], id="clipped_action"),
    ],
)
def test_the_target_of_td3(noise, limit, next_values):
    """The target actor plays 0.5, and the lower target critic is min(2 a + 1, 3 - a)."""
    keys = f"team.hidden=[] team.target_noise={noise} team.target_noise_clip={limit}"
    team = built(f"team=td3 {keys}", spaces.Box(-1, 1, (1,)))
    constant_outputs(team.target_actors[0].network, [math.atanh(0.5)])
    linear_critics(team.target_networks["critics"], (2, 1), (-1, 3))
    *bootstrapped, last = team.target(decisions(21, reward=3, discount=[0.5] * 20 + [0])).tolist()
    assert sorted(set(bootstrapped)) == pytest.approx([3 + 0.5 * value for value in next_values])
    assert last == 3


def test_the_target_of_sac_with_discrete_actions():
    """The policy is (1/4, 3/4), with an entropy of 0.562335. The twins expect 7 and 4 of it."""
    team = built("team=sac team.temperature=2", spaces.Discrete(3))
    constant_outputs(team.actors[0].network, [0, math.log(3), 9])
    first, second = team.target_networks["critics"].groups[0].networks
    constant_outputs(first, [0, 4, 8, -99])  # the state's value, then each action's advantage
    constant_outputs(second, [1, 12, 0, -99])
    batch = decisions(2, reward=[1, 3], discount=[0.5, 0], next_legal=[True, True, False])
    assert team.target(batch).tolist() == pytest.approx([1 + 0.5 * (4 + 2 * 0.562335), 3])


def test_the_target_of_sac_with_continuous_actions():
    """The policy is tanh(N(0.5, 0.25^2)), and the noise is 2. So a = tanh(1) = 0.761594.

    The entropy is log(0.25) + log(2 pi e) / 2 + log(1 - a^2) = -0.834918.
    """
    team = built("team=sac team.temperature=2 team.hidden=[]", spaces.Box(-1, 1, (1,)))
    team.rng = SimpleNamespace(standard_normal=lambda shape: np.full(shape, 2.0))
    constant_outputs(team.actors[0].network, [0.5, math.log(0.25)])
    linear_critics(team.target_networks["critics"], (2, 1), (-1, 3))
    target = team.target(decisions(2, reward=[1, 3], discount=[0.5, 0]))
    assert target.tolist() == pytest.approx([1 + 0.5 * (2.238406 - 2 * 0.834918), 3], abs=1e-5)
