"""The runs that count, in the layout that marl-eval reads (Gorsane et al. 2022)."""

from collections.abc import Iterable
from typing import Any

from runner.comparison.groups import Group
from runner.comparison.runs import StoredRun
from runner.comparison.study import Study

ENVIRONMENT = "marl-run"  # marl-eval aggregates over the tasks of one environment


def marl_eval(study: Study) -> tuple[dict[str, Any], list[str]]:
    """The export, and notes on it. The metrics are those of the team whose figure is scored."""
    tasks: dict[str, Any] = {}
    task_names = _lowered(group.task for group in study.scored)
    method_names = _lowered(group.method for group in study.scored)
    short, lost = 0, []
    for group in study.scored:
        runs = tasks.setdefault(task_names[group.task], {})[method_names[group.method]] = {}
        for run in group.counted:
            if steps := _steps(group, run):
                runs[f"seed_{run.config['seed']}"] = steps
                short += "best_test" not in run.summary
            else:
                lost.append(f"The episodes of {run.path} cannot be read, so it is not exported.")
    note = f"{short} runs have no longer test, so their absolute metrics repeat their best test."
    return {ENVIRONMENT: tasks}, [note] * bool(short) + lost


def _steps(group: Group, run: StoredRun) -> dict[str, Any]:
    teams, lines = list(run.summary["teams"]), run.episodes()
    team = own if (own := group.figure.partition("/")[0]) in teams else teams[0]
    tests = [line for line in lines if line["policy"] == "last"]
    steps = {
        f"step_{number}": {"step_count": test["steps"], **test["teams"][team]}
        for number, test in enumerate(tests, 1)
    }
    longer = [line for line in lines if line["policy"] == "best"] or tests
    if best := max(longer, key=lambda test: sum(test["teams"][team]["return"]), default=None):
        steps["absolute_metrics"] = best["teams"][team]
    return steps


def _lowered(names: Iterable[str]) -> dict[str, str]:
    """Names that differ only by their case must stay apart. marl-eval refuses commas."""
    lowered: dict[str, str] = {}
    for name in dict.fromkeys(names):
        lowered[name] = name.lower().replace(",", ";")
        while list(lowered.values()).count(lowered[name]) > 1:
            lowered[name] += "'"
    return lowered
