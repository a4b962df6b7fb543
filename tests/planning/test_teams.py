"""What holds for every team that has a model, and what is particular to each."""

import pytest

import runner
from tests.fakes.harness import (
    BRIEF,
    MODEL_BASED,
    compose,
    eager,
    gym,
    interrupted,
    refusal,
    resume,
    run,
    struck,
    train,
    zoo,
)
from tests.fakes.models import Watcher, known, true_model

SHORT = "flow.test_every=0 flow.checkpoint_every=0 flow.envs=8"
SAMPLING = [team for team in MODEL_BASED if "lqr" not in team]
REGULATORS = [team for team in MODEL_BASED if team not in SAMPLING]
LEARNING = "team.warmup=200 team.fit_every=200 team.model.updates=150"
QUICK = {
    "mpc": "team=mpc team.horizon=3 team.candidates=32",
    "dyna": "team=dyna team.learner.lr=3e-3 team.imagined_every=40 team.rollouts=64",
    "me_ppo": "team=me_ppo team.learner.lr=3e-3 team.max_updates=12 team.check_steps=5",
}


@pytest.mark.parametrize("team", MODEL_BASED)
@pytest.mark.more
def test_hosted_and_interrupted_it_ends_as_it_does_inline_and_can_be_played_again(team):
    line = f"env=linear env.max_steps=7 {eager(team)}"
    whole = run(struck(line, "SIGTERM"))
    resumed = resume(interrupted(f"{line} team.host=process"), "team.host=inline")
    assert (resumed.summary["teams"], resumed.err) == (whole.summary["teams"], "")
    for tag in ("return", "model_error", "model_error_ahead", "imagined_steps"):
        assert resumed.curve(f"train/red/{tag}") == whole.curve(f"train/red/{tag}") != {}
    again = run(f"flow=evaluate team=saved team.load={whole.folder} flow.test_episodes=2")
    assert again.test() == whole.test()


@pytest.mark.parametrize("team", SAMPLING)
def test_it_learns_the_best_legal_action_while_agents_die(team):
    """No `make_test` here or on the next: by them, `make test` trains all of MODEL_BASED."""
    choice = QUICK.get(team, f"team={team}")
    line = f"{zoo('Mortals', lives=[2, 4, 5])} {choice} {LEARNING} {SHORT} flow.steps=400"
    assert run(line).test()["return_sum"] == 22


@pytest.mark.parametrize("team", REGULATORS)
def test_with_a_fitted_model_it_plays_a_linear_game_as_with_the_true_one(team):
    tested = f"env.max_steps=8 team.horizon=25 flow.test_episodes=3 {SHORT}"
    optimum = run(f"{true_model()} team=lqr flow.steps=8 {tested}").test()["return"]
    learning = "dynamics@team.model=linear team.warmup=200 flow.steps=208"
    result = run(f"env=linear team={team} {learning} {tested}")
    assert result.last("train/red/updates") > 0
    assert result.test()["return"] == pytest.approx(optimum, rel=1e-3)


@pytest.mark.parametrize("team", SAMPLING)
@pytest.mark.more
def test_it_learns_to_win_a_masked_turn_based_game(team):
    line = f"{zoo('Nim')} {QUICK[team]} team@blue=random {LEARNING} {SHORT} team.warmup=800"
    assert run(f"{line} flow.steps=1200 flow.test_episodes=50").test()["win_rate"] == 1


@pytest.mark.parametrize("learner", ["dqn", "qmix", "nfsp", "td3", "masac"])
@pytest.mark.make_test("dqn")
def test_dyna_learns_from_imagined_decisions_alone_with_any_off_policy_learner(learner):
    line = f"{gym('Shifted')} {QUICK['dyna']} team@team.learner={learner} team.real_every=0"
    if learner == "nfsp":
        line += " team.learner.anticipation=0.9 team.learner.average_lr=0.01"
    assert run(f"{line} {LEARNING} {SHORT} flow.steps=400").test()["return"] == 1


