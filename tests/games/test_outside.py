import numpy as np
import pytest

from tests.fakes.harness import custom, gym, run, zoo
from tests.fakes.teams import recorder


def record(game, steps):
    return run(f"{game} {custom('Recorder')} flow.envs=1 flow.steps={steps} flow.test_episodes=2")


def test_the_final_observation_is_kept_though_the_game_reuses_its_array():
    record(gym("Counter"), 8)
    decisions = recorder().decisions
    assert decisions.seen.ravel().tolist() == [0, 1, 2, 3] * 2
    assert decisions.next.ravel().tolist() == [1, 2, 3, 4] * 2
    assert decisions.discount == pytest.approx([0.9] * 8)


def test_the_loser_of_a_turn_based_game_is_paid_on_the_winners_move():
    result = record(zoo("Turns", pay=[[0, 0], [-1, 1]]), 2)
    for team, reward in [("red", -1), ("blue", 1)]:
        decisions = recorder(team).decisions
        assert (decisions.reward, decisions.discount, decisions.ends) == ([reward], [0], [True])
        assert result.last(f"train/{team}/return") == reward


def test_a_decision_holds_what_was_paid_on_the_moves_of_others():
    result = record(zoo("Turns", pay=[[0, 0, 7], [1, 0, 0], [2, 0, 0], [8, 0, 0]]), 4)
    assert recorder("red").decisions.reward.tolist() == [3, 8]
    # C was paid before it ever acted: that is in its return, but in no decision.
    assert recorder("green").decisions.reward.tolist() == [0]
    assert result.test("green")["return"] == 7


def test_a_time_out_bootstraps_from_what_each_player_would_have_acted_on():
    record(zoo("Turns", pay=[[0, 0]] * 4, ending="truncations"), 4)
    assert recorder("red").decisions.next.ravel().tolist() == [2, 4]
    assert recorder("blue").decisions.next.ravel().tolist() == [3, 3]
    assert recorder("blue").decisions.discount == pytest.approx([0.9, 0.9])


def test_an_agent_that_dies_makes_no_more_decisions():
    record(zoo("Mortals", lives=[2, 5, 5]), 5)
    decisions = recorder().decisions
    assert np.bincount(decisions.lane).tolist() == [2, 5, 5]
    assert decisions.lane[decisions.discount == 0].tolist() == [0, 1, 2]


def test_each_team_has_one_return_an_episode_however_many_it_loses():
    names = ["a_0", "a_1", "a_2", "b_0", "b_1", "b_2"]
    result = record(zoo("Mortals", lives=[2, 5, 5, 1, 2, 3], names=names), 10)
    assert result.summary["episodes"] == 2
    assert result.curve("train/red/return") == {5: 4, 10: 4}
    assert result.curve("train/blue/return_sum") == {5: 6, 10: 6}


def test_a_game_that_ends_by_emptying_its_agents_is_reset_and_its_last_reward_counts():
    result = record(zoo("Mortals", lives=[3, 3], flags=False), 9)
    assert (result.summary["episodes"], result.test()["return"]) == (3, 3)


def test_the_games_own_verdict_beats_the_returns():
    result = record(zoo("Mortals", lives=[3, 1], names=["a", "b"], winner="b"), 3)
    assert [result.test(team)["win_rate"] for team in ("red", "blue")] == [0, 1]


@pytest.mark.parametrize(
    ("game", "teams", "length"),
    [
        ("env=gymnasium env.id=MountainCar-v0 +env.args.max_episode_steps=7", 1, 7),
        ("env=pettingzoo env.id=mpe2.simple_tag_v4 +env.args.max_cycles=6", 2, 6),
        ("env=pettingzoo env.id=mpe2.simple_spread_v4:env +env.args.max_cycles=2", 3, 6),
        ("env=pettingzoo env.id=classic/tictactoe-v3 env.max_steps=4", 2, 4),
    ],
)
def test_real_games_open(game, teams, length):
    result = run(f"{game} team=random flow=evaluate flow.test_episodes=3")
    assert (len(result.summary["teams"]), result.test()["length"]) == (teams, length)
