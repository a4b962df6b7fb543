"""What a learner is fed does not depend on the units or the offsets of a game."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import example, given, settings
from hypothesis import strategies as st

from runner.algorithms import PPO, QLearning
from runner.core.actions import ActionCodec
from runner.learn.reward_unit import RewardUnit
from runner.nets import Network
from runner.storage.policies import read_policy
from tests.fakes.harness import BRIEF, eager, refusal, run

FED = []


def note_inputs(team, batch):
    """The actor's and the critics' inputs, and the rewards."""
    (rows,) = batch.groups
    networks = [part for part in team.networks.modules() if isinstance(part, Network)]
    inputs = [network.prepare(rows.seen.obs, rows.agent).features for network in networks]
    FED.append(torch.cat([*inputs, batch.reward[:, None]], 1))


class WatchedPPO(PPO):
    def update(self, rollout):
        note_inputs(self, rollout)
        return super().update(rollout)


class WatchedDQN(QLearning):
    def update(self, batch):
        note_inputs(self, batch)
        return super().update(batch)


WATCHED = {
    "ippo": f"{eager('ippo')} team.algorithm={__name__}:WatchedPPO",
    "dqn": f"{eager('dqn')} team.algorithm={__name__}:WatchedDQN team.n_step=1",
}


def gauges(**arguments):
    keys = " ".join(f"+env.args.{name}={value!r}" for name, value in arguments.items())
    return f"env=gymnasium env.id=tests.fakes.scaled_games:Gauges {keys}"


def fed(team, extra="", **units):
    FED.clear()
    run(f"{gauges(**units)} {WATCHED[team]} {BRIEF} flow.steps=64 flow.test_episodes=0 {extra}")
    return torch.cat(FED)


powers = st.floats(-9, 9).map(lambda exponent: 10**exponent)


@pytest.mark.parametrize("team", WATCHED)
@pytest.mark.more
def test_the_inputs_and_rewards_are_the_same_in_any_unit_and_at_any_offset(team):
    plain = fed(team)
    assert plain.std(0).count_nonzero() >= 3

    @settings(max_examples=5, derandomize=True, deadline=None)
    @given(unit=powers, offset=st.floats(-1e9, 1e9), reward_unit=powers)
    @example(unit=1e-9, offset=1e9, reward_unit=1e9)
    @example(unit=1e9, offset=-1e9, reward_unit=1e-9)
    def check(unit, offset, reward_unit):
        scaled = fed(team, unit=unit, offset=offset, reward_unit=reward_unit)
        torch.testing.assert_close(scaled, plain, atol=1e-4, rtol=1e-4)

    check()


def test_reward_scale_applies_on_top_and_normalize_rewards_turns_the_unit_off():
    def largest_reward(extra):
        return fed("dqn", extra, reward_unit=500.0)[:, -1].max().item()

    assert largest_reward("") == pytest.approx(1)
    assert largest_reward("team.reward_scale=3") == pytest.approx(3)
    assert largest_reward("team.reward_scale=3 team.normalize_rewards=false") == pytest.approx(1500)


def test_the_reward_unit_is_the_root_mean_square_of_the_rewards_that_are_not_zero():
    unit = RewardUnit()
    unit.update(np.zeros(3))
    assert unit() == 1
    unit.update(np.array([0, -1.0]))
    unit.update(np.array([[7.0, 0]]))
    assert unit() == 5


@pytest.mark.parametrize("team", ["ippo", "dqn", "mappo", "qmix", "sac", "maddpg"])
@pytest.mark.more
def test_tiny_rewards_and_a_huge_offset_are_learned_and_reported_in_the_games_units(team):
    game = gauges(unit=1e-6, offset=1e9, reward_unit=1e-9)
    tuning = "team.rollout=16" if "ppo" in team else "team.warmup=100 team.gamma=0.5"
    result = run(f"{game} team={team} {tuning} flow.envs=8 flow.steps=4000 flow.test_episodes=8")
    assert result.test()["return"] == pytest.approx(4e-9)


@pytest.mark.parametrize("best", [1, 80])
@pytest.mark.more
def test_ppo_finds_a_small_or_a_large_action_between_wide_bounds(best):
    game = f"env=gymnasium env.id=tests.fakes.scaled_games:Dial +env.args.best={best}"
    result = run(f"{game} team=ippo team.rollout=32 flow.steps=12000 flow.test_episodes=8")
    assert "wide actions on a logarithmic scale" in result.out
    assert result.test()["return"] == 1


def test_wide_actions_reach_their_bounds_and_narrow_ones_stay_linear():
    low, high = np.array([[-100, 0, -2, 50, -np.inf], [100, 1000, 2, 150, np.inf]])
    codec = ActionCodec(spaces.Box(low, high, dtype=np.float64), logarithmic=True)
    assert codec.wide.tolist() == [True, True, False, False, False]
    continuous = np.array([-1, 0, 0.5, 1])[:, None].repeat(5, 1)
    actions = codec.in_units(continuous)
    # asinh(15) + 85 / sqrt(226) = 9.0564 is the bound, so 0.5 is 15 + (4.5282 - 3.4023) sqrt(226).
    assert actions[:, 0] == pytest.approx([-100, 0, 31.926, 100], abs=1e-3)
    assert actions[[0, 3], 1] == pytest.approx([0, 1000])
    assert actions[2, 2:].tolist() == [1, 125, 0.5]
    assert codec.normalized(actions) == pytest.approx(continuous)


@pytest.mark.more
def test_a_loaded_policy_keeps_the_scales_that_it_was_learned_with():
    game = f"env=gymnasium env.id=tests.fakes.scaled_games:Dial {eager('ippo')} {BRIEF}"
    first = run(f"{game} team.action_scale=linear team.normalize_rewards=false")
    second = run(f"{game} team.load={first.folder}")
    assert "logarithmic" not in second.out
    stored = read_policy(second.folder / "policies/red/last", "").snapshot
    assert (stored.params["action_scale"], stored.params["normalize_rewards"]) == ("linear", False)

    logarithmic = run(game)
    line = f"{game} team.load={logarithmic.folder} team.action_scale=linear"
    assert "Set team.action_scale=auto" in refusal(line)


@pytest.mark.more
def test_without_rewards_the_entropy_bonus_does_not_blow_up_a_wide_gaussian():
    game = "env=gymnasium env.id=tests.fakes.scaled_games:Dial +env.args.best=1000"
    result = run(f"{game} team=ippo team.rollout=8 team.lr=3e-3 {BRIEF} flow.steps=1600")
    # 800 steps of Adam raise log(std) by at most 2.4, from an entropy of 1.42 at a std of 1.
    assert 1.42 < result.last("train/red/policy_entropy") < 1.42 + 2.4


def test_a_reward_scale_that_was_meant_for_the_games_unit_gets_a_warning(caplog):
    line = f"{gauges()} {eager('dqn')} {BRIEF} flow.steps=32 team.reward_scale=1e-6"
    run(f"{line} team.normalize_rewards=false")
    assert "reward_scale" not in caplog.text
    run(line)
    assert caplog.text.count("set normalize_rewards=false") == 1