@pytest.mark.parametrize("envs", [1, 20])
@pytest.mark.make_test("20")
def test_each_cadence_of_dyna_counts_real_steps(envs):
    cadences = "team.warmup=40 team.fit_every=60 team.real_every=5 team.real_updates=2 "
    cadences += "team.imagined_every=20 team.imagined_updates=3 team.rollouts=7 team.horizon=2"
    line = f"env=linear {eager('dyna')} {cadences} flow.envs={envs} flow.steps=100"
    team = train(f"{line} flow.test_episodes=0")["red"]
    assert (team.model.parts.fits, team.inner.updates) == (2, 13 * 2 + 4 * 3)
    assert team.counts["imagined_steps"] == len(team.replays[0]) == 4 * 7 * 2
    assert len(team.inner.replays[0]) == 100


@pytest.mark.parametrize(
    ("settings", "updates"),
    [
        pytest.param("team.patience=0", 2, id="no_patience"),
        pytest.param("team.patience=2", 6, id="patience"),
        pytest.param("team.gain_share=0", 9, id="any_gain"),
    ],
)
@pytest.mark.make_test("patience")
def test_me_ppo_stops_when_its_members_see_no_gain(settings, updates):
    line = f"env=linear {eager('me_ppo')} team.learner.lr=0 team.learner.normalize=none"
    line += f" team.check_every=2 team.max_updates=9 {settings} flow.steps=16 flow.test_episodes=0"
    assert run(line).last("train/red/updates") == updates


@pytest.mark.parametrize(
    ("method", "gap"),
    [
        pytest.param("cem", 1.1, id="cem"),
        pytest.param("shooting team.candidates=300", 1.2, id="shooting"),
    ],
)
@pytest.mark.make_test("cem")
def test_mpc_comes_near_the_optimum(method, gap):
    line = f"{true_model()} env.limit=3 flow=evaluate flow.test_episodes=8 env.max_steps=25"
    best = run(f"{line} team=lqr").test()["return"]
    planned = run(f"{line} team=mpc team.horizon=12 team.method={method}").test()["return"]
    assert planned > gap * best


def test_all_candidates_of_all_copies_start_from_their_own_state_in_one_batch():
    line = f"env=linear team=mpc {known('Watcher')} team.candidates=9 team.horizon=2"
    Watcher.calls.clear()
    train(f"{line} flow.envs=2 flow.steps=2 flow.test_episodes=0")
    firsts = Watcher.calls[2::2]  # after the trial calls
    assert [len(x) for x in Watcher.calls[2:]] == [18] * 6
    assert all((x.view(2, 9, 2) == firsts[0][[0, 9], None]).all() for x in firsts)
    assert (firsts[0][0] != firsts[0][9]).all()


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(
            f"env=tag {eager('mpc', 'red')} {eager('dyna', 'blue')} team@blue.learner=dqn", id="tag"
        ),
        pytest.param(
            f"env=skirmish env.agents=2 env.ticks=20 {eager('me_ppo', 'red')} "
            f"{eager('mpc', 'blue')}",
            id="skirmish",
        ),
        pytest.param(
            f"env=courier env.robots=2 {eager('dyna', 'red')} {eager('me_ppo', 'blue')}",
            id="courier",
        ),
        pytest.param(
            f"env=tag env.continuous=true {eager('ilqr', 'red')} {eager('mappo', 'blue')}",
            id="continuous",
        ),
        pytest.param(
            f"env=tictactoe {eager('mpc')} flow=self_play flow.snapshot_every=99 "
            "flow.match_episodes=2",
            id="self_play",
        ),
        pytest.param(
            f"env=speaker_listener {eager('dyna')} team@team.learner=maddpg", id="mixed_spaces"
        ),
        pytest.param(f"{gym('Lock')} {eager('mpc')}", id="nested_actions"),
    ],
)
@pytest.mark.make_test("courier")
def test_they_train_in_other_games_and_against_other_teams(line):
    result = run(f"{line} {BRIEF} env.max_steps=20")
    assert all(result.last(f"train/{team}/updates") > 1 for team in list(result.hashes)[:1])
    assert result.last("train/red/imagined_steps") > result.summary["steps"] == 200


