"""Scores groups of runs by one metric, and marks the runs that cannot be compared."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from runner.comparison.groups import Group, group_by
from runner.comparison.metrics import Tag, choices, find_tag, is_test
from runner.comparison.runs import StoredRun
from runner.core.errors import InputError
from runner.core.trees import Array
from runner.data.episodes import TEST_ON

T = TypeVar("T")

# With any of these set for the flow or a stage, the step at which it ends depends on how it goes.
OPEN_ENDED_KEYS = ("target", "episodes", "seconds", "patience")
STEP_TOLERANCE = 0.05  # the fraction of a run's steps by which its tests may be off the others'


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

    for task_groups in group_by(lambda group: group.task, groups).values():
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
    for seed_runs in group_by(lambda run: str(run.config["seed"]), group.counted).values():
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


def _most_common(values: list[T]) -> T:
    return Counter(values).most_common(1)[0][0]
