"""Groups runs and scores them.

Runs that differ only by their seeds form a group: one method on one task.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import resources
from typing import Any, TypeVar

import numpy as np

from runner.comparison.metrics import Tag, choices, find_tag, is_test
from runner.comparison.runs import StoredRun
from runner.config.keys import MACHINE, is_among
from runner.config.params import show
from runner.core.errors import InputError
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
# With any of these set for the flow or a stage, the step at which it ends depends on how it goes.
OPEN_ENDED_KEYS = ("target", "episodes", "seconds", "patience")
STEP_TOLERANCE = 0.05  # the fraction of a run's steps by which its tests may be off the others'


@dataclass(eq=False)
class Group:
    """The runs of one method on one task. N of them are counted, and they have K tests."""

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
    by_options = _group_by(partial(_options_name, with_flow=several_flows), runs)
    groups = []
    for options, option_runs in by_options.items():
        class_keys = _class_keys(option_runs[0])
        by_typed_keys = _split_by_keys(options, option_runs, _method_keys, class_keys)
        for name, method_runs in by_typed_keys.items():
            for task, task_runs in _group_by(lambda run: task_of[run], method_runs).items():
                for method, seeds in _split_by_keys(name, task_runs, _non_env_keys).items():
                    groups.append(Group(task, method, seeds))
    groups.sort(key=lambda group: (natural_order(group.task), natural_order(group.method)))
    return groups


def score_groups(
    groups: Sequence[Group], metric: str | None, direction: str, pick: str, keep_uneven: bool
) -> None:
    """Fill in the curves and scores, and mark the runs that do not belong in them.

    Without a `metric`, each task is scored by its runs' most common objective.
    """
    all_tags = _tags_of(groups)
    test_tags = set(filter(is_test, all_tags))
    all_teams = scored_teams(groups)
    if metric is not None and test_tags and not find_tag(metric, test_tags, all_teams):
        hint = choices(metric, test_tags, all_teams)
        if find_tag(metric, all_tags, all_teams):
            hint = f"For its curves, use --curve {metric}."
        raise InputError(f"--figure {metric} is in no run's tests. {hint}")

    for task_groups in _group_by(lambda group: group.task, groups).values():
        objectives = _objectives(task_groups)
        name = metric or _most_common([objective["name"] for objective in objectives] or [""])
        teams = scored_teams(task_groups)
        tag = find_tag(name, test_tags & _tags_of(task_groups), teams)
        # The value of a user's objective function is logged as `test/objective`.
        tag = tag or find_tag(name, test_tags, all_teams) or "test/objective"
        is_minimised = _usual_direction(tag, task_groups) == "min"
        if direction != "auto":
            is_minimised = direction == "min"
        other_games = _usual_other_games(task_groups)
        for group in task_groups:
            group.tag = tag
            group.sign = -1 if is_minimised else 1
            group.other_games = other_games
            _leave_out_unscorable(group, name, pick)
            if group.counted:
                _score_group(group, pick, keep_uneven)


def scored_teams(groups: Sequence[Group]) -> list[str]:
    """The groups' teams. The one that most of their objectives name comes first."""
    runs = [run for group in groups for run in group.counted]
    teams = dict.fromkeys(team for run in runs for team in run.summary["teams"])
    mentions = Counter(objective["name"].partition("/")[0] for objective in _objectives(groups))
    return sorted(teams, key=lambda team: -mentions[team])


def _tags_of(groups: Sequence[Group]) -> set[str]:
    return {tag for group in groups for run in group.counted for tag in run.tags}


def _objectives(groups: Sequence[Group]) -> list[dict[str, Any]]:
    summaries = [run.summary for group in groups for run in group.counted]
    return [summary["objective"] for summary in summaries if summary["objective"]]


