"""Teams in processes, and game workers."""

import multiprocessing
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from runner.parallel import processes
from tests.fakes.harness import (
    BRIEF,
    COMMAND,
    FAMILIES,
    custom,
    eager,
    failure,
    gym,
    ready,
    run,
    zoo,
)

ONE = "flow.envs=1 flow.steps=20 flow.test_episodes=0"
FAULTS = [
    pytest.param("raise", "ZeroDivisionError", id="raise"),
    pytest.param("exit", "has died with the exit status 1", id="exit"),
    pytest.param("hang", "time.sleep(60)", id="hang"),
]


@pytest.fixture(autouse=True)
def no_child_is_left():
    yield
    assert multiprocessing.active_children() == []


@pytest.mark.parametrize("team", [*FAMILIES, "bc", "custom"])
@pytest.mark.make_test("maddpg")
def test_results_depend_on_neither_hosts_nor_workers(team):
    game = zoo("Mortals", lives=[2, 5, 3], names=["a_0", "a_1", "b_0"], winner="b_0")
    line = f"{game} {custom('Gambler')}" if team == "custom" else ready(team, game)
    if team == "maddpg":
        line += " team.see_other_actions=true"
    line += f" {BRIEF} flow.envs=5 flow.steps=100 flow.test_every=50"
    inline, hosted = run(line), run(f"{line} +red.host=process flow.workers=2")
    assert hosted.summary["teams"] == inline.summary["teams"]
    assert hosted.curve("train/red/updates") == inline.curve("train/red/updates")


@pytest.mark.more
def test_workers_give_each_copy_the_seed_that_it_would_have_had():
    line = f"env=speaker_listener {eager('mappo')} {BRIEF} flow.envs=3"
    assert run(f"{line} flow.workers=2").summary["teams"] == run(line).summary["teams"]


@pytest.mark.more
def test_a_hosted_teams_metrics_and_log_lines_reach_the_run():
    result = run(f"env=matrix {custom('Chatty')} team.host=process {ONE}")
    assert result.last("train/red/process") != os.getpid()
    assert (result.folder / "run.log").read_text().count("chatty: I am red") == 20


@pytest.mark.more
def test_a_loaded_opponent_in_a_process_plays_its_action_from_the_first_step():
    game = f"env=openspiel env.id=matrix_rps team=constant {BRIEF}"
    stored = run(f"{game} +blue.action=2").folder
    hosted = "blue.host=process flow.workers=2 flow.log_every=1"
    result = run(f"{game} team@blue=saved blue.load={stored} {hosted}")
    assert result.curve("train/red/return") == dict.fromkeys(range(4, 201, 4), 1)


@pytest.mark.parametrize(("fault", "words"), FAULTS)
@pytest.mark.more
def test_a_hosted_team_that_fails_ends_the_run_by_name(fault, words):
    line = f"env=matrix {custom('Faulty')} +team.fault={fault} team.host=process flow.timeout=2"
    error = failure(f"{line} {ONE}")
    assert error.startswith("Error: Team red has")
    assert words in error


@pytest.mark.parametrize(("fault", "words"), FAULTS)
@pytest.mark.make_test("exit")
def test_a_worker_that_fails_ends_the_run_by_name(fault, words):
    error = failure(
        f"{gym('Counter', fault=fault)} team=random flow.workers=1 flow.timeout=2 {ONE}"
    )
    assert error.startswith("Error: Step 7: Game worker 0 has")
    assert words in error


def test_the_time_limit_holds_inline_too():
    error = failure(f"env=matrix {custom('Faulty')} +team.fault=hang flow.timeout=0.5 {ONE}")
    assert "longer than flow.timeout=0.5 seconds" in error
    assert "In act of team red, at step 7." in error


def running_in(group):
    table = subprocess.run(["ps", "-eo", "pgid=,stat="], capture_output=True, text=True).stdout
    rows = map(str.split, table.splitlines())
    return sum(int(pgid) == group and not state.startswith("Z") for pgid, state in rows)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="looks into /dev/shm")
@pytest.mark.parametrize(
    ("name", "status"),
    [
        pytest.param("SIGINT", 130, id="SIGINT"),
        pytest.param("SIGTERM", 130, id="SIGTERM"),
        pytest.param("SIGKILL", -9, id="SIGKILL"),
    ],
)
@pytest.mark.more
def test_a_signal_leaves_no_process_and_no_shared_memory(name, status):
    line = "env=cartpole team=random team.host=process flow.workers=2 flow.test_episodes=0"
    line += " flow.steps=1000000000 flow.log_every=100 hydra.run.dir=run"
    with subprocess.Popen(
        [COMMAND, *shlex.split(line)], start_new_session=True, stderr=subprocess.PIPE, text=True
    ) as process:
        until(lambda: Path("run/metrics.jsonl").exists() and Path("run/metrics.jsonl").read_text())
        assert running_in(process.pid) >= 4
        # A terminal or a scheduler signals the whole group.
        (os.kill if name == "SIGKILL" else os.killpg)(process.pid, getattr(signal, name))
        assert (process.wait(60), process.stderr.read()) == (status, "")
    until(lambda: not running_in(process.pid))
    assert list(Path("/dev/shm").glob(f"pym-{process.pid}-*")) == []
    assert any(Path("run").glob("checkpoints/*")) == (name != "SIGKILL")


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_workers_get_cores_of_their_own_only_if_there_are_enough(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2, 3, 5, 8, 9})
    assert [processes._cores_for(index, 2) for index in range(2)] == [[2, 3], [5, 8]]
    assert processes._cores_for(0, 6) == []
