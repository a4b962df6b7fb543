"""W&B runs offline here: see conftest.py. Its failures come from a stand-in for the package."""

import ast
import json
import sys
import time
from pathlib import Path

import pytest
import yaml

import runner
from runner.reporting import wandb_logger
from tests.fakes import wandb_files
from tests.fakes.commands import command, running_until, started, survivors
from tests.fakes.harness import BRIEF, attempt, killed, refusal, resume, run

LINE = "env=spread env.agents=2 env.max_steps=5 team=random logger=wandb"
KEY = "0123456789abcdef" * 2 + "01234567"


def curves(lines):
    """Each point, but for those that tell the time."""
    tagged = [(line["steps"], *item) for line in lines for item in line.items()]
    return [point for point in tagged if point[1].startswith(("train/", "test/red/"))]


def assert_has_each_point_once(sessions, folder):
    lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    sent = [line for session in sessions for line in session.history]
    assert sorted(curves(sent)) == sorted(curves(list(lines))) != []


def test_it_gets_the_config_the_curves_the_videos_and_the_summary(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setenv("WANDB_PROJECT", "study")
    result = run(f"{LINE} {BRIEF} flow.video=true flow.log_every=100")
    assert (result.err, result.out.count("W&B is offline")) == ("", 1)
    files = [path for path in result.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]

    (session,) = wandb_files.sessions(result.folder)
    assert (session.run.project, session.run.display_name) == ("study", result.folder.name)
    assert session.run.run_group.startswith("spread random agents=2 max_steps=5 ")
    config = yaml.safe_load((result.folder / "config.yaml").read_text())
    assert all(session.config[key] == config[key] for key in ("env", "team", "flow", "seed"))
    assert_has_each_point_once([session], result.folder)
    assert session.x_axes["*"] == "steps"
    (video,) = (line for line in session.history if "test/video.path" in line)
    gif = (session.folder / "files" / video["test/video.path"]).read_bytes()
    assert (video["steps"], gif) == (200, (result.folder / "videos/000000000200.gif").read_bytes())
    assert (session.summary["status"], session.exit_code) == ("finished", 0)
    assert session.summary["teams"] == result.summary["teams"]


@pytest.mark.more
def test_a_killed_run_goes_on_in_the_same_run_of_wandb():
    folder = killed(f"{LINE} logger.project=study")
    assert resume(folder, "logger=wandb").err == ""
    first, second = wandb_files.sessions(folder)
    assert (first.run.run_id, first.run.run_group) == (second.run.run_id, second.run.run_group)
    assert (second.run.project, second.run.resume) == ("study", True)
    assert (first.exit_code, second.exit_code) == (1, 0)
    assert_has_each_point_once([first, second], folder)


@pytest.mark.more
def test_the_jobs_of_a_real_sweep_are_runs_of_their_own_in_one_group():
    swept = command(f"-m {LINE} {BRIEF} flow.log_every=100 seed=0,1 hydra.sweep.dir=sweep")
    assert (swept.returncode, swept.stderr) == (0, "")
    (first,), (second,) = map(wandb_files.sessions, Path("sweep").glob("spread*"))
    assert first.run.run_id != second.run.run_id
    assert first.run.run_group == second.run.run_group
    assert {first.config["seed"], second.config["seed"]} == {0, 1}


@pytest.mark.more
def test_without_a_login_the_run_warns_once_and_finishes(monkeypatch):
    Path("stand_in").mkdir()
    Path("stand_in/wandb.py").write_text(
        "Settings = dict\ndef init(**_):\n    raise ValueError('No API key configured.')"
    )
    monkeypatch.syspath_prepend("stand_in")
    result = attempt(f"{LINE} {BRIEF}")
    assert (result.status, result.summary["status"], result.err.count("\n")) == (0, "finished", 1)
    assert "has failed (ValueError: No API key configured)" in result.err


def test_a_missing_extra_and_a_bad_project_are_refused(monkeypatch):
    assert "logger.project=a/b is no name" in refusal(f"{LINE} logger.project=a/b")
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert 'pip install ".[wandb]"' in refusal(LINE)


def test_it_is_written_on_public_names():
    for node in ast.walk(ast.parse(Path(wandb_logger.__file__).read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("runner"):
            assert {alias.name for alias in node.names} <= set(runner.__all__)


@pytest.mark.more
def test_a_point_is_on_the_disk_long_before_wandb_would_write_it():
    """So a kill of the logger too leaves no gap. W&B's own interval is 15 s."""
    with started(f"{LINE} flow.envs=1 flow.steps=1e8 flow.test_episodes=1 hydra.run.dir=r") as job:
        record = Path("r/logger.json")
        running_until(job, lambda: record.exists() and json.loads(record.read_text())["tags"])
        time.sleep(2)
        for process in survivors():
            process.kill()
    (session,) = wandb_files.sessions("r")
    assert [line["steps"] for line in session.history] == [0]
