import numpy as np
import pytest

from runner.flows.self_play import pfsp_weights
from runner.storage.policies import read_policy
from tests.fakes.harness import (
    BRIEF,
    FAMILIES,
    ROOT,
    custom,
    eager,
    interrupted,
    refusal,
    resume,
    run,
    struck,
    zoo,
)

SELF = "flow=self_play flow.match_episodes=4 flow.snapshot_every=40"
TABULAR = f"team=custom team.algorithm={ROOT}/docs/examples/my_learner.py:Tabular"
CYCLING = f"env=rock_paper_scissors {custom('Playlist')} {SELF} flow.envs=100 flow.test_episodes=0"


def pool(result, team="red"):
    return [read_policy(path, "") for path in sorted(result.folder.glob(f"pool/{team}/*"))]


@pytest.mark.parametrize(
    "team",
    [pytest.param(TABULAR, id="tabular"), pytest.param(f"{eager('dqn')} team.lr=3e-3", id="dqn")],
)
@pytest.mark.make_test("tabular")
def test_one_learner_learns_both_seats_of_nim_and_its_rating_rises(team):
    line = f"{zoo('Nim')} {team} flow=self_play flow.steps=5000 flow.snapshot_every=1000"
    result = run(f"{line} flow.test_every=2500 flow.match_episodes=50")
    assert result.hashes["red"] == result.hashes["blue"]
    assert [member.origin["steps"] for member in pool(result)] == [0, 1008, 2000, 3008, 4000, 5008]
    assert result.curve("test/red/elo")[0] == 0 < result.summary["objective"]["last"]
    against = f"flow=evaluate team=saved team.load={result.folder}"
    assert run(f"{against} team@blue=random").test()["win_rate"] == 1
    assert run(f"{against} team@red=random").test("blue")["win_rate"] > 0.7


@pytest.mark.parametrize(
    ("line", "pools"),
    [
        pytest.param("env=kuhn", 1, id="kuhn"),
        pytest.param("env=kuhn flow.symmetric=false", 2, id="symmetric_off"),
        pytest.param("env=kuhn +blue.lr=0.1", 2, id="other_settings"),
        pytest.param("env=tag", 2, id="tag"),
        pytest.param("env=rock_paper_scissors", 1, id="rock_paper_scissors"),
        pytest.param("env=openspiel env.id=matrix_mp", 2, id="matching_pennies"),
        pytest.param("env=prisoners_dilemma env.rounds=2", 2, id="dilemma"),
        pytest.param("env=courier env.colours=3 env.rounds=3", 1, id="courier"),
        pytest.param("env=signal", 2, id="signal"),
    ],
)
@pytest.mark.make_test("kuhn", "other_settings", "tag")
def test_seats_share_a_learner_only_if_they_are_alike(line, pools):
    result = run(f"{line} {eager('ippo')} {SELF} {BRIEF} flow.steps=40")
    assert len(list(result.folder.glob("pool/*"))) == len(set(result.hashes.values())) == pools


@pytest.mark.parametrize(
    ("opponents", "value"),
    [
        ("latest", 0),
        ("uniform", -1 / 3),
        ("uniform flow.latest_share=0.5", -1 / 6),
        ("hardest", -1),
    ],
)
def test_opponents_are_drawn_from_the_pool_by_the_chosen_rule(opponents, value):
    """It plays rock. In the end its pool has paper, and two snapshots of itself."""
    line = f"{CYCLING} +team.actions=[0] flow.members=[{{algorithm:constant,action:1}}]"
    line += f" flow.opponents={opponents} flow.envs=4000 flow.snapshot_every=4000"
    mean_return = run(f"{line} flow.steps=8000 flow.log_every=4000").last("train/red/return")
    assert mean_return == pytest.approx(-2 / 3 if opponents == "hardest" else value, abs=0.03)


def test_an_opponent_weighs_more_the_less_often_it_was_beaten():
    assert pfsp_weights(np.array([0, 3.5, 0]), np.array([0, 4, 9])) == pytest.approx(
        [0.25, 0.64, 0.0025]
    )


@pytest.mark.parametrize("learner", FAMILIES)
@pytest.mark.more
def test_tests_do_not_change_what_any_learner_learns(learner):
    line = f"env=skirmish env.agents=2 env.ticks=8 {eager(learner)} {SELF} {BRIEF} flow.steps=120"
    assert run(f"{line} flow.test_every=70").hashes == run(f"{line} flow.test_episodes=0").hashes


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(
            f"env=tictactoe {eager('ippo')} team.recurrent=true flow.members=[random]", id="shared"
        ),
        pytest.param(f"env=signal {eager('dqn')}", id="two_learners"),
    ],
)
@pytest.mark.more
def test_a_resumed_run_has_the_same_pool_payoffs_and_weights(line):
    line = f"{line} {SELF} flow.opponents=hardest flow.snapshot_every=30"
    whole, folder = run(struck(line, "SIGTERM")), interrupted(line)
    max(whole.folder.parents[1].glob("broken/checkpoints/*")).unlink()  # as after a kill
    resumed = resume(folder)
    assert resumed.summary["teams"] == whole.summary["teams"]
    assert resumed.curve("train/red/return") == whole.curve("train/red/return")
    assert resumed.table("matches") == whole.table("matches")
    hashes = [member.snapshot.sha256() for member in pool(resumed)]
    assert hashes == [member.snapshot.sha256() for member in pool(whole)]
    assert len(hashes) > 10 and not resumed.err


def test_a_run_whose_seats_differ_gives_both_of_its_policies():
    line = f"env=kuhn {eager('ippo')} {BRIEF} flow.steps=8"
    stored = run(line)
    joined = pool(run(f"{line} {SELF} flow.members=[{stored.folder}]"))
    assert [member.snapshot.sha256() for member in joined[:2]] == list(stored.hashes.values())
    assert pool(run(f"{line} {SELF} team.load={stored.folder}"), "blue")


def test_the_best_policy_is_the_latest_of_those_with_the_best_rating():
    result = run(f"{CYCLING} +team.actions=[0] flow.test_episodes=1 flow.steps=300")
    assert read_policy(result.folder / "policies/red/best", "").origin["steps"] == 300


@pytest.mark.parametrize("flow", [SELF, "saved"])
def test_a_frozen_team_sees_the_moves_that_it_watches(flow):
    red = f"env=rock_paper_scissors {custom('Playlist')} +team.actions=[2] {BRIEF}"
    line = f"{red} {custom('Watcher', 'blue')}"
    if flow == SELF:
        line += f" {SELF}"
    else:
        line = f"{red} team@blue=saved blue.load={run(line).folder}"
    assert run(line).last("train/red/return") == -1


@pytest.mark.more
def test_workers_and_hosts_change_nothing():
    line = f"env=tictactoe {eager('ippo')} {SELF} {BRIEF} flow.test_episodes=0"
    assert run(f"{line} flow.workers=1 team.host=process").hashes == run(line).hashes


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("env=spread", "needs several teams"),
        ("env=kuhn team=random", "No team learns"),
        (f"env=kuhn {custom('Student')}", "cannot be frozen"),
        ("env=tag flow.symmetric=true", "flow.symmetric=true needs teams of equal"),
        ("env=kuhn flow.members=[scripted]", "brings no script"),
        ("env=kuhn flow.members=[nowhere]", "flow.members.0=nowhere: there is no such"),
    ],
)
def test_wrong_input(line, words):
    assert words in refusal(f"flow=self_play {line}")
