"""Sweeps whose jobs run in processes of their own, under kills and signals."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from hydra.experimental.callback import Callback

from runner.cli import launchers, sweep
from tests.fakes import endings
from tests.fakes.commands import command, ended, running_until, started
from tests.fakes.harness import COMMAND, ROOT, eager, run

PACE = "flow.envs=1 flow.test_episodes=1 flow.test_every=0 flow.checkpoint_every=20"
JOBLIB = "hydra/launcher=joblib hydra.launcher.n_jobs=2"
TINY = "env=matrix team=random flow.envs=1 flow.steps=1 flow.test_episodes=0"
# A user's sweeper, which does not compose its jobs before it launches them.
HASTY_SWEEPER = """
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper

class Hasty(BasicSweeper):
    def validate_batch_is_legal(self, batch):
        pass
"""
# A user's team, which asks a question, and has slow work left when its process exits.
TALKER = """
import atexit, pathlib, time
from tests.fakes.endings import Team

class Talker(Team):
    def act(self, view):
        atexit.register(pathlib.Path("uploaded").write_text, input())
        atexit.register(time.sleep, 4)
        return super().act(view)
"""
pytestmark = pytest.mark.more


def statuses(out):
    """The column of that name in the sweep's table."""
    pattern = r"(?m)^ +\d+ .* (finished|unfinished|not started|failed|killed \w+(?: \w+)+) "
    return re.findall(pattern, out)


def teams(folder):
    jobs = sorted(Path(folder).glob("*/summary.json"))
    return {job.parent.name: json.loads(job.read_text())["teams"] for job in jobs}


@pytest.mark.parametrize(
    ("launcher", "how", "when", "cause"),
    [("", "os_exit", "build", "with the exit status 0"), (JOBLIB, "kill", 50, "by SIGKILL")],
    ids=["basic", "joblib"],
)
def test_a_sweep_outlives_a_job_that_dies_and_resumes_it(launcher, how, when, cause):
    line = f"-m {endings.game(f'{how},no,none', when)} {eager('ippo')} {PACE} flow.steps=80"
    run(f"{line} hydra.sweep.dir=whole")
    Path("armed").touch()
    done = command(f"{line} {launcher} hydra.sweep.dir=all")
    assert statuses(done.stdout) == [f"killed {cause}", "finished", "finished"], done.stderr
    assert done.returncode == 1 and "To resume: marl-run resume=all" in done.stdout
    assert f"has died {cause}" in next(Path("all").glob(f"*{how}*/run.log")).read_text()
    Path("armed").unlink()
    assert run(f"{line} hydra.sweep.dir=all").out.count("Skipped") == 2
    assert teams("all") == teams("whole")


def test_a_search_outlives_a_trial_that_crashes():
    Path("armed").touch()
    search = "-m hydra/sweeper=optuna hydra.sweeper.n_trials=4 hydra.sweeper.sampler.seed=1"
    game = endings.game("'choice(segfault,no)'", 5)
    done = command(f"{search} {game} team=random {PACE} flow.steps=9 hydra.sweep.dir=all")
    assert sorted(statuses(done.stdout)) == ["finished", "killed by SIGSEGV"], done.stderr
    assert "how: 'no'" in Path("all/optimization_results.yaml").read_text()


@pytest.mark.parametrize(
    ("launcher", "send", "number"),
    [("", os.kill, signal.SIGTERM), (JOBLIB, os.killpg, signal.SIGINT)],
    ids=["basic-SIGTERM", "joblib-Ctrl-C"],
)
def test_a_stopped_sweep_checkpoints_its_jobs_and_lists_those_not_started(launcher, send, number):
    running = 2 if launcher else 1
    line = f"-m {endings.game('no', 0)} team=random seed=0,1,2 flow.envs=1 flow.steps=1000000000"
    line += " flow.test_episodes=0 flow.checkpoint_every=0 flow.log_every=100 hydra.sweep.dir=all"
    with started(f"{line} {launcher}") as process:
        curves = "all/*/metrics.jsonl"
        running_until(
            process, lambda: sum(path.stat().st_size > 0 for path in Path().glob(curves)) == running
        )
        send(process.pid, number)
        done = ended(process)
    assert (done.returncode, done.stderr) == (130, "")
    assert statuses(done.stdout) == ["unfinished"] * running + ["not started"] * (3 - running)
    for path in Path("all").glob("*/summary.json"):
        summary = json.loads(path.read_text())
        assert summary["status"] == "interrupted"
        assert (path.parent / "checkpoints" / f"{summary['steps']:012d}.npz").exists()


def test_a_killed_sweep_leaves_no_job_nor_a_worker_that_hangs_in_native_code():
    Path("armed").touch()
    line = f"-m {endings.game('native', 5)} team=random flow.workers=1 seed=0,1 {PACE} {JOBLIB}"
    with started(line) as process:
        running_until(process, Path("struck").exists)
        process.kill()
        assert ended(process).returncode == -signal.SIGKILL


class JobCounter(Callback):
    jobs = 0

    def on_job_end(self, config, job_return, **_):
        self.jobs += 1

    def on_multirun_end(self, config, **_):
        print(f"Counted {self.jobs} jobs.")


def test_a_callback_of_hydras_sees_all_jobs_of_the_basic_launcher(monkeypatch):
    monkeypatch.setattr(sweep, "is_local", launchers.is_local)
    callback = f"+hydra.callbacks.counter._target_={__name__}.JobCounter"
    assert "Counted 2 jobs." in run(f"-m {TINY} seed=0,1 {callback}").out


def test_a_job_can_read_the_input_and_its_exit_handlers_may_take_their_time(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("talker.py").write_text(TALKER)
    line = f"-m {TINY.replace('random', 'custom')} team.algorithm=talker:Talker"
    done = subprocess.run([COMMAND, *line.split()], input="yes", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path("uploaded").read_text() == "yes"


def test_a_job_that_is_checked_only_at_its_launch_disturbs_no_running_one():
    Path("site/hydra_plugins").mkdir(parents=True)
    Path("site/hydra_plugins/hasty.py").write_text(HASTY_SWEEPER)
    sweeper = "hydra.sweeper._target_=hydra_plugins.hasty.Hasty"
    done = command(f"-m {TINY} env.rounds=1,2 {sweeper} {JOBLIB}")
    assert statuses(done.stdout) == ["finished", "finished"], done.stderr
