import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from runner.state.nodes import declared_in
from runner.storage.checkpoints import Checkpoints
from tests.fakes.harness import BRIEF, eager, run
from tests.fixtures.cases import CASES_BY_FORMAT, LEARNS_NOTHING, RAY_CASES
from tests.fixtures.opening import read_json, unpack
from tests.on_nodes.nodes import HEAD, SECOND, wait_for

SPY = "team@blue=custom blue.algorithm=spies:Spy"
PACED = "flow=distributed flow.envs=4 flow.test_every=0 flow.test_episodes=2 flow.best_episodes=0"
TAG = f"env=tag {eager('mappo')} {eager('dqn', 'blue')} {PACED} flow.checkpoint_every=640"


def networks_in(state):
    return [parts["networks"] for _, parts in declared_in(state) if "networks" in parts]


def test_a_lost_driver_resumes_to_the_weights_of_an_unbroken_run_with_any_host(start):
    line = f"{TAG} flow.steps=4000"
    whole, broken = start(line, "whole").result(), start(f"{line} blue.host=ray")
    wait_for(broken.steps_saved)
    broken.process.kill()
    assert broken.result(-9).summary["steps"] < 4000
    resumed = start("resume=run").result()
    assert (resumed.summary["teams"], resumed.err) == (whole.summary["teams"], "")
    assert resumed.curve("train/red/return") == whole.curve("train/red/return")
    assert (whole.summary["steps"], whole.last("train/red/updates")) == (4000, 125)
    assert set(whole.curve("train/red/policy_lag").values()) == {0}


@pytest.mark.parametrize("case", RAY_CASES)
@pytest.mark.parametrize("format", CASES_BY_FORMAT)
def test_a_run_of_each_format_resumes_on_ray(start, format, case):
    (folder,) = unpack(case, format)
    steps = read_json(folder / "summary.json")["steps"]
    resumed = start("resume=run").result()
    assert f"Resuming at step {steps}." in resumed.out
    # Torch's replicas warn that these nodes have no host names.
    expected = ["[c10d]", *LEARNS_NOTHING[format]]
    for warning in filter(None, resumed.err.splitlines()):
        assert any(words in warning for words in expected)
    assert resumed.summary["status"] == "finished"
    assert resumed.summary["steps"] > steps


def test_a_team_on_ray_learns_as_it_does_inline(start):
    line = f"env=tag {eager('ippo')} team@blue=custom blue.algorithm=spies.py:Spy {BRIEF}"
    hosted = start(f"{line} team.host=ray blue.host=ray").result()
    assert hosted.summary["teams"] == run(line).summary["teams"]


@pytest.mark.parametrize("learner", ["mappo", "dqn"])
def test_asynchronous_actors_on_both_nodes_teach_within_the_lag(start, learner):
    game = "env=matrix env.cooperative=false 'env.payoffs=[[[0,0],[0,0]],[[1,0],[0,0]]]'"
    result = start(
        f"{game} {eager(learner)} {SPY} {PACED} flow.mode=async flow.steps=3000"
    ).result()
    assert result.test()["return"] == 1
    assert {1, 2} <= set(result.curve("train/blue/node").values())
    assert 0 < max(result.curve("actors/lag").values()) <= 4
    assert max(result.curve("train/red/policy_lag").values()) > 0


