"""Runs the command in this process, and reads what it leaves behind."""

import csv
import io
import json
import multiprocessing
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import yaml
from gymnasium import spaces

from runner import Context, Spec
from runner.cli.main import main
from runner.config.imports import resolve
from runner.config.options import TeamOptions
from runner.config.params import Section, build
from runner.core.trees import flattened
from runner.engine.experiment import Experiment
from runner.storage.run_folder import RunFolder

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("marl-run"))
BRIEF = "flow.envs=4 flow.steps=200 flow.test_episodes=4 flow.test_every=0 flow.checkpoint_every=0"
PACE = "flow.envs=3 flow.steps=300 flow.test_every=60 flow.test_episodes=2 flow.checkpoint_every=51"


@dataclass
class Result:
    status: int
    out: str
    err: str
    folders: list[Path]

    @property
    def folder(self):
        (folder,) = self.folders
        return folder

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def hashes(self):
        return {name: team["weights_sha256"] for name, team in self.summary["teams"].items()}

    def test(self, team="red"):
        return self.summary["teams"][team]["test"]

    def curve(self, tag):
        """The curve's values by step."""
        lines = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        return {line["steps"]: line[tag] for line in lines if tag in line}

    def table(self, name):
        return list(csv.DictReader((self.folder / f"{name}.csv").read_text().splitlines()))

    def last(self, tag):
        return list(self.curve(tag).values())[-1]


def attempt(line):
    """Run a command line, whatever its exit status."""

    def runs():
        return {path.parent for path in Path().rglob("summary.json")}

    before = runs()
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main(shlex.split(line))
    return Result(status, out.getvalue(), err.getvalue(), sorted(runs() - before))


def run(line):
    """Run a command line that must succeed."""
    result = attempt(line)
    assert result.status == 0, result.err
    return result


def resume(folder, changes=""):
    return replace(run(f"resume={folder} {changes}"), folders=[Path(folder)])


def refusal(line):
    """The one message with which wrong input is turned down before anything is written."""
    result = attempt(line)
    assert result.status == 2, result.err
    assert result.err.startswith("Error: ")
    assert result.err.count("\n") == 1
    assert not result.folders
    return result.err


def failure(line):
    """The error output of a run that starts and then fails."""
    result = attempt(line)
    assert result.status == 1, result.err
    assert result.summary["status"] == "failed"
    return result.err


def struck(line, signal):
    """The line, with a callback that sends the signal at step 180 if the file `armed` exists."""
    strike = f"{{callback:tests.fakes.teams:Strike,steps:180,name:{signal}}}"
    return f"{PACE} {line} flow.callbacks=[{strike}]"


def interrupted(line):
    """The folder of a run that SIGTERM has stopped midway."""
    Path("armed").touch()
    assert attempt(f"{struck(line, 'SIGTERM')} hydra.run.dir=broken").status == 130
    return "broken"


def killed(line):
    """Like `interrupted`, in a process of its own."""
    Path("armed").touch()
    forks = multiprocessing.get_context("forkserver")  # so that torch is imported only once
    forks.set_forkserver_preload(["runner.cli.main", "runner.engine.experiment"])
    arguments = shlex.split(f"{struck(line, 'SIGKILL')} hydra.run.dir=broken")
    process = forks.Process(target=main, args=[arguments])
    process.start()
    process.join()
    assert process.exitcode == -9
    return "broken"


def compose(line):
    """Not through `run`, which searches the folder: during collection, the whole checkout."""
    with redirect_stdout(io.StringIO()) as out:
        assert main(shlex.split(f"{line} --cfg job --resolve")) == 0
    return yaml.load(out.getvalue(), yaml.CSafeLoader)


def train(line):
    """Run, and return the teams themselves, by name."""
    experiment = Experiment(compose(line))
    with redirect_stdout(io.StringIO()):
        experiment.start(RunFolder(Path(f"run{len(list(Path().iterdir()))}")))
    experiment.close()
    return {name: host.team for name, host in experiment.flow.hosts.items()}


