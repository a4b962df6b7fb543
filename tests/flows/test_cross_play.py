import math
import shutil
import signal

import numpy as np
import pytest

from runner.flows.cross_play import MixedMatches
from runner.populations.cross_play import cross_play_gap
from tests.fakes.harness import attempt, eager, refusal, resume, run

TINY = "flow.envs=2 flow.steps=20 flow.test_episodes=0 flow.test_every=0 flow.checkpoint_every=0"


def constants(*actions):
    players = [f"{{name:c{action},algorithm:constant,action:{action}}}" for action in actions]
    return f"flow=cross_play flow.test_episodes=2 flow.players=[{','.join(players)}]"


def test_the_gap_and_its_interval():
    """Without each player the gap is 4.5, 3.5 and 2.5, and t(0.975, 2) = 4.3027."""
    gap = cross_play_gap(np.array([[3, 1, 0], [2, 5, 1], [3, 2, 7]]))
    assert (gap.self_play, gap.cross_play, gap.gap) == (5, 1.5, 3.5)
    assert gap.margin == pytest.approx(4.3027 * math.sqrt(2 / 3 * 2), rel=1e-4)
    assert math.isnan(cross_play_gap(np.eye(2)).margin)


def test_constant_players_give_the_games_table():
    result = run(f"env=matrix env.payoffs=[[3,1,0],[2,5,1],[3,2,7]] {constants(0, 1, 2)}")
    rows = result.table("cross_play")
    assert [float(row["return"]) for row in rows] == [3, 1, 0, 2, 5, 1, 3, 2, 7]
    assert (rows[1]["player"], rows[1]["partner"], rows[1]["margin"]) == ("c0", "c1", "0.0")
    summary = result.summary["cross_play"]
    assert (summary["self_play_return"], summary["cross_play_return"]) == (5, 1.5)
    assert summary["gap"] == 3.5 and summary["interval"] == pytest.approx([-1.468, 8.468], abs=1e-3)
    assert "Cross-play gap: 3.50 (95% interval -1.47 to 8.47" in result.out
    assert (result.folder / "cross_play.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("seats", "returns"), [("null", [0, 3, 4, 7]), ("[agent_0,'*_2']", [0, 2, 5, 7])]
)
@pytest.mark.more
def test_a_larger_team_is_split_by_row_agents(seats, returns):
    """The payoff spells the three actions in binary."""
    game = "env=matrix env.payoffs=[[[0,1],[2,3]],[[4,5],[6,7]]]"
    result = run(f'{game} {constants(0, 1)} "flow.row_agents={seats}"')
    assert [float(row["return"]) for row in result.table("cross_play")] == returns
    assert result.summary["cross_play"]["interval"] is None


@pytest.mark.more
def test_runs_bring_their_game_and_the_diagonal_is_their_own_test():
    line = f"env=tag {eager('ippo')} team.recurrent=true {TINY}"
    run(f"{line} hydra.run.dir=outputs/a")
    run(f"{line} seed=1 team.share=none hydra.run.dir=outputs/b")
    cross = "flow=cross_play flow.players=[outputs/a,outputs/b] flow.test_episodes=8"
    assert "team@blue=scripted" in refusal(cross)
    prey = "team@blue=saved blue.load=outputs/a"
    returns = run(f"{cross} {prey}").summary["cross_play"]["returns"]
    alone = (
        "flow=evaluate team=saved team.load=outputs/b team.test_mode=sample flow.test_episodes=8"
    )
    assert returns[1][1] == pytest.approx(run(f"{alone} {prey}").test()["return"])


@pytest.mark.parametrize(
    ("team", "words"),
    [
        ("team=ippo team.communication=mean", "team.communication=none"),
        ("team=mat team.width=4", "depends on its teammates'"),
        ("team=mpc team.model.updates=1", "its model is of all agents' actions"),
    ],
    ids=["messages", "mat", "planner"],
)
@pytest.mark.make_test("messages")
def test_a_policy_that_cannot_be_split_is_refused(team, words):
    folder = run(f"env=matrix {team} {TINY}").folder
    assert words in refusal(f"flow=cross_play flow.players=[random,{folder}]")
    assert words in refusal(f"env=matrix team=ippo flow.partners=[{folder}]")
    assert words in refusal(f"env=matrix {team} flow.partners=[random]")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"env=matrix {constants(0)}", "two or more"),
        (f"env=rock_paper_scissors {constants(0, 1)}", "flow=tournament"),
        (f"env=matrix {constants(0, 1)} flow.team=rde", "red"),
        (f"env=matrix {constants(0, 1)} flow.row_agents=[x]", "agent_0, agent_1"),
        (f"env=matrix {constants(0, 1)} flow.row_agents=[agent_0,agent_1]", "but not all"),
    ],
    ids=["players", "game", "team", "agent", "all"],
)
@pytest.mark.make_test("players", "game")
def test_bad_input_is_refused(line, words):
    assert words in refusal(line)


@pytest.mark.more
def test_it_resumes_without_its_players_files(monkeypatch):
    run(f"env=matrix {eager('ippo')} {TINY} hydra.run.dir=a")
    line = "flow=cross_play flow.players=[a,random] flow.test_episodes=20"
    assert "team.load has no effect" in refusal(f"{line} team.load=a")
    whole = run(line)
    play = MixedMatches._play_profiles

    def interrupted(self, profiles):
        if profiles == [(0, 1)]:
            signal.raise_signal(signal.SIGTERM)
        return play(self, profiles)

    with monkeypatch.context() as patch:
        patch.setattr(MixedMatches, "_play_profiles", interrupted)
        assert attempt(f"{line} hydra.run.dir=broken").status == 130
    shutil.rmtree("a")
    resumed = resume("broken").summary
    assert resumed["cross_play"] == whole.summary["cross_play"]
    assert resumed["steps"] == whole.summary["steps"]
