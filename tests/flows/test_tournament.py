import shutil
import signal
from pathlib import Path

import pytest

from runner.engine.pools.matches import Matches
from tests.fakes.harness import BRIEF, attempt, eager, refusal, resume, run

CONSTANTS = [
    f"{{name:{name},algorithm:constant,action:{n}}}" for n, name in enumerate(["r", "p", "s"])
]


def test_a_table_with_intervals_and_ratings():
    players = ",".join([*CONSTANTS[:2], "random"])
    line = f"flow=tournament env=rock_paper_scissors flow.players=[{players}]"
    result = run(f"{line} flow.test_episodes=2400 flow.envs=2400")
    cells = {(row["player"], row["opponent"]): row for row in result.table("payoffs")}
    paper = cells["p", "r"]
    assert (paper["return"], paper["margin"], paper["win_rate"]) == ("1.0", "0.0", "1.0")
    margin = float(cells["r", "random"]["margin"])  # 1.96 * sqrt(2 / 3 / 2400)
    assert margin == pytest.approx(0.03267, rel=0.03)
    assert abs(float(cells["r", "random"]["return"])) < margin
    assert list(result.summary["players"]) == ["p", "random", "r"]
    assert [row["nash_conv"] for row in result.table("ratings")] == ["2.0", "0.0", "2.0"]
    assert "1.00 ± 0.00" in result.out
    assert (result.folder / "payoffs.png").read_bytes().startswith(b"\x89PNG")


def test_both_seats_count():
    """Whoever has the first seat gets 1 more."""
    game = "env=matrix env.cooperative=false env.payoffs=[[[1,-1],[4,-4]],[[-2,2],[1,-1]]]"
    result = run(f"flow=tournament {game} flow.players=[{CONSTANTS[0]},{CONSTANTS[1]}]")
    assert [float(row["return"]) for row in result.table("payoffs")] == [3, -3, 0, 0]


def test_the_diagonal_is_filled_and_counts_for_no_rating():
    game = "env=matrix env.cooperative=false env.payoffs=[[[3,5],[0,6]],[[6,0],[1,1]]]"
    result = run(f"flow=tournament {game} flow.players=[{CONSTANTS[0]},{CONSTANTS[1]}]")
    cells = {row["player"] + row["opponent"]: row["return"] for row in result.table("payoffs")}
    assert cells == {"rr": "4.0", "rp": "0.0", "pr": "6.0", "pp": "1.0"}
    players = result.summary["players"]
    assert [(each["return"], each["worst"]) for each in players.values()] == [(6, 6), (0, 0)]


@pytest.mark.more
def test_runs_pools_and_files_bring_their_game_and_take_the_seats_that_they_fit():
    line = f"env=tag {eager('ippo')} flow=self_play flow.match_episodes=1 {BRIEF}"
    run(f"{line} flow.snapshot_every=200 hydra.run.dir=outputs/a")
    players = "outputs/*,outputs/a/pool/blue,outputs/a/policies/red/last,random,random"
    result = run(f"flow=tournament flow.players=[{players}] flow.test_episodes=1")
    assert len(result.summary["players"]) == 6 and "random (2)" in result.summary["players"]
    met = {
        row["opponent"] for row in result.table("payoffs") if row["player"] == "a/pool/blue/0001"
    }
    assert met == {"a", "a/policies/red/last", "random", "random (2)"}


def test_names_stay_text():
    names = ["=1+1", "[red]x[/red]", "$a^$"]
    players = ",".join(f"{{name:'{name}',algorithm:random}}" for name in names)
    result = run(f'flow=tournament env=kuhn flow.test_episodes=2 "flow.players=[{players}]"')
    assert all(name in result.out for name in names)
    assert "'=1+1" in [row["player"] for row in result.table("ratings")]


@pytest.mark.more
def test_an_interrupted_tournament_resumes_without_its_players_files(monkeypatch):
    stored = run(f"env=kuhn {eager('ippo')} {BRIEF} hydra.run.dir=a").folder
    line = "flow=tournament flow.players=[a,random,random]"
    whole = run(line)
    played = []
    play = Matches._play_profiles

    def counted(matches, profiles):
        played.extend(profiles)
        if profiles and len(played) == 2:
            signal.raise_signal(signal.SIGTERM)
        return play(matches, profiles)

    monkeypatch.setattr(Matches, "_play_profiles", counted)
    assert attempt(f"{line} hydra.run.dir=broken").status == 130
    shutil.rmtree(stored)
    assert "cannot be changed" in attempt("resume=broken flow.test_episodes=5").err
    assert resume(Path("broken")).table("payoffs") == whole.table("payoffs")
    assert len(played) == 9


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("env=kuhn flow.players=[random]", "should list two or more"),
        ("env=kuhn flow.players=[random,tests.fakes.teams:Dice]", "needs a method act"),
        ("env=spread flow.players=[random,random]", "needs several teams"),
        ("env=kuhn flow.players=[random,nowhere]", "flow.players.1=nowhere: there is no such"),
        ("env=kuhn flow.players=[random,{name:x}]", "should have `load`"),
        ("env=kuhn flow.players=[random,{algorithm:random,team:bleu}]", "Did you mean blue?"),
        ("env=kuhn flow.players=[random,{algorithm:constant,action:9}]", "action=9 should be"),
    ],
)
def test_wrong_input(line, words):
    assert words in refusal(f"flow=tournament {line}")
