import pytest

from runner.engine.pools.matches import Matches
from tests.fakes.harness import custom, eager, killed, options, refusal, resume, run, struck

SMALL = "flow=psro flow.envs=8 flow.oracle_steps=40 flow.match_episodes=8 flow.match_envs=8"
RPS = f"env=rock_paper_scissors {SMALL} flow.members=[{{algorithm:constant,action:0}}]"


def test_learned_responses_lead_to_the_equilibrium_and_the_mixture_can_be_played():
    """Red wins 3 if both pick the first, and 1 if both pick the second."""
    game = "env=matrix env.cooperative=false env.payoffs=[[[3,-3],[0,0]],[[0,0],[1,-1]]]"
    line = f"{game} {eager('dqn')} team.lr=0.01 flow=psro flow.envs=16 flow.oracle_steps=480"
    result = run(f"{line} flow.match_episodes=9000 flow.match_envs=9000 flow.min_gain=0.05")
    assert result.curve("test/nash_conv")[0] == 1
    assert result.summary["nash_conv"] < 0.06
    assert result.summary["rounds"] < 10 and "No response has gained in 3 rounds" in result.out
    played = run(f"flow=evaluate team=saved team.load={result.folder} flow.test_episodes=2000")
    assert played.summary["nash_conv"] == result.summary["nash_conv"]
    assert played.test()["return"] == pytest.approx(0.75, abs=0.1)


def test_each_round_plays_only_the_new_entries(monkeypatch):
    played = []
    play = Matches._play_profiles

    def counted(matches, profiles):
        played.extend(profiles)
        return play(matches, profiles)

    monkeypatch.setattr(Matches, "_play_profiles", counted)
    line = f"env=openspiel env.id=kuhn_poker +env.args.players=3 {eager('ippo')} team@green=random"
    result = run(f"{line} {SMALL} flow.rounds=2 solver@flow.solver=uniform")
    assert len(played) == len(set(played)) == len(result.table("matches")) == 3 * 3 * 1
    assert result.summary["steps"] == 2 * 2 * 40
    assert "nash_conv" in result.summary


@pytest.mark.parametrize("solver", options("solver"))
@pytest.mark.make_test("nash", "uniform")
def test_every_solver_gives_the_mixtures(solver):
    line = f"{RPS} {custom('Playlist')} +team.actions=[1] flow.rounds=1 solver@flow.solver={solver}"
    if solver in ("fictitious_play", "replicator"):
        line += " flow.solver.iterations=500"
    probabilities = [float(row["chance"]) for row in run(line).table("mixtures")[:3]]
    assert sum(probabilities) == pytest.approx(1)
    if solver == "uniform":
        assert probabilities[0] == pytest.approx(1 / 3)
    else:
        assert probabilities[0] < 0.3


@pytest.mark.parametrize(
    ("stopper", "steps"), [("", 80), ("flow.oracle_target=1", 24), ("flow.oracle_patience=2", 40)]
)
def test_an_oracle_trains_until_its_stopper_fires(stopper, steps):
    """After one, two and three ticks it loses, draws and wins."""
    line = f"env=rock_paper_scissors {SMALL} {custom('Playlist')} +team.actions=[0,2,0,1]"
    result = run(f"{line} team@blue=constant flow.rounds=1 flow.oracle_steps=80 {stopper}")
    assert result.summary["steps"] == steps


@pytest.mark.parametrize(("warm", "place"), [(False, 5), (True, 10)])
def test_an_oracle_starts_afresh_unless_told(warm, place):
    line = f"{RPS} {custom('Playlist')} +team.actions=[0] flow.rounds=2 flow.warm_start={warm}"
    result = run(f"{line} flow.log_every=8")
    assert (result.last("train/red/place"), result.last("train/red/updates")) == (place, 10)


@pytest.mark.parametrize("learner", ["dqn", "sac"])
@pytest.mark.more
def test_a_killed_run_ends_as_an_unbroken_one(learner):
    line = f"env=leduc {eager(learner)} team.hidden=[8] {SMALL} flow.patience=null flow.rounds=4"
    line += " flow.warm_start=true flow.oracle_patience=9 flow.oracle_check_every=20"
    whole, resumed = run(struck(line, "SIGKILL")), resume(killed(line))
    assert resumed.err == whole.err
    assert resumed.summary["teams"] == whole.summary["teams"]
    assert resumed.curve("test/nash_conv") == whole.curve("test/nash_conv")
    assert all(resumed.table(name) == whole.table(name) for name in ("matches", "mixtures"))


@pytest.mark.more
def test_a_run_that_ended_within_a_round_says_so_and_can_be_given_more():
    line = f"env=kuhn {eager('ippo')} {SMALL} flow.patience=null flow.warm_start=true"
    line += " flow.solver=tests.fakes.teams:Dice flow.members=[tests.fakes.teams:Recorder]"
    line += " team.explore=false"
    short, whole = run(f"{line} flow.rounds=2 flow.steps=96"), run(f"{line} flow.rounds=3")
    assert "ended within round 2" in short.err and short.summary["rounds"] == 1
    longer = resume(short.folder, "flow.steps=null flow.rounds=3")
    assert (longer.hashes, longer.table("mixtures")) == (whole.hashes, whole.table("mixtures"))
    assert longer.summary["objective"] == whole.summary["objective"]


def test_there_is_no_nash_conv_if_the_oracles_give_no_probabilities():
    line = f"env=rock_paper_scissors {SMALL} {custom('Playlist')} +team.actions=[0] flow.rounds=1"
    summary = run(line).summary
    assert "nash_conv" not in summary and summary["objective"]["name"] == "red/return"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("env=courier env.colours=3 solver@flow.solver=nash", "needs two teams"),
        ("env=kuhn flow.solver=collections:Counter", "needs a method solve"),
        ("env=kuhn flow.solver=tests.fakes.teams:Unsolving", "It should give a list"),
        ("env=kuhn solver@flow.solver=alpha_rank flow.solver.alpha=0", "flow.solver.alpha=0"),
    ],
)
def test_wrong_input(line, words):
    assert words in refusal(f"flow=psro {line}")


@pytest.mark.more
def test_an_ended_run_names_the_keys_that_let_it_continue():
    line = f"{RPS} {custom('Playlist')} +team.actions=[0] flow.min_gain=9"
    folder = run(f"{line} flow.rounds=2 flow.patience=1").folder
    out = resume(folder).out
    assert "add flow.patience=null" in out and "budget" not in out
    assert resume(folder, "flow.patience=null").summary["rounds"] == 2
    assert "raise flow.rounds" in resume(folder).out
    assert resume(folder, "flow.rounds=3").summary["rounds"] == 3
