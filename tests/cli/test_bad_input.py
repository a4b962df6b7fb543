import subprocess
import sys
from pathlib import Path

import pytest

from tests.fakes.harness import COMMAND, attempt, custom, refusal, zoo


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("env=tga", ["env=tga", "Did you mean tag?"]),
        ("team@blue=dqm", ["team@blue=dqm", "Did you mean dqn?"]),
        ("team.gama=0.9", ["team.gama=0.9", "Did you mean team.gamma?"]),
        ("+team.gama=0.9", ["team.gama=0.9", "Did you mean gamma?"]),
        ("flow.step=9", ["Did you mean flow.steps?"]),
        ("sed=1", ["Did you mean seed?"]),
        ("+sed=1", ["Did you mean seed?"]),
        ("--multirn", ["Did you mean --multirun?"]),
        ("--seed=1", ["no dashes"]),
        ("tag", ["key=value"]),
        ("seed=0,1", ["Add -m"]),
        ("team.hidden=[64", ["Close all brackets"]),
        ("team.lr=fast", ["team.lr=fast", "number"]),
        ("team.lr=-1", ["team.lr=-1", "greater than or equal to 0"]),
        ("team.lr=nan", ["team.lr=NaN", "finite"]),
        ("team.gamma=1.5", ["team.gamma=1.5", "less than or equal to 1"]),
        ("+blue.gamma=2", ["blue.gamma=2"]),
        ("team.epochs=true", ["team.epochs=true", "number"]),
        ("team.hidden=[64,0]", ["team.hidden=[64,0]"]),
        ("team.activation=swish", ["team.activation=swish", "'relu'"]),
        ("flow.envs=0", ["flow.envs=0"]),
        ("flow.steps=1.5", ["flow.steps=1.5", "whole number"]),
        ("flow.steps=null", ["no budget"]),
        ("flow.objective=red/retrun", ["Did you mean red/return?"]),
        ("flow.require_target=true", ["Set flow.target"]),
        ("flow.callbacks=[tests.fakes.teams:Gambler]", ["on_test"]),
        ("seed=-1", ["seed=-1"]),
        ("device=tpu", ["device=tpu", "'cpu'"]),
        ("'seed=${nothing}'", ["nothing"]),
        ("+schedule@team.clip=linear", ["team.clip.start has no default"]),
        ("+schedule@team.epochs=linear", ["takes a number, not a schedule"]),
        ("team=dqn team.epsilon.start=2", ["team.epsilon=2"]),
        ("team=dqn team.epsilon.over=5000", ["team.epsilon.over=5000", "unit=steps"]),
        ("team=custom", ["team.algorithm has no default"]),
        ("team=custom team.algorithm=nowhere:Bot", ["there is no module nowhere"]),
        ("team=custom team.algorithm=nowhere.py:Bot", ["there is no file"]),
        ("team=custom team.algorithm=Bot", ["module:Name"]),
        (custom("Recordr"), ["Did you mean Recorder?"]),
        (custom("StopAt"), ["needs a method act"]),
        (custom("Fixed"), ["Add +team.actions=VALUE"]),
        ("env=spread team@blue=dqn", ["blue", "no team of that name", "Choose from: red."]),
        ("+bleu.lr=1", ["Did you mean blue?"]),
        ("blue.lr=1", ["write +blue.lr=1"]),
        ("red.lr=1", ["write +red.lr=1", "team@red=OPTION"]),  # though `red` is near to `seed`
        ("team@bleu=dqn", ["no team of that name", "Did you mean blue?"]),
        ("env=heist", ["--config-dir", "env=custom"]),
        ("env.continuous=true team@blue=dqn", ["discrete actions", "team@blue=sac"]),
        ("team=constant team.action=5", ["team.action=5", "Discrete(5)"]),
        ("blue=dqn", ["team@blue=dqn"]),
        ("steps=100", ["Did you mean flow.steps?"]),
        ("schedule=linear", ["+schedule@TEAM.KEY=linear"]),
        ("dynamics=linear", ["dynamics@TEAM.model=linear"]),
        ("+solver=nash", ["solver@flow.solver=OPTION"]),
        ("--resolve", ["Add --cfg job"]),
        ("-p team", ["Add --cfg job"]),
        ("-m seed=0,1 --cfg job", ["seed=0,1", "shows one run"]),
        ("env.id=CartPole-v1", ["Add env="]),
        ("env=pettingzoo env.id=mpe2.simple_tag_v3", ["Did you mean simple_tag_v4?"]),
        ("env=pettingzoo env.id=tictactoe_v3", ["Did you mean classic/tictactoe-v3?"]),
        ("flow.objective=operator:add", ["flow.objective=operator:add", "one argument"]),
        ("hydra.run.dir=/dev/null", ["Set hydra.run.dir"]),
        ("-m seed=0,1 hydra.run.dir=x", ["hydra.sweep.dir"]),
        ("resume=nowhere", ["resume=nowhere", "not the folder of a run"]),
        ("team=dqn team.replay=100000000000", ["team.replay=100000000000", "GB"]),
        ("team.rollout=1000000000", ["team.rollout=1000000000", "GB", "flow.envs"]),
        ("team.host=process team.lr=-1", ["team.lr=-1"]),
        ("team=scripted", ["brings no script"]),
        ("env=skirmish env.agents=51", ["env.agents=51", "50"]),
        ("env=courier env.size=3 env.robots=2", ["env.size=3", "no room"]),
        ("team=saved", ["team.load", "run folder"]),
        ("team=saved team.load=nowhere", ["team.load=nowhere", "no such folder"]),
        ("env.max_steps=null", ["never ends"]),
        ("env=matrix env.payoffs=[[1,2],[3]]", ["env.payoffs=[[1,2],[3]]", "equally long"]),
        ("env=gymnasium", ["env.id has no default"]),
        ("env=gymnasium env.id=CartPol-v1", ["Did you mean CartPole-v1?"]),
        ("env=gymnasium env.id=CartPole-v1 +env.args.pole=2", ["'pole'"]),
        ("env=pettingzoo env.id=classic/tictacto-v3", ["Did you mean classic/tictactoe-v3?"]),
        ("env=pettingzoo env.id=tests.fakes.games:Coin", ["use env=gymnasium"]),
        (zoo("Nameless"), ["possible_agents"]),
        ("--config-dir nowhere", ["no such folder"]),
        ("-m seed=range(5,0)", ["no jobs"]),
        ("-m team=random flow.envs=2,0", ["In the job", "flow.envs=0"]),
    ],
)
def test_one_message_names_the_cause_and_the_fix(line, words):
    error = refusal(line)
    assert [word for word in words if word not in error] == [], error
    assert not [path for path in Path().rglob("*") if path.is_file() and path.stem != "multirun"]


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("mpe2.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "mpe2", None)
    assert 'pip install ".[envs]"' in refusal("env=pettingzoo env.id=mpe2.simple_tag_v4")


def test_annotations_that_are_text_are_checked_though_one_cannot_be_resolved():
    Path("typed_bots.py").write_text(
        "from __future__ import annotations\n"
        "class Bot:\n"
        "    def __init__(self, context: Unknown, k: int = 1): ...\n"
        "    def act(self, view): ...\n"
    )
    assert "team.k=abc should be" in refusal(
        "team=custom team.algorithm=typed_bots:Bot +team.k=abc"
    )


def test_broken_yaml_names_its_file_and_line():
    Path("my/team").mkdir(parents=True)
    Path("my/team/mine.yaml").write_text("algorithm: a->B\n\tlr: 1\n")
    assert "mine.yaml, line 2" in refusal("--config-dir my team=mine")


def test_an_arrow_that_the_shell_ate_is_explained():
    line = f"{COMMAND} team=custom team.algorithm=bots->Coward"
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert done.returncode == 2
    assert "the shell has taken the >" in done.stderr
    assert "team.algorithm=bots:Class" in done.stderr


def test_an_error_in_a_users_own_code_shows_its_traceback():
    Path("broken_bots.py").write_text("import a_package_that_i_lack\n")
    for line, source in [
        ("team=custom team.algorithm=broken_bots:Bot", "import a_package_that_i_lack"),
        (custom("BadlyBuilt"), 'raise KeyError("my own mistake")'),
    ]:
        result = attempt(line)
        assert result.status == 1
        assert source in result.err


def test_a_config_folder_whose_name_is_an_interpolation_is_refused(tmp_path):
    (tmp_path / "${x}").mkdir()
    assert "Rename the folder" in refusal(f"--config-dir {tmp_path}/${{x}}")