def built(line, action_space=None):
    """An untrained team outside a run. Its one agent observes a number, and has action masks."""
    action_space = spaces.Discrete(2) if action_space is None else action_space
    masked = isinstance(action_space, spaces.Discrete)
    spec = Spec({"a": spaces.Box(0, 1, (1,))}, {"a": action_space}, masked=masked)
    options, params = Section("team", _team_keys(line)).take(TeamOptions)
    context = Context("red", spec, 1, np.random.default_rng(0), learn=True)
    return build(resolve(options.algorithm, "team"), params, context=context)


@cache
def _team_keys(line):
    return compose(line)["team"]


def zoo(name, **args):
    """The overrides that open one of the fake PettingZoo games."""
    overrides = (
        f"+env.args.{key}={json.dumps(value)}".replace(" ", "") for key, value in args.items()
    )
    return f"env=pettingzoo env.id=tests.fakes.games:{name} {shlex.join(overrides)}"


def gym(name, **args):
    """The overrides that open one of the fake Gymnasium games."""
    return zoo(name, **args).replace("env=pettingzoo", "env=gymnasium")


def custom(name, team="team"):
    """The overrides that give a team one of the fake classes."""
    choice = "team" if team == "team" else f"team@{team}"
    return f"{choice}=custom {team}.algorithm=tests.fakes.teams:{name}"


def options(group):
    return sorted(path.stem for path in (ROOT / "conf" / group).glob("*.yaml"))


def defaults(option):
    return _team_keys(f"team={option}")


def _learns(option):
    algorithm = defaults(option)["algorithm"]
    return algorithm != "???" and hasattr(resolve(algorithm, "team"), "learn")


# Each option of `team` that learns is in exactly one of MODEL_BASED, REWARDED and IMITATORS.
MODEL_BASED = [option for option in options("team") if "model" in defaults(option)]
LEARNERS = [option for option in options("team") if _learns(option) and option not in MODEL_BASED]
REWARDED = [option for option in LEARNERS if "gamma" in defaults(option)]
IMITATORS = [option for option in LEARNERS if option not in REWARDED]
# FAMILIES are a few learners that between them take all code paths, and one of any other class.
_VARIED = ["mappo", "qmix", "maddpg", "sac"]
_CLASSES = {defaults(option)["algorithm"]: option for option in [*REWARDED, *_VARIED]}
FAMILIES = sorted({*_VARIED, *_CLASSES.values()})


def eager(learner, team="team"):
    """The overrides that pick a learner, and make it update within a few dozen steps."""
    keys = defaults(learner)
    settings = {"rollout": 8, "warmup": 16, "batch": 32, "anticipation": 0.7, "average_lr": 0.01}
    if "anticipation" in keys:
        settings["epsilon"] = 0.4
    if learner == "mat":  # a wider transformer is unstable at the tests' learning rates
        settings["width"] = 12
    if keys["test_mode"]:
        settings["test_mode"] = "greedy"
    settings |= {"target_every": 10} if keys.get("tau") == 1 else {"tau": 0.1}
    if learner in MODEL_BASED:
        settings |= {"fit_every": 70, "test_model_every": 50, "horizon": 3, "candidates": 8}
        settings |= {"rollouts": 8, "imagined_updates": 1, "real_every": 20, "max_updates": 2}
        settings |= {"model.updates": 4, "model.hidden": [8], "model.holdout": 0.3}
        settings |= {"check_steps": 2, "iterations": 2, "learner.rollout": 4, "learner.batch": 16}
        keys = flattened(keys)
    choice = "team" if team == "team" else f"team@{team}"
    changes = [f"{team}.{key}={value}" for key, value in settings.items() if key in keys]
    return " ".join([f"{choice}={learner}", *changes])


def record(line, episodes=4):
    """The folder of an evaluation whose episodes are recorded."""
    return run(f"{line} flow=evaluate flow.record=true flow.test_episodes={episodes}").folder


def ready(learner, game, team="team"):
    """Like `eager`, with the game, and with a recording of it for a learner that imitates."""
    recording = "" if learner in REWARDED else f"{team}.recording={record(f'{game} team=random')}"
    return f"{game} {eager(learner, team)} {recording}"
