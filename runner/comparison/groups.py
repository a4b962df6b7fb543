"""Runs that differ only by their seeds form a group: one method on one task."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from runner.comparison.runs import StoredRun
from runner.core.errors import InputError, suggest
from runner.core.params import show
from runner.core.trees import Array

T = TypeVar("T")

# Keys that do not change what is learned.
NEUTRAL = re.compile(
    r"seed|device|threads|[^.]+\.host|flow\.(workers|timeout|video|record|log_every|objective"
    r"|direction|require_target|infos|best_episodes|test_(after|every|episodes)|checkpoint_.*)"
)
SLACK = 0.05  # of a run's steps, by which its tests may be off those of the others


@dataclass(eq=False)
class Group:
    task: str
    method: str
    runs: list[StoredRun]
    figure: str = ""  # the tag of its score, after `test/`
    sign: int = 1  # -1 if less is better
    steps: Array = field(default_factory=lambda: np.zeros(0))  # [K]: of the tests
    curves: Array = field(default_factory=lambda: np.zeros((0, 0)))  # [N, K], of those that count
    scores: Array = field(default_factory=lambda: np.zeros(0))  # [N]

    @property
    def counted(self) -> list[StoredRun]:
        return [run for run in self.runs if run.counts]


def group_runs(runs: Sequence[StoredRun]) -> list[Group]:
    """Tasks and methods are named by the options that were picked, and by the keys that differ."""
    groups = []
    for name, of_game in _by(_game, (r for r in runs if r.config)).items():
        for task, of_task in _told_apart(name, of_game, env=True).items():
            flows = len({run.settings.get("flow") for run in of_task}) > 1
            for team, of_team in _by(partial(_teams, with_flow=flows), of_task).items():
                named = _told_apart(team, of_team, env=False)
                groups += [Group(task, method, own) for method, own in named.items()]
    return sorted(groups, key=lambda group: (_in_order(group.task), _in_order(group.method)))


def score(groups: Sequence[Group], figure: str | None, pick: str, keep_uneven: bool) -> None:
    """Fill in the curves and scores, and mark the runs that do not belong in them."""
    tags = {tag for group in groups for run in group.counted for tag in run.tests[-1]}
    known = [tag.removeprefix("test/") for tag in tags if tag.startswith("test/")]
    if figure is not None and known and figure not in known:
        raise InputError(f"--figure {figure} is in no run's tests. {suggest(figure, known)}")
    for of_task in _by(lambda group: group.task, groups).values():
        objectives = [run.summary["objective"] for group in of_task for run in group.counted]
        signs = {own["name"]: -1 if own["direction"] == "min" else 1 for own in objectives}
        usual = figure or _commonest([own["name"] for own in objectives] or [""])
        sign = signs.get(usual, -1 if usual == "nash_conv" else 1)
        for group in of_task:
            group.figure = usual if usual in known else "objective"  # a user's function
            group.sign = sign
            _score(group, pick, keep_uneven)


def _score(group: Group, pick: str, keep_uneven: bool) -> None:
    tag, seeds = f"test/{group.figure}", set()
    team, _, name = group.figure.partition("/")
    bests = {run: run.summary.get("best_test", {}).get(team, {}).get(name) for run in group.runs}
    for run in group.counted:
        if any(test.get(tag) is None for test in run.tests):
            run.leave_out(f"has no {group.figure} in some test")
        elif pick == "best" and bests[run] is None:
            run.leave_out(f"has no {group.figure} of its best policy")
        elif run.config["seed"] in seeds:
            run.leave_out(f"repeats the seed {run.config['seed']}")
        else:
            seeds.add(run.config["seed"])
    if not (runs := group.counted):
        return
    plans = {run: (len(run.tests), run.config.get("flow.test_episodes")) for run in runs}
    steps = {run: np.array([test["steps"] for test in run.tests]) for run in runs}
    usual = _commonest(list(plans.values()))
    marks = np.median([steps[run] for run in runs if plans[run] == usual], 0)
    for run in runs:
        if plans[run] != usual or np.abs(steps[run] - marks).max() > SLACK * marks[-1]:
            run.mark = (
                f"unevenly tested: {plans[run][0]} tests of {plans[run][1]} episodes to step "
                f"{steps[run][-1]:,}, against {usual[0]} of {usual[1]} to {marks[-1]:,.0f}"
            )
            run.counts = keep_uneven
    values = {run: [test[tag] for test in run.tests] for run in group.counted}
    group.steps = marks
    group.curves = np.array(
        [np.interp(marks, steps[run], own) if run.mark else own for run, own in values.items()]
    )
    group.scores = np.array([bests[r] if pick == "best" else own[-1] for r, own in values.items()])


def _game(run: StoredRun) -> str:
    name = str(run.settings.get("env", run.config.get("env.game")))
    is_adapter = name in ("pettingzoo", "gymnasium", "openspiel", "vmas")
    return str(run.config.get("env.id", name)) if is_adapter else name


def _teams(run: StoredRun, with_flow: bool) -> str:
    own = {team: run.settings.get(f"team@{team}") for team in run.summary["teams"]}
    words = [] if own and all(own.values()) else [str(run.settings.get("team"))]
    words += [f"{team}={option}" for team, option in own.items() if option]
    return " ".join(words + [str(run.settings.get("flow"))] * with_flow)


def _told_apart(name: str, runs: Sequence[StoredRun], env: bool) -> dict[str, list[StoredRun]]:
    """By `name`, and the values of those keys of the game, or else of the rest, that differ."""
    keys = dict.fromkeys(key for run in runs for key in run.config if key.startswith("env.") == env)
    keys = {key: None for key in keys if not NEUTRAL.fullmatch(key)}
    varied = [key for key in keys if len({repr(run.config.get(key)) for run in runs}) > 1]

    def label(run: StoredRun) -> str:
        own = (f"{_short(key)}={_text(run.config[key])}" for key in varied if key in run.config)
        return " ".join([name, *own])

    return _by(label, runs)


def _short(key: str) -> str:
    return re.sub(r"^(team|env)\.", "", key)


def _text(value: Any) -> str:
    """Whole, since `show` would cut two long lists to the same text."""
    return json.dumps(value, separators=(",", ":")) if isinstance(value, list) else show(value)


def _by(key: Callable[[T], str], things: Iterable[T]) -> dict[str, list[T]]:
    found = defaultdict(list)
    for thing in things:
        found[key(thing)].append(thing)
    return found


def _commonest(values: list[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def _in_order(name: str) -> list[Any]:
    """So that 16 comes after 4, and 0.001 after 1e-05."""
    parts = re.split(r"(\d+\.?\d*(?:e-?\d+)?)", name)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
