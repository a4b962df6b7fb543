"""What holds for every learner. A new option of `team`, or a new class, is in here by itself."""

from itertools import combinations

import pytest

from runner.storage.policies import read_policy
from tests.fakes.harness import (
    BRIEF,
    FAMILIES,
    IMITATORS,
    REWARDED,
    eager,
    gym,
    ready,
    refusal,
    run,
    zoo,
)

each_learner = pytest.mark.parametrize("learner", REWARDED)
each_family = pytest.mark.parametrize("learner", FAMILIES)

SHORT = "flow.envs=8 flow.test_every=0 team.lr=3e-3"


@each_learner
@pytest.mark.more
def test_it_learns_actions_and_observations_that_do_not_start_at_zero(learner):
    """No `make_test` here: by this test, `make test` trains every option in REWARDED."""
    result = run(f"{gym('Shifted')} {eager(learner)} {SHORT} flow.steps=1200")
    assert result.test()["return"] == 1


@each_family
@pytest.mark.make_test("mappo")
def test_it_learns_to_win_a_masked_turn_based_game(learner):
    line = f"{zoo('Nim')} {eager(learner)} team@blue=random {SHORT} flow.steps=4000"
    # On minibatches of 8 rows, PPO settles for a losing move with about one seed in forty.
    if "rollout" in line:
        line += " flow.envs=48 flow.steps=6000"
    assert run(f"{line} flow.test_episodes=100").test()["win_rate"] == 1


@pytest.mark.parametrize("share", ["group", "none"])
@each_family
@pytest.mark.make_test("qmix-group", "mappo-none")
def test_it_learns_the_best_legal_action_while_agents_die(learner, share):
    line = f"{zoo('Mortals', lives=[2, 4, 5])} {eager(learner)} team.share={share} team.gamma=0.5"
    assert run(f"{line} {SHORT} flow.steps=1600").test()["return_sum"] == 22


@each_family
@pytest.mark.make_test("maddpg")
def test_the_same_seed_gives_the_same_weights(learner):
    line = f"env=tag {eager(learner)} {BRIEF}"
    first, again, other = (run(f"{line} seed={seed}").hashes for seed in (0, 0, 1))
    assert first == again
    assert len({*first.values(), *other.values()}) == 4


@pytest.mark.parametrize(
    "game", [pytest.param("env=tag", id="tag"), pytest.param(gym("Coin"), id="coin")]
)
@each_family
@pytest.mark.make_test("nfsp-tag", "mappo-coin")
def test_tests_do_not_change_what_is_learned(learner, game):
    line = f"{game} {eager(learner)} {BRIEF}"
    assert run(f"{line} flow.test_every=50").hashes == run(f"{line} flow.test_episodes=0").hashes


@each_family
@pytest.mark.make_test("qmix")
def test_two_teams_of_one_class_are_two_instances(learner):
    hashes = run(f"env=rock_paper_scissors {eager(learner)} {BRIEF} flow.steps=4").hashes
    assert hashes["red"] != hashes["blue"]


@each_family
@pytest.mark.make_test("sac")
def test_a_stored_policy_plays_as_it_did_in_its_last_test(learner):
    trained = run(f"env=tag {eager(learner)} {BRIEF}")
    played = run(f"flow=evaluate team=saved team.load={trained.folder} flow.test_episodes=4")
    assert played.summary["teams"]["blue"]["test"] == trained.test("blue")
    assert played.hashes == trained.hashes


@each_family
@pytest.mark.make_test("mappo")
def test_a_team_that_does_not_learn_keeps_the_policy_that_it_loaded(learner):
    line = f"env=tag {eager(learner)} {BRIEF}"
    trained = run(line)
    resumed = run(f"{line} team.load={trained.folder} +blue.learn=false")
    for team, kept in [("red", False), ("blue", True)]:
        paths = (result.folder / "policies" / team / "last" for result in (trained, resumed))
        before, after = (read_policy(path, "").snapshot.weights for path in paths)
        assert after
        assert all((before[name] == after[name]).all() for name in after) == kept


@each_family
@pytest.mark.make_test("qmix")
def test_a_team_that_does_not_explore_always_plays_its_greedy_action(learner):
    line = f"env=climbing {eager(learner)} team.learn=false {BRIEF}"
    assert len(set(run(f"{line} team.explore=false").curve("train/red/return").values())) == 1
    assert len(set(run(line).curve("train/red/return").values())) > 1


@each_family
@pytest.mark.make_test("maddpg")
def test_weights_that_do_not_fit_are_refused(learner):
    folder = run(f"env=spread team={learner} team.hidden=[9] {BRIEF} flow.steps=4").folder
    load = f"team={learner} team.hidden=[9] team.load={folder}"
    assert "Set team.hidden=[9]" in refusal(f"env=spread {load} team.hidden=[8]")
    assert "is for 3 agents with observations Box(18)" in refusal(f"env=spread env.agents=2 {load}")


OPPONENTS = ["mappo", "qmix", "maddpg", "masac", *IMITATORS]


@pytest.mark.parametrize(("red", "blue"), list(combinations(OPPONENTS, 2)))
@pytest.mark.make_test("mappo-qmix", "masac-bc")
def test_any_family_trains_against_any_other(red, blue):
    line = ready(blue, "env=skirmish env.agents=2 env.ticks=30", "blue")
    result = run(f"{line} {eager(red, 'red')} {BRIEF}")
    assert min(result.last(f"train/{team}/updates") for team in ("red", "blue")) >= 6
