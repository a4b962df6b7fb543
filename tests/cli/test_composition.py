from pathlib import Path

import pytest
import yaml

from runner.cli.name_clashes import LATER_OPTIONS
from runner.engine.experiment import Experiment
from tests.fakes.harness import BRIEF, ROOT, attempt, compose, options, run, train, zoo
from tests.fixtures.opening import released_options

NEEDS = {
    "env=gymnasium": "env.id=CartPole-v1",
    "env=pettingzoo": "env.id=mpe2.simple_tag_v4",
    "env=rllib": "env.id=tests.fakes.rllib_games:Shift",
    "env=custom": "env.game=runner.games.builtin.two_step:TwoStep",
    "env=openspiel": "env.id=pig",
    "env=jaxmarl": "env.id=switch_riddle",
    "env=vmas": "env.id=balance",
    "team=lqr": "env=linear",
    "team=ilqr": "env=linear",
    "flow=distributed": "flow.actors=0",
    "team=bc": "team.learn=false",
    "env=external": "env.observation_space={type:Box,shape:[1]} "
    "env.action_space={type:Discrete,n:2} env.port=0",
    "team=scripted": "env=courier",
    "team=custom": "team.algorithm=runner.algorithms.scripted:Random",
    "team=on_policy": "team.algorithm=tests.fakes.learners:TeamReinforce",
    "team=off_policy": "team.algorithm=tests.fakes.learners:PlainDQN",
}
STORED = "team=saved", "flow=tournament", "flow=cross_play"  # they need something to play
CHOICES = [f"{group}={option}" for group in ("env", "team", "flow") for option in options(group)]
TUNED = sorted(
    path.relative_to(ROOT / "conf").with_suffix("") for path in ROOT.glob("conf/tuned*/**/*.yaml")
)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.mark.parametrize("choice", [choice for choice in CHOICES if choice not in STORED])
@pytest.mark.make_test(
    "env=custom", "env=gymnasium", "env=pettingzoo", "team=custom", "team=scripted"
)
def test_every_option_builds(choice):
    experiment = Experiment(compose(f"{choice} {NEEDS.get(choice, '')}"))
    assert "red" in experiment.flow.hosts


@pytest.mark.parametrize(
    ("game", "team", "flow"), sorted({(*p.parts, "train_test")[1:4] for p in TUNED})
)
@pytest.mark.make_test(
    "any-mpc-train_test", "kuhn-dqn-psro", "spread-mappo-train_test", "tictactoe-ippo-self_play"
)
def test_every_tuned_file_is_taken_and_named(game, team, flow):
    files = [str(path) for path in TUNED if path.parts[1:] in ((game, team), (game, team, flow))]
    line = f"env={game.replace('any', 'linear')} team={team} flow={flow} flow.test_episodes=0"
    if team == "bc":
        line += " team.learn=false"
    assert set(files) <= set(run(f"{line} flow.envs=2 flow.steps=2").summary["tuned"])


def test_a_team_of_its_own_takes_nothing_from_the_common_one():
    teams = train(f"env=tag team=mappo team@blue=dqn team.hidden=[5] blue.gamma=0.5 {BRIEF}")
    assert (teams["red"].params.hidden, teams["blue"].params.hidden) == ((5,), (64, 64))
    assert teams["blue"].params.gamma.value == 0.5


def test_a_team_without_an_algorithm_lies_over_the_common_one():
    teams = train(f"env=tag team=mappo team.hidden=[5] team.lr=0.25 +blue.lr=1e-4 {BRIEF}")
    assert [team.params.hidden for team in teams.values()] == [(5,), (5,)]
    assert [team.params.lr.value for team in teams.values()] == [0.25, 1e-4]


def test_teams_can_have_any_name():
    game = zoo("Mortals", lives=[2, 2], names=["wolf_0", "sheep_0"])
    names = "'env.teams={wolves:[wolf_*],sheep:[sheep_*]}'"
    teams = run(f"{game} {names} team=random +team@wolves=dqn {BRIEF}").summary["teams"]
    kinds = {name: team["algorithm"].split("->")[1] for name, team in teams.items()}
    assert kinds == {"wolves": "QLearning", "sheep": "Random"}


def test_a_plus_may_be_missing_before_a_team_or_needless_before_a_key():
    config = compose("team@wolves=dqn +wolves.gamma=0.5 +team.gamma=0.25")
    assert (config["wolves"]["gamma"], config["team"]["gamma"]) == (0.5, 0.25)


