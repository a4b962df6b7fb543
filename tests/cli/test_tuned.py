import json
from pathlib import Path

import pytest

from tests.cli.test_composition import write
from tests.fakes.harness import compose, refusal, resume, run

SPREAD = "--config-dir my env=spread"
TINY = "flow.envs=2 flow.steps=2 flow.test_episodes=0"
MAPPO_FILES = ["tuned/spread/mappo", "tuned_flow/spread/mappo/train_test"]


@pytest.fixture(autouse=True)
def own_options():
    write("my/team/mine.yaml", "defaults: [mappo, _self_]")
    write("my/env/my_spread.yaml", "defaults: [spread]")
    write("my/flow/my_flow.yaml", "defaults: [train_test]")


COPIES = {
    "team": ("env=spread team=mine", "env=spread team=mappo"),
    "literal": ("env=spread team=literal", "env=spread team=mappo"),
    "all": ("env=my_spread team=mine flow=my_flow", "env=spread team=mappo"),
    "blue": ("team=dqn team@blue=mine", "team=dqn team@blue=mappo"),
    "wolves": ("team@wolves=mine", "team@wolves=mappo"),
    "mixin": ("env=spread team=mixed", "env=spread team=mappo team.gamma=0.5"),
    "any": ("env=linear team=my_mpc", "env=linear team=mpc"),
    "game-over-any": ("env=my_spread team=mpc", "env=spread team=mpc"),
    "distributed": ("env=spread team=mine flow=my_ray", "env=spread flow=distributed"),
    "part": ("env=spread team=linear_mpc", "env=spread team=mpc dynamics@team.model=linear"),
}


@pytest.mark.parametrize("case", COPIES)
@pytest.mark.make_test("literal", "all", "blue", "game-over-any", "part")
def test_a_users_option_composes_like_the_built_in_one_that_it_builds_on(case):
    write("my/team/literal.yaml", "defaults: [ippo, _self_]\ncritic: central")
    write("my/team/mixin.yaml", "gamma: 0.5")
    write("my/team/mixed.yaml", "defaults: [mappo, mixin]")
    write("my/team/my_mpc.yaml", "defaults: [mpc]")
    write("my/team/linear_mpc.yaml", "defaults:\n- mpc\n- override /dynamics@model: linear")
    write("my/flow/my_ray.yaml", "defaults: [distributed]")
    users, built_in = COPIES[case]
    assert compose(f"--config-dir my {users}") == compose(built_in)


def test_each_option_of_a_chain_beats_the_tuned_files_of_those_before_it():
    write("my/team/mine.yaml", "defaults: [mappo, _self_]\nlr: 0.5\nclip: 0.1\nepochs: 1")
    write("my/tuned/spread/mine.yaml", "clip: 0.3\nepochs: 2\nminibatches: 2")
    write("my/team/mine2.yaml", "defaults: [mine, _self_]\nepochs: 3\ngamma: 0.6")
    write("my/flow/my_flow.yaml", "defaults: [train_test, _self_]\nsteps: 77")
    config = compose(f"{SPREAD} team=mine2 flow=my_flow team.gamma=0.7")
    expected = {"rollout": 25, "lr": 0.5, "clip": 0.3, "epochs": 3, "gamma": 0.7}
    assert {key: config["team"][key] for key in expected} == expected
    assert (config["flow"]["envs"], config["flow"]["steps"]) == (256, 77)


@pytest.mark.parametrize(
    ("tuned", "own", "expected"),
    [
        pytest.param("0.3", "{end: 0.2}", ("linear", 1.0, 0.2), id="key-over-number"),
        pytest.param("0.3", "{schedule: cosine}", ("cosine", 1.0, 0.05), id="kind-over-number"),
        pytest.param("{start: 0.5}", "{end: 0.2}", ("linear", 0.5, 0.2), id="key-over-schedule"),
        pytest.param("{end: 0.3}", "{schedule: cosine}", ("cosine", 1.0, 0.05), id="whole"),
    ],
)
@pytest.mark.make_test("key-over-number", "whole")
def test_a_users_schedule_beats_a_tuned_value(tuned, own, expected):
    write("my/tuned/climbing/dqn.yaml", f"epsilon: {tuned}")
    write("my/team/mine.yaml", f"defaults: [dqn, _self_]\nepsilon: {own}")
    epsilon = compose("--config-dir my env=climbing team=mine")["team"]["epsilon"]
    assert (epsilon["schedule"], epsilon["start"], epsilon["end"]) == expected


def test_a_run_lists_the_files_that_it_took_also_after_a_resume():
    write("my/tuned/spread/mine.yaml", "clip: 0.3")
    files = sorted([*MAPPO_FILES, "tuned/spread/mine"])
    result = run(f"{SPREAD} team=mine {TINY}")
    assert f"Tuned settings: {', '.join(files)}" in " ".join(result.out.split())
    assert resume(result.folder, "flow.steps=4").summary["tuned"] == files


def test_an_option_with_no_built_in_ancestor_takes_no_tuned_file():
    write("my/team/mine.yaml", "algorithm: runner.algorithms.scripted->Random")
    assert run(f"{SPREAD} team=mine {TINY}").summary["tuned"] == []


@pytest.mark.more
def test_a_tuned_file_that_is_named_or_removed_stays_so():
    config = compose(f"{SPREAD} team=mine tuned@team=tag/mappo ~tuned_flow@flow")
    assert config["team"] == compose("env=tag")["team"]
    assert config["flow"]["envs"] == 16


@pytest.mark.parametrize(
    "way",
    ["use_tuned=false", "use_tuned=off team=mine", "+experiment=plain", "-cn root use_tuned=no"],
)
@pytest.mark.make_test("use_tuned=off team=mine", "+experiment=plain")
def test_tuned_files_can_be_turned_off(way):
    write("my/experiment/plain.yaml", "# @package _global_\nuse_tuned: false")
    groups = "{env: tag}, {flow: train_test}, {team: mappo}, {tuned@team: spread/ippo}"
    write("my/root.yaml", f"defaults: [_self_, {groups}]")
    config = compose(f"{SPREAD} {way}")
    assert (config["team"]["gamma"], config["flow"]["envs"]) == (0.99, 16)


def test_use_tuned_is_true_or_false():
    assert "use_tuned=0 should be true or false" in refusal("use_tuned=0")


@pytest.mark.more
def test_use_tuned_can_be_swept():
    folders = run(f"-m env=spread use_tuned=true,false {TINY}").folders
    files = [json.loads((folder / "summary.json").read_text())["tuned"] for folder in folders]
    assert files == [[], MAPPO_FILES]


@pytest.mark.more
def test_a_sweep_that_was_begun_without_inherited_files_goes_on_without_them(monkeypatch):
    line = f"-m {SPREAD} team=mine {TINY} hydra.sweep.dir=old"
    with monkeypatch.context() as patch:
        patch.setattr("runner.cli.sweep.inherits_tuned", lambda folder: False)
        run(f"{line} seed=0")
    file = Path("old/sweep.json")
    content = json.loads(file.read_text())
    del content["inherit_tuned"]
    file.write_text(json.dumps(content))
    assert run(f"{line} seed=0,1").summary["tuned"] == []
    assert run("resume=old").out.count("Skipped") == 3
