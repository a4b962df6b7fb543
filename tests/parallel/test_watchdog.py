import json
import pickle
import pkgutil
import signal
from pathlib import Path
from unittest import mock

import pytest

from runner.parallel import watchdog, watchdog_program
from runner.parallel.watchdog_program import HANG_SECONDS, KILL_SECONDS, Message, Watchdog
from tests.fakes import endings
from tests.fakes.commands import command, ended, running_until, started
from tests.fakes.harness import eager, resume, run

PACE = "flow.envs=1 flow.steps=80 flow.test_episodes=0 flow.checkpoint_every=20"
# Start-up code that makes the watchdog's clock, and no other, run ten times as fast.
HURRY = """
import sys, time
if sys.orig_argv[-2].endswith("watchdog_program.py"):
    import queue
    real, Queue = time.monotonic, queue.SimpleQueue
    class Hurried(Queue):
        def get(self, timeout):
            return super().get(timeout=timeout and timeout / 10)
    time.monotonic, queue.SimpleQueue = lambda: 10 * real(), Hurried
"""
# Start-up code with which the checkpoint after a signal takes twice the watchdog's limit.
SLOW_DISK = """
import os
def fsync(descriptor, sync=os.fsync):
    if os.path.exists("slow") and ".npz" in os.readlink(f"/proc/self/fd/{descriptor}"):
        time.sleep(4)
    sync(descriptor)
os.fsync = fsync
"""


@pytest.mark.parametrize(
    ("messages", "seconds"),
    [
        pytest.param([], None, id="no_signal"),
        pytest.param([(signal.SIGABRT, 0)], None, id="another_signal"),
        pytest.param([(signal.SIGTERM, 0)], HANG_SECONDS - 1, id="stop"),
        pytest.param([(signal.SIGTERM, 0)] * 2, HANG_SECONDS - 2, id="stop_again"),
        pytest.param([(signal.SIGINT, 0)], None, id="ctrl_c"),
        pytest.param([(signal.SIGINT, 0)] * 2, KILL_SECONDS - 1, id="second_ctrl_c"),
        pytest.param([(signal.SIGTERM, 0), (Message.ALIVE, 0)], HANG_SECONDS - 1, id="alive"),
        pytest.param([(Message.PATIENCE, 1), (signal.SIGTERM, 0)], None, id="checkpoint"),
        pytest.param([(signal.SIGTERM, 0), (Message.WATCH, 0)], None, id="run_is_over"),
    ],
)
def test_only_silence_after_a_stop_signal_counts(messages, seconds, monkeypatch):
    now = 0
    monkeypatch.setattr(watchdog_program.time, "monotonic", lambda: now)
    watcher = Watchdog(1)
    for message in [(Message.WATCH, signal.SIGTERM), *messages]:  # one a second
        watcher.hear(*message)
        now += 1
    assert watcher.seconds_left() == seconds


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(f"{endings.game('sleep', 50)} {eager('ippo')}", id="sleep"),
        pytest.param(f"{endings.game('native', 50)} {eager('ippo')}", id="native"),
        pytest.param(f"{endings.team('native', 50)} team.host=process", id="hosted"),
    ],
)
@pytest.mark.more
def test_a_stop_signal_ends_a_run_that_hangs_and_its_last_checkpoint_resumes(line):
    whole = run(f"{line} {PACE}")
    Path("armed").touch()
    with started(f"{line} {PACE} hydra.run.dir=hung", HURRY) as process:
        running_until(process, Path("struck").exists)
        process.terminate()
        done = ended(process)
    assert done.returncode in (130, -signal.SIGKILL) and "has hung" in done.stderr
    Path("armed").unlink()
    resumed = resume("hung")
    assert "Resuming at step 40." in resumed.out
    assert resumed.summary["teams"] == whole.summary["teams"]


@pytest.mark.more
def test_a_slow_checkpoint_is_waited_for():
    line = "env=matrix team=random flow.steps=1000000000 flow.test_episodes=0 flow.log_every=100"
    with started(f"{line} hydra.run.dir=run", HURRY + SLOW_DISK) as process:
        running_until(
            process,
            lambda: Path("run/metrics.jsonl").exists() and Path("run/metrics.jsonl").read_text(),
        )
        Path("slow").touch()
        process.terminate()
        ended(process)
    steps = json.loads(Path("run/summary.json").read_text())["steps"]
    assert steps and Path(f"run/checkpoints/{steps:012d}.npz").exists()


@pytest.mark.more
def test_a_slow_update_of_a_hosted_team_is_waited_for():
    line = f"{endings.team('no', 0).replace(':Team', ':SlowLearner')} team.host=process {PACE}"
    often = "import runner.parallel.watchdog as watchdog; watchdog.LIFE_SECONDS = 0.1"
    command(f"{line} hydra.run.dir=run", f"{HURRY}\nelse: {often}")
    assert list(Path("run/checkpoints").glob("*.npz"))


@pytest.fixture
def told(monkeypatch):
    """The messages that the watchdog would have got."""
    messages = []
    monkeypatch.setattr(watchdog, "_tell", lambda *message: messages.append(message))
    return messages


@pytest.mark.parametrize(
    ("slow_step", "line"),
    [
        pytest.param("runner.engine.run.write_policy", f"{eager('ippo')} {PACE}", id="policy"),
        pytest.param(
            "runner.engine.evaluation.video.VideoRecorder._encode_gif",
            "team=random flow=evaluate flow.video=true flow.test_episodes=1",
            id="video",
        ),
        pytest.param(
            "runner.populations.solvers.Auto.solve",
            "team=dqn flow=psro flow.rounds=1 flow.oracle_steps=8 flow.match_episodes=1",
            id="solver",
        ),
    ],
)
@pytest.mark.more
def test_a_step_without_ticks_that_is_sure_to_end_may_take_any_time(slow_step, line, told):
    step = pkgutil.resolve_name(slow_step)
    open_patience = []

    def watched(*arguments):
        begun = told.count((Message.PATIENCE, 1))
        open_patience.append(begun - told.count((Message.PATIENCE, 0)))
        return step(*arguments)

    with mock.patch(slow_step, watched):
        run(f"env=tictactoe {line}")
    assert min(open_patience) > 0


@pytest.mark.more
def test_each_answer_of_a_ray_actor_is_a_sign_of_life(told, monkeypatch):
    remote = pytest.importorskip("runner.parallel.cluster.remote")
    monkeypatch.setattr(remote.ray, "get", lambda ref: pickle.dumps("answer"))
    monkeypatch.setattr(watchdog, "_is_watching", True)
    monkeypatch.setattr(watchdog, "_next_sign_at", 0)
    assert remote.Remote.receive(None, "ref") == "answer"
    assert told == [(Message.ALIVE,)]
