"""Groups the runs that differ only by their seeds, and names each group's method and task."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from runner.comparison.runs import StoredRun
from runner.config.built_in import built_in_folder
from runner.config.keys import MACHINE, is_among
from runner.config.params import show
from runner.core.trees import Array
from runner.data.episodes import TEST_ON

T = TypeVar("T")

# Keys that do not change what is learned.
NEUTRAL_KEYS = (
    "seed",
    *MACHINE,
    "flow.video",
    "flow.record",
    "flow.log_every",
    "flow.checkpoint_*",
    "flow.objective",
    "flow.direction",
    "flow.require_target",
    "flow.infos",
    "flow.agent_returns",
    "flow.best_episodes",
    "flow.test_after",
    "flow.test_every",
    "flow.test_episodes",
    "flow.test_on",
)


@dataclass(eq=False)
class Group:
    """The runs of one method on one task. N of them are counted, and they have K tests.

    `score_groups` fills in the fields after `runs`.
    """

    task: str
    method: str
    runs: list[StoredRun]
    tag: str = ""  # of the metric that is scored
    sign: int = 1  # -1 if less is better
    steps: Array = field(default_factory=lambda: np.zeros(0))  # [K]
    curves: Array = field(default_factory=lambda: np.zeros((0, 0)))  # [N, K]
    scores: Array = field(default_factory=lambda: np.zeros(0))  # [N]
    other_games: dict[str, Any] = field(default_factory=dict)  # the task's usual `flow.test_on`

    @property
    def metric(self) -> str:
        return self.tag.removeprefix("test/")

    @property
    def is_scored_on_other_game(self) -> bool:
        return f"/{TEST_ON}/" in self.tag

    @property
    def counted(self) -> list[StoredRun]:
        return [run for run in self.runs if run.is_counted]

    @property
    def all_test_scores(self) -> Array:
        """What its runs have scored in each of their tests on the game that is scored."""
        scores = []
        for run in self.counted:
            tests = run.tests if self.is_scored_on_other_game else run.last_stage_tests
            scores += [test[self.tag] for test in tests]
        return np.array(scores, float)


def group_runs(runs: Sequence[StoredRun]) -> list[Group]:
    """The groups of the readable runs, sorted by task and method.

    A method is named by its options and by the typed keys that differ, on whichever task. Tasks,
    and methods that still have one name on a task, are told apart by their configs.
    """
    runs = [run for run in runs if run.config]
    task_of = _task_names(runs)
    several_flows = len({run.settings.get("flow") for run in runs}) > 1
    by_options = group_by(partial(_options_name, with_flow=several_flows), runs)
    groups = []
    for options, option_runs in by_options.items():
        for name, method_runs in _split_by_method(options, option_runs).items():
            for task, task_runs in group_by(lambda run: task_of[run], method_runs).items():
                for method, seeds in _split_by_keys(name, task_runs, _non_env_keys).items():
                    groups.append(Group(task, method, seeds))
    groups.sort(key=lambda group: (natural_order(group.task), natural_order(group.method)))
    return groups


def _split_by_method(options: str, runs: Sequence[StoredRun]) -> dict[str, list[StoredRun]]:
    """Split the runs that have the same options, under names such as `mappo stages lr=0.001`.

    A curriculum makes another method, and so do frozen partners. Their keys depend on the game, so
    they are not in this name.
    """
    shown_keys = [*_class_keys(runs[0]), *_varied_keys([_method_keys(run) for run in runs])]

    def with_training(run: StoredRun) -> str:
        words = [options]
        if run.stages:
            words.append("stages")
        if run.has_partners:
            words.append("partners")
        return " ".join(words)

    methods: dict[str, list[StoredRun]] = {}
    for name, alike_runs in group_by(with_training, runs).items():
        methods |= _split_by_keys(name, alike_runs, _method_keys, shown_keys)
    return methods


def _task_names(runs: Sequence[StoredRun]) -> dict[StoredRun, str]:
    """Each run's task: its game, with the `env` keys that differ among that game's runs."""
    task_of = {}
    for game, game_runs in group_by(_game_name, runs).items():
        for task, task_runs in _split_by_keys(game, game_runs, lambda run: run.game).items():
            for run in task_runs:
                task_of[run] = task
    return task_of


def _game_name(run: StoredRun) -> str:
    name = str(run.settings["env"])
    is_adapter = name in ("pettingzoo", "gymnasium", "rllib", "openspiel", "vmas", "jaxmarl")
    return str(run.game.get("env.id", name)) if is_adapter else name


def _options_name(run: StoredRun, with_flow: bool) -> str:
    """The options of the run's teams, such as `mappo blue=dqn`, and perhaps that of its flow."""
    options = {team: run.settings.get(f"team@{team}") for team in run.summary["teams"]}
    words = []
    if not all(options.values()):  # some team takes the option of `team=`
        words.append(str(run.settings.get("team", "team")))
    words += [f"{team}={option}" for team, option in options.items() if option]
    if with_flow or not words:
        words.append(str(run.settings.get("flow")))
    return " ".join(words)


