"""Exports the counted runs in the layout that marl-eval reads (Gorsane et al. 2022)."""

from collections.abc import Iterable
from typing import Any

from runner.comparison.groups import Group
from runner.comparison.metrics import Tag
from runner.comparison.runs import StoredRun
from runner.comparison.study import Study
from runner.state.schemas import DamagedFileError

ENVIRONMENT = "marl-run"  # marl-eval aggregates over the tasks of one environment


def marl_eval(study: Study) -> tuple[dict[str, Any], list[str]]:
    """The export, and notes on it. It has the metrics of the team that is scored."""
    task_names = _export_names(group.task for group in study.scored)
    method_names = _export_names(group.method for group in study.scored)
    tasks: dict[str, Any] = {}
    notes = []
    without_best_test = 0
    for group in study.scored:
        seeds = {}
        for run in group.counted:
            try:
                entries = _run_entries(group, run)
            except DamagedFileError as error:
                notes.append(
                    f"The episodes of {run.path} cannot be read, so it is not exported. "
                    f"{error.path.name} is damaged: {error.problem}."
                )
                continue
            seeds[f"seed_{run.config['seed']}"] = entries
            if "best_test" not in run.summary:
                without_best_test += 1
        methods = tasks.setdefault(task_names[group.task], {})
        methods[method_names[group.method]] = seeds
    if without_best_test:
        notes.insert(
            0,
            f"{without_best_test} runs lack the longer test of the best policy, so their "
            "absolute metrics repeat their best test.",
        )
    if any(group.is_scored_on_other_game for group in study.scored):
        notes.append("marl_eval.json has the tests on the runs' own games, not those of test_on.")
    return {ENVIRONMENT: tasks}, notes


def _run_entries(group: Group, run: StoredRun) -> dict[str, Any]:
    """`step_1`, `step_2` and so on for the run's tests, then `absolute_metrics`."""
    teams = list(run.summary["teams"])
    team = Tag.parse(group.tag, teams).team or teams[0]
    records = run.test_episodes()
    tests = [record for record in records if record["policy"] == "last"]
    entries = {
        f"step_{number}": {"step_count": test["steps"], **test["teams"][team]}
        for number, test in enumerate(tests, 1)
    }
    best_policy_tests = [record for record in records if record["policy"] == "best"]
    if candidates := best_policy_tests or tests:
        best = max(candidates, key=lambda test: sum(test["teams"][team]["return"]))
        entries["absolute_metrics"] = best["teams"][team]
    return entries


def _export_names(names: Iterable[str]) -> dict[str, str]:
    """Each name in lower case and without commas, which marl-eval refuses.

    Names that would become equal get apostrophes, to stay apart.
    """
    exported: dict[str, str] = {}
    for name in dict.fromkeys(names):
        candidate = name.lower().replace(",", ";")
        while candidate in exported.values():
            candidate += "'"
        exported[name] = candidate
    return exported