@pytest.mark.more
def test_a_loaded_model_needs_no_warm_up_and_must_fit():
    folder = run(f"env=linear {eager('lqr')} {BRIEF}").folder
    line = f"env=linear {eager('lqr')} team.load={folder} {BRIEF}"
    waiting = f"{line} team.warmup=999 team.noise=0 team.horizon=30"
    assert run(waiting).last("train/red/return") > -10
    assert run(f"{waiting} team.load=null").last("train/red/return") < -10
    assert "Set team.model.hidden=[8]" in refusal(f"{line} team.model.hidden=[9]")


@pytest.mark.more
def test_a_policy_moves_between_a_learner_and_dyna_only_with_its_structure():
    plain = run(f"env=linear team=sac team.activation=tanh {BRIEF}").folder
    line = f"env=linear {eager('dyna')} team.load={plain} {BRIEF}"
    assert "Set team.learner.activation=tanh" in refusal(line)
    wrapped = run(f"{line} team.learner.activation=tanh").folder
    assert "Set team.activation=tanh" in refusal(f"env=linear team=sac team.load={wrapped}")


def test_a_planner_of_a_game_without_masks_plays_in_a_script():
    policy = runner.load_policy(run(f"{gym('Shifted')} {QUICK['mpc']} {LEARNING} {BRIEF}").folder)
    assert [policy.act(20), policy.act(2)] == [-1, 1]


def test_a_wrapper_is_tested_as_its_learner_is():
    assert compose("team=dyna team@team.learner=nfsp")["team"]["test_mode"] == "sample"


def test_the_command_line_picks_the_inner_learner_and_the_model_over_a_tuned_file():
    line = "env=pendulum flow.steps=1 flow.test_episodes=0"
    assert train(f"{line} team=dyna team@team.learner=td3")["red"].label.startswith("Dyna, TD3")
    assert train(f"{line} team=ilqr dynamics@team.model=linear")["red"].model.dynamics.learned


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{gym('Spot')} team=mpc", "cannot predict images"),
        ("env=spread env.agents=30 team=dyna", "up to 4,096 numbers"),
        ("env=spread team=lqr", "need Box actions, but team red has Discrete(5)"),
        ("env=spread team=mpc dynamics@team.model=linear", "team.model.reward=auto is a quadratic"),
        ("env=linear team=dyna team@team.learner=ippo", "should be a learner from replay"),
        ("env=linear team=me_ppo team@team.learner=sac", "should be PPO"),
        ("env=linear team=dyna team.learner.recurrent=true", "team.learner.recurrent cannot"),
        ("env=linear team=dyna team.learner.lr=-1", "team.learner.lr=-1 should be"),
        ("env=linear team=mpc team.model.reward=netwrok", "team.model.reward=netwrok should"),
        ("env=linear team=mpc dynamics@team.model=known", "team.model.algorithm has no default"),
        ("env=linear team=lqr team.model.A=[[1]] team.model.B=[[1]]", "2 rows of 2 numbers"),
        ("env=linear team=lqr team.model.Q=[[1]]", "team.model.R=null should be given too"),
        ("env=linear team=dyna team.learner=td3", "Write team@team.learner=td3"),
        ("env=linear team=dyna +team.learner.load=x", "team.learner.load=x: there is no such"),
        (f"env=linear team=mpc {known('Terse')}", "reward that should take (x, u, next_x)"),
        (f"env=linear team=mpc {known('Flat')}", "gave the shape (7,)"),
        (f"env=linear team=ilqr {known('Scribbler')} team.derivatives=autograd", "in torch"),
        ("env=linear team=mpc team.candidates=1e10", "team.candidates"),
        ("env=linear env.B=[[1]]", "env.B=[[1]] should list 2 rows of 1"),
    ],
)
def test_what_a_model_cannot_take_is_refused(line, words):
    assert words in refusal(line)