def test_the_command_line_beats_tuned_files():
    write("my/env/mine.yaml", "defaults: [tag]")
    epsilon = "{schedule: piecewise, points: [[0, 1], [1, 0]]}"
    write("my/tuned/mine/dqn.yaml", f"gamma: 0.3\nlr: 0.5\nepsilon: {epsilon}")
    write("my/tuned_flow/mine/mappo/train_test.yaml", "steps: 77\nenvs: 3")
    line = "--config-dir my env=mine team@blue=dqn"
    config = compose(f"{line} blue.lr=0.1 flow.envs=5 schedule@blue.epsilon=cosine")
    assert (config["blue"]["gamma"], config["flow"]["steps"]) == (0.3, 77)
    assert (config["blue"]["lr"], config["flow"]["envs"]) == (0.1, 5)
    expected = {"schedule": "cosine", "start": 1.0, "end": 0.05, "over": 0.2, "unit": "budget"}
    assert config["blue"]["epsilon"] == expected


@pytest.mark.parametrize(
    ("line", "tag", "halfway"),
    [
        pytest.param("+schedule@team.lr=linear team.lr.start=1e-3", "red/lr", 5e-4, id="linear"),
        pytest.param(
            "+schedule@team.clip=cosine team.clip.start=0.4", "blue/clip", 0.2, id="cosine"
        ),
        pytest.param(
            "+schedule@blue.entropy=constant blue.entropy.value=0.5",
            "blue/entropy",
            0.5,
            id="constant",
        ),
        pytest.param(
            "team=dqn schedule@team.epsilon=exponential team.epsilon.over=1",
            "red/epsilon",
            0.05**0.5,
            id="exponential",
        ),
        pytest.param(
            "team@blue=dqn schedule@blue.epsilon=piecewise blue.epsilon.points=[[0,1],[1,0.5]]",
            "blue/epsilon",
            0.75,
            id="piecewise",
        ),
    ],
)
@pytest.mark.make_test("linear", "piecewise")
def test_any_rate_can_follow_any_schedule(line, tag, halfway):
    assert run(f"env=tag {line} {BRIEF}").curve(f"train/{tag}")[100] == pytest.approx(halfway)


@pytest.mark.parametrize(
    "reference", ["'bots_here->Second'", "bots_here:Second", "./bots_here.py:Second"]
)
def test_a_class_in_the_working_folder_is_found(reference):
    write(
        "bots_here.py",
        "class Second:\n"
        "    def __init__(self, shift): self.shift = shift\n"
        "    def act(self, view): return view.acts * self.shift\n",
    )
    line = f"env=rock_paper_scissors team=constant team@blue=custom blue.algorithm={reference}"
    assert run(f"{line} +blue.shift=1 {BRIEF}").test("blue")["return"] == 1


def test_a_users_options_are_found_and_one_that_is_shadowed_is_warned_of():
    write("my/env/mine.yaml", "defaults: [climbing, _self_]\nrounds: 2")
    write("my/team/mine.yaml", "algorithm: runner.algorithms.scripted->Constant\naction: 0")
    write("my/team/dqn.yaml", "lr: 1")
    result = run(f"--config-dir my env=mine team=mine {BRIEF}")
    assert result.test()["return"] == 22
    assert "dqn.yaml is ignored" in result.err


def test_a_users_option_replaces_a_later_built_in_one_and_its_tuned_files():
    write("my/env/lbf.yaml", "defaults: [climbing, _self_]\nrounds: 2")
    write("my/team/happo.yml", "algorithm: runner.algorithms.scripted->Constant\naction: 0")
    write("my/tuned/lbf/ippo.yaml", "epochs: 7")
    result = run(f"--config-dir my env=lbf team=happo {BRIEF}")
    assert result.test()["return"] == 22
    assert (result.err.count("replaces the built-in option"), "ignored" in result.err) == (2, False)
    config = yaml.safe_load(attempt("--config-dir my env=lbf team=ippo --cfg job").out)
    assert (config["team"]["epochs"], config["flow"]["envs"]) == (7, 16)


def test_every_option_that_the_first_release_lacked_gives_way_to_a_users():
    released = released_options(1)
    for group in ("env", "team", "flow", "dynamics", "solver", "schedule"):
        later = [name for name in options(group) if f"{group}={name}" not in released]
        assert sorted(later) == LATER_OPTIONS.get(group, [])


def test_a_file_can_change_the_kind_of_a_schedule():
    write("my/team/mine.yaml", "defaults: [dqn, _self_]\nepsilon: {schedule: constant, value: 0.3}")
    assert run(f"--config-dir my team=mine {BRIEF}").last("train/red/epsilon") == 0.3


def test_settings_that_no_team_reads_are_warned_of():
    result = run(f"env=spread team@red=random team.lr=0.1 env.verdict=winner {BRIEF}")
    assert "team.lr=0.1 has no effect" in result.err
    assert "env.verdict: the game gave no number winner" in result.err
    assert result.summary["tuned"] == ["tuned_flow/spread/mappo/train_test"]


def test_the_tests_shortcuts_in_hydra_change_no_config(monkeypatch):
    line = "env=tag team=mappo team@blue=dqn schedule@blue.epsilon=cosine blue.gamma=0.9"
    first, second = compose(line), compose(line)
    monkeypatch.undo()
    assert first == second == compose(line)