def _usual_direction(tag: str, groups: Sequence[Group]) -> str:
    """That of the runs whose objective is this metric, on whichever game it is tested."""
    tags = _tags_of(groups)
    teams = scored_teams(groups)
    scored = Tag.parse(tag, teams)
    directions = []
    for objective in _objectives(groups):
        other = Tag.parse(find_tag(objective["name"], tags, teams) or "", teams)
        if tag == "test/objective" or (other.team, other.metric) == (scored.team, scored.metric):
            directions.append(objective["direction"])
    return _most_common(directions or ["min" if scored.metric == "nash_conv" else "max"])


def _usual_other_games(groups: Sequence[Group]) -> dict[str, Any]:
    """For each name in the runs' `flow.test_on`, the keys that most of them give it."""
    definitions = defaultdict(list)
    for group in groups:
        for run in group.counted:
            for name, keys in run.other_games.items():
                definitions[name].append(keys)
    return {name: max(keys, key=keys.count) for name, keys in definitions.items()}


def _leave_out_unscorable(group: Group, objective_name: str, pick: str) -> None:
    is_user_function = group.metric == "objective" and objective_name != "objective"
    for run in group.counted:
        if any(test.get(group.tag) is None for test in run.tests):
            run.leave_out(f"has no {group.metric} in some test")
        elif is_user_function and run.summary["objective"]["name"] != objective_name:
            run.leave_out(f"has another objective than {objective_name}")
        elif not run.tests_the_usual_game(group.tag, group.other_games):
            run.leave_out(f"means another game in flow.{TEST_ON} than most runs of its task")
        elif run.missed_last_stage and not group.is_scored_on_other_game:
            run.leave_out("ended before its last stage, so it was not tested on this task")
        elif pick == "best" and _best_policy_score(run, group.metric) is None:
            run.leave_out(f"has no {group.metric} of its best policy")


def _score_group(group: Group, pick: str, keep_uneven: bool) -> None:
    test_steps = {run: np.array([test["steps"] for test in run.tests]) for run in group.counted}
    group.steps = _mark_uneven(test_steps, keep_uneven)
    _leave_out_repeated_seeds(group)
    curves = []
    scores = []
    for run in group.counted:
        values = [test[group.tag] for test in run.tests]
        curves.append(np.interp(group.steps, test_steps[run], values) if run.mark else values)
        scores.append(_best_policy_score(run, group.metric) if pick == "best" else values[-1])
    group.curves = np.array(curves, float)
    group.scores = np.array(scores)


def _best_policy_score(run: StoredRun, metric: str) -> float | None:
    team, _, name = metric.partition("/")
    return run.summary.get("best_test", {}).get(team, {}).get(name)


def _leave_out_repeated_seeds(group: Group) -> None:
    """Keep one run of each seed: the latest, and an unmarked one before any marked one."""
    for seed_runs in _group_by(lambda run: str(run.config["seed"]), group.counted).values():
        kept = max(seed_runs, key=lambda run: (not run.mark, run.start_time))
        for run in seed_runs:
            if run is not kept:
                run.leave_out(f"repeats the seed of {kept.path}")


def _mark_uneven(test_steps: dict[StoredRun, Array], keep_uneven: bool) -> Array:
    """Mark the runs that were tested unlike the others, and return the usual steps of the tests.

    Where a run's end depends on how it goes, they still count: leaving them out would bias the
    mean of the rest.
    """
    # A run's plan is its number of tests, and the number of episodes in each.
    plans = {
        run: (len(steps), run.config.get("flow.test_episodes")) for run, steps in test_steps.items()
    }
    usual_tests, usual_episodes = _most_common(list(plans.values()))
    is_open_ended = _is_open_ended(next(iter(test_steps)))
    if is_open_ended:
        usual_tests = max(tests for tests, episodes in plans.values() if episodes == usual_episodes)
    usual_plan = (usual_tests, usual_episodes)
    usual_steps = np.median([test_steps[run] for run in plans if plans[run] == usual_plan], 0)
    tolerance = STEP_TOLERANCE * usual_steps[-1]
    for run, steps in test_steps.items():
        if plans[run] != usual_plan or np.abs(steps - usual_steps).max() > tolerance:
            tests, episodes = plans[run]
            run.mark = (
                f"unevenly tested: {tests} tests of {episodes} episodes to step {steps[-1]:,}, "
                f"against {usual_tests} of {usual_episodes} to {usual_steps[-1]:,.0f}"
            )
            run.is_counted = keep_uneven or (is_open_ended and episodes == usual_episodes)
    return usual_steps