@pytest.mark.parametrize("learner", ["mappo", "sac"])
def test_replicas_keep_equal_weights_and_learn(start, learner):
    line = f"env=matrix 'env.payoffs=[[0,1],[1,2]]' {eager(learner)} {PACED} flow.steps=1600"
    result = start(f"{line} team.lr=3e-3 team.host=ray team.replicas=2").result()
    assert result.test()["return"] == 2
    states = Checkpoints(result.folder / "checkpoints").newest()["teams"]["red"]["replicas"]
    first, second = (networks_in(state) for state in states.values())
    assert first
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize("how", ["flow.mode=async", "team.host=ray blue.host=ray"])
def test_the_run_outlives_its_second_node(start, nodes, how):
    running = start(f"{TAG} {how} flow.steps=6400 flow.checkpoint_keep=99")
    wait_for(running.steps_saved)
    nodes.kill_second()
    result = running.result()
    assert "was lost" in result.err
    assert 6400 <= result.summary["steps"] < 6400 + 32
    saved = [int(path.stem) // 640 for path in sorted(result.folder.glob("checkpoints/*"))]
    assert saved == list(range(1, 11))
    # Each copy ends an episode every 25 steps, but for the one that each actor was at.
    assert 0 <= result.summary["steps"] // 25 - result.summary["episodes"] <= 8


def test_ctrl_c_leaves_a_checkpoint(start):
    running = start(f"{TAG} flow.steps=1000000", process_group=0)
    wait_for(running.steps_saved)
    os.killpg(running.process.pid, signal.SIGINT)
    result = running.result(130)
    assert (result.folder / "checkpoints" / f"{result.summary['steps']:012d}.npz").exists()


@pytest.mark.parametrize(
    ("fault", "words"), [("raise", "In act of team blue"), ("exit", "died 4 times in a row")]
)
def test_a_fault_of_the_users_ends_the_run(start, fault, words):
    line = f"env=tag team=random {SPY} +blue.fault={fault} {PACED} flow.actors=1"
    assert words in start(line).result(1).err


@pytest.mark.parametrize(
    ("line", "cluster", "words"),
    [
        ("flow.actors=5", f"{HEAD}:6379", "needs 5 CPU, but the cluster has 4"),
        ("flow.actors=1", f"{SECOND}:1", "cannot be reached"),
        ("flow.actors=1 team=a2c flow.fragment=9", f"{HEAD}:6379", "rollout, which is 8"),
        ("flow.actors=1 team=mpc", f"{HEAD}:6379", "team red is MPC"),
        ("-m hydra/launcher=ray +hydra.launcher.ray.remote.num_cpus=3", "auto", "no node has"),
    ],
)
def test_what_the_cluster_cannot_do_is_refused_quickly(start, line, cluster, words):
    began, result = time.monotonic(), start(f"env=matrix {line}", cluster=cluster).result(2)
    assert (words in result.err, result.err.count("\n")) == (True, 1)
    assert time.monotonic() - began < 60
    assert not result.folder.exists()


def test_a_sweep_that_is_refused_is_not_stored_for_a_resume(start):
    result = start("-m env=matrix flow.envs=2,0 hydra/launcher=ray").result(2)
    assert not (result.folder / "sweep.json").exists()


def test_a_wrong_token_is_refused(start):
    result = start("env=matrix flow.actors=1", env=os.environ | {"RAY_AUTH_TOKEN": "0"}).result(2)
    assert "with its token" in result.err


def test_psro_gives_the_table_and_the_weights_that_it_gives_without_ray(start):
    line = f"env=kuhn flow=psro {eager('dqn')} flow.envs=8 flow.rounds=3 flow.oracle_steps=400"
    line += " flow.match_episodes=20 flow.match_envs=20 flow.oracle_patience=4 flow.test_episodes=2"
    there, here = start(f"{line} flow.actors=2").result(), run(line)
    assert there.table("matches") == here.table("matches")
    assert (there.hashes, there.summary["steps"]) == (here.hashes, here.summary["steps"])


def test_a_tournament_gives_the_matches_that_it_gives_without_ray(start):
    line = "env=tag flow=tournament flow.test_episodes=4 'flow.players=[random,constant,spies:Spy]'"
    assert start(f"{line} flow.actors=2").result().table("matches") == run(line).table("matches")


def test_an_evaluation_is_shared_out(start):
    result = start("env=tag team=random flow=evaluate flow.actors=2 flow.test_episodes=7").result()
    assert (result.test()["episodes"], result.summary["steps"]) == (7, 175)


def test_a_sweep_brings_its_folders_home_and_outlives_the_node_of_a_job(start, nodes):
    line = f"env=tag {eager('ippo')} {SPY} {BRIEF} flow.best_episodes=0"
    sweep = f"-m {line} seed=0,0,1 hydra/launcher=ray"
    there = f"{sweep} +hydra.launcher.ray.remote.resources.second=1"
    assert "marl-report" in start(there, "short").result().out
    assert start("resume=short", cluster=None).result().out.count("finished") >= 2
    jobs = sorted(Path("short").glob("*/summary.json"))
    assert [json.loads(path.read_text())["teams"] for path in jobs] == [
        run(f"{line} seed={seed}").summary["teams"] for seed in (0, 1)
    ]
    assert all('"train/blue/node": 2' in (p.parent / "metrics.jsonl").read_text() for p in jobs)

    running = start(
        f"{there} seed=0 flow.steps=null flow.seconds=25 flow.checkpoint_every=400", "long"
    )
    wait_for(lambda: list(Path("long").glob("*/checkpoints/*.npz")))
    nodes.kill_second()
    nodes.add_second()
    running.result()
    (log,) = Path("long").glob("*/run.log")
    assert "Resuming at step" in log.read_text()
    assert json.loads((log.parent / "summary.json").read_text())["status"] == "finished"
