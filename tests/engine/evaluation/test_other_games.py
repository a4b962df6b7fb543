from pathlib import Path

import pytest

from tests.fakes.harness import (
    BRIEF,
    custom,
    eager,
    gym,
    refusal,
    run,
    zoo,
)

COUNTER = f"{gym('Counter', length=4)} {eager('ippo')} {BRIEF}"  # a reward of 1 for each step
LONG = "'flow.test_on={long: {args: {length: 9}}, cut: {max_steps: 2}}'"


def other_tests(result, team="red"):
    return result.summary["teams"][team]["test_on"]


def test_each_game_has_its_curves_and_its_place_in_the_summary():
    result = run(f"{COUNTER} {LONG} flow.test_every=100 flow.best_episodes=6")
    tests = other_tests(result)
    assert [test["return"] for test in (result.test(), *tests.values())] == [4, 9, 2]
    assert tests["long"].keys() == result.test().keys()
    assert result.curve("test/red/test_on/long/return") == {0: 9, 100: 9, 200: 9}
    assert result.summary["best_test"]["red"]["test_on/long/episodes"] == 6
    assert "on long" in result.out
    assert "cannot be changed" in refusal(f"resume={result.folder} flow.test_on={{long:{{}}}}")


def test_a_test_game_changes_nothing_else_and_plays_the_usual_tests_streams():
    line = f"env=tag {eager('ippo')} team@blue=random {BRIEF} flow.steps=80 flow.test_every=40"
    plain, more = run(line), run(f"{line} flow.test_on={{same:{{}},short:{{max_steps:3}}}}")
    assert (more.hashes, more.test()) == (plain.hashes, plain.test())
    assert more.curve("train/blue/return") == plain.curve("train/blue/return")
    assert other_tests(more, "blue")["same"] == plain.test("blue")


@pytest.mark.more
def test_a_policy_plays_more_agents_than_it_trains_with():
    game = f"{zoo('Mortals', lives=[2, 4])} flow.test_on.big.args.lives=[2,4,7]"
    result = run(f"{game} team=ippo {BRIEF} flow.steps=8 flow.agent_returns=true")
    big = other_tests(result)["big"]
    assert (big["length"], "agent_return/agent_2" in big) == (7, True)
    assert "Transfer to red in flow.test_on.big: agent_0 as agent_0" in result.out


def test_it_can_be_the_objective_with_its_target_and_its_best_policy():
    """The team plays 0, then 1, then 2. The usual game pays most for 2, and the other for 1."""
    game = "env=matrix env.payoffs=[0,1,2] flow.test_on.other.payoffs=[0,7,3]"
    team = f"{custom('Playlist')} +team.actions=[0,1,2]"
    line = f"{game} {team} flow.envs=1 flow.steps=2 flow.test_every=1 flow.best_episodes=1"
    line += " flow.objective=red/test_on/other/return"
    summary = run(line).summary
    assert (summary["objective"]["last"], summary["objective"]["best"]) == (3, 7)
    assert summary["best_test"]["red"]["return"] == 1
    assert run(f"{line} flow.target=5").summary["steps"] == 1


@pytest.mark.more
def test_an_evaluation_takes_it_from_a_yaml_file_with_dotted_keys():
    Path("my/experiment").mkdir(parents=True)
    text = "# @package _global_\nflow: {test_on: {long: {args.length: 1e1}}}"
    Path("my/experiment/long.yaml").write_text(text)
    line = f"--config-dir my +experiment=long {gym('Counter')} team=random flow=evaluate"
    result = run(f"{line} flow.test_episodes=2 flow.objective=red/test_on/long/length")
    assert result.summary["objective"]["last"] == 10


@pytest.mark.more
@pytest.mark.parametrize(
    "line",
    [
        "flow=self_play flow.match_episodes=2",
        "flow=psro flow.match_episodes=2 flow.oracle_steps=40",
    ],
)
def test_other_flows_have_it(line):
    game = "env=rock_paper_scissors flow.test_on.long.rounds=7 env.rounds=2"
    test = other_tests(run(f"{game} {eager('ippo')} {BRIEF} {line}"))["long"]
    assert test["length"] == 7


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("env=spread flow.test_on.big.agents=4", "flow.test_on.big: "),
        ("env=spread flow.test_on.big.agent=4", "Did you mean agents?"),
        ("env=spread flow.test_on.big.env.agents=4", "without env."),
        ("env=spread flow.test_on={a/b:{}}", "cannot be called 'a/b'"),
        ("env=spread flow.test_on={big:4}", "flow.test_on="),
        ("env=spread flow.test_on.a.max_steps=4 flow.test_episodes=0", "without tests"),
        ("env=spread flow.test_on.a.teams=each", "the teams red, blue, green, but the run has red"),
        (
            "env=spread flow.test_on.a.max_steps=4 flow.objective=test_on.a.return",
            "Did you mean red/test_on/a/return?",
        ),
        (f"{zoo('Nim')} {custom('Dabbler')} flow.test_on.a.max_steps=4", "gives no snapshot"),
    ],
    ids=["misfit", "typo", "env", "name", "keys", "no_tests", "other_teams", "objective", "live"],
)
@pytest.mark.make_test("misfit")
def test_a_game_that_cannot_be_tested_on_is_refused(line, words):
    assert words in refusal(line)