def _class_keys(run: StoredRun) -> list[str]:
    """The keys that can replace a built-in algorithm's class. Its name alone would mislead."""
    built_in = built_in_folder() / "team"
    keys = []
    for section in ("team", *run.summary["teams"]):
        option = run.settings.get(f"team@{section}") or run.settings.get("team")
        if option != "custom" and (built_in / f"{option}.yaml").is_file():
            keys.append(f"{section}.algorithm")
    return keys


def _non_env_keys(run: StoredRun) -> dict[str, Any]:
    keys = {key: value for key, value in run.config.items() if not run.is_game_key(key)}
    if not run.stages:  # as in a run from before that key
        keys.pop("flow.stages", None)
    return keys | _inherited_by_earlier_stages(run)


def _inherited_by_earlier_stages(run: StoredRun) -> dict[str, Any]:
    """The run's `env` keys that its last stage changes, for each earlier stage that keeps them.

    Neither the task nor `flow.stages` has those values.
    """
    keys = {}
    for index, stage in enumerate(run.stages[:-1]):
        for key in run.stages[-1]:
            if key.startswith("env.") and key not in stage:
                keys[f"flow.stages.{index}.{key}"] = run.config.get(key)
    return keys


def _method_keys(run: StoredRun) -> dict[str, Any]:
    """The teams' keys that were typed, and `use_tuned` if it is off.

    Budgets and the like may differ from task to task.
    """
    keys = {
        key: value
        for key, value in run.settings.items()
        if "." in key and not key.startswith(("env.", "flow."))
    }
    if run.config.get("use_tuned") is False:
        keys["use_tuned"] = False
    return keys


def _split_by_keys(
    name: str,
    runs: Sequence[StoredRun],
    keys_of: Callable[[StoredRun], dict[str, Any]],
    always_shown: Sequence[str] = (),
) -> dict[str, list[StoredRun]]:
    """Split runs by the keys in which they differ, under labels such as `name lr=0.001`."""
    configs = {run: keys_of(run) for run in runs}
    shown = {*_varied_keys(list(configs.values())), *always_shown}
    all_keys = dict.fromkeys(key for config in configs.values() for key in config)
    shown_keys = [key for key in all_keys if key in shown]

    def label(run: StoredRun) -> str:
        config = configs[run]
        settings = [_setting_text(key, config[key]) for key in shown_keys if key in config]
        return " ".join([name, *settings])

    return group_by(label, runs)


def _varied_keys(configs: Sequence[dict[str, Any]]) -> list[str]:
    """Those that change what is learned, and do not have one value in all the configs."""
    keys = []
    for key in dict.fromkeys(key for config in configs for key in config):
        values = {repr(config.get(key)) for config in configs}
        if len(values) > 1 and not is_neutral(key):
            keys.append(key)
    return keys


def is_neutral(key: str) -> bool:
    return is_among(key, NEUTRAL_KEYS)


def _setting_text(key: str, value: Any) -> str:
    short_key = re.sub(r"^(team|env)\.", "", key)
    # A list is written whole, since `show` would cut two long ones to the same text.
    text = json.dumps(value, separators=(",", ":")) if isinstance(value, list) else show(value)
    return f"{short_key}={text}"


def group_by(key: Callable[[T], str], items: Iterable[T]) -> dict[str, list[T]]:
    grouped = defaultdict(list)
    for item in items:
        grouped[key(item)].append(item)
    return dict(grouped)


def natural_order(name: str) -> list[Any]:
    """A sort key by which 16 comes after 4, and 0.001 after 1e-05."""
    parts = re.split(r"(\d+\.?\d*(?:e-?\d+)?)", name)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