def _is_open_ended(run: StoredRun) -> bool:
    parts = [run.sections["flow"], *run.stages]
    return any(part.get(key) is not None for part in parts for key in OPEN_ENDED_KEYS)


def _task_names(runs: Sequence[StoredRun]) -> dict[StoredRun, str]:
    """Each run's task: its game, with the `env` keys that differ among that game's runs."""
    task_of = {}
    for game, game_runs in _group_by(_game_name, runs).items():
        for task, task_runs in _split_by_keys(game, game_runs, lambda run: run.game).items():
            for run in task_runs:
                task_of[run] = task
    return task_of


def _game_name(run: StoredRun) -> str:
    name = str(run.settings["env"])
    is_adapter = name in ("pettingzoo", "gymnasium", "rllib", "openspiel", "vmas", "jaxmarl")
    return str(run.game.get("env.id", name)) if is_adapter else name


def _options_name(run: StoredRun, with_flow: bool) -> str:
    """The options of the run's teams, such as `mappo blue=dqn`, and perhaps that of its flow.

    A curriculum makes another method, and so do frozen partners. Their keys depend on the game, so
    they are not in this name.
    """
    options = {team: run.settings.get(f"team@{team}") for team in run.summary["teams"]}
    words = []
    if not all(options.values()):  # some team takes the option of `team=`
        words.append(str(run.settings.get("team", "team")))
    words += [f"{team}={option}" for team, option in options.items() if option]
    if with_flow or not words:
        words.append(str(run.settings.get("flow")))
    if run.stages:
        words.append("stages")
    if run.has_partners:
        words.append("partners")
    return " ".join(words)


def _class_keys(run: StoredRun) -> list[str]:
    """The keys that can replace a built-in algorithm's class. Its name alone would mislead."""
    built_in = resources.files("runner.conf") / "team"
    keys = []
    for section in ("team", *run.summary["teams"]):
        option = run.settings.get(f"team@{section}") or run.settings.get("team")
        if option != "custom" and (built_in / f"{option}.yaml").is_file():
            keys.append(f"{section}.algorithm")
    return keys


def _non_env_keys(run: StoredRun) -> dict[str, Any]:
    keys = {key: value for key, value in run.config.items() if not key.startswith("env.")}
    if not run.stages:  # as in a run from before that key
        keys.pop("flow.stages", None)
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
    varied_keys = []
    for key in dict.fromkeys(key for config in configs.values() for key in config):
        values = {repr(config.get(key)) for config in configs.values()}
        if (len(values) > 1 and not is_neutral(key)) or key in always_shown:
            varied_keys.append(key)

    def label(run: StoredRun) -> str:
        config = configs[run]
        settings = [_setting_text(key, config[key]) for key in varied_keys if key in config]
        return " ".join([name, *settings])

    return _group_by(label, runs)


def is_neutral(key: str) -> bool:
    return is_among(key, NEUTRAL_KEYS)


def _setting_text(key: str, value: Any) -> str:
    short_key = re.sub(r"^(team|env)\.", "", key)
    # A list is written whole, since `show` would cut two long ones to the same text.
    text = json.dumps(value, separators=(",", ":")) if isinstance(value, list) else show(value)
    return f"{short_key}={text}"


def _group_by(key: Callable[[T], str], items: Iterable[T]) -> dict[str, list[T]]:
    grouped = defaultdict(list)
    for item in items:
        grouped[key(item)].append(item)
    return grouped


def _most_common(values: list[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def natural_order(name: str) -> list[Any]:
    """A sort key by which 16 comes after 4, and 0.001 after 1e-05."""
    parts = re.split(r"(\d+\.?\d*(?:e-?\d+)?)", name)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
