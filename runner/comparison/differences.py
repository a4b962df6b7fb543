"""Finds the budgets and tuned keys in which the methods on one task differ."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import yaml

from runner.comparison.groups import Group, is_neutral
from runner.comparison.runs import StoredRun
from runner.config.built_in import built_in_folder
from runner.config.params import is_schedule
from runner.config.sections import team_section
from runner.core.trees import flattened

BUDGET_KEYS = ("steps", "episodes", "seconds", "rounds", "oracle_steps")  # of the flow


class Difference(NamedTuple):
    key: str
    kind: str  # "budget" or "tuned"
    methods: dict[str, list[str]]  # by the text of their value


class _Settings(NamedTuple):
    """What a method has set for its flow, or for one of its teams."""

    values: dict[str, Any]  # flattened, but a schedule is one value
    tuned_keys: Sequence[str]  # those that its tuned files set


def differences(groups: Sequence[Group]) -> list[Difference]:
    """The differences among one task's groups.

    A key counts as tuned if a tuned file has set it for any of them. It is compared among the
    methods that have it, and a team's key is compared team by team.
    """
    runs = {group.method: group.counted[0] for group in groups}
    flows = {method: _flow_settings(run) for method, run in runs.items()}
    found = []
    for key in BUDGET_KEYS:
        if methods := _methods_by_value(flows, key):
            found.append(Difference(f"flow.{key}", "budget", methods))
    for key, methods in _tuned_differences(flows):
        if key not in BUDGET_KEYS and not is_neutral(f"flow.{key}"):
            found.append(Difference(f"flow.{key}", "tuned", methods))

    teams = dict.fromkeys(team for run in runs.values() for team in run.summary["teams"])
    by_key: dict[str, dict[str, dict[str, list[str]]]] = {}  # the methods, by key and team
    for team in teams:
        settings = {method: _team_settings(run, team) for method, run in runs.items()}
        for key, methods in _tuned_differences(settings):
            if not is_neutral(f"{team}.{key}"):
                by_key.setdefault(key, {})[team] = methods
    for key, by_team in by_key.items():
        first = next(iter(by_team.values()))
        if all(by_team.get(team) == first for team in teams):
            by_team = {"team": first}
        found += [Difference(f"{team}.{key}", "tuned", by_team[team]) for team in by_team]
    return found


def _tuned_differences(
    settings: Mapping[str, _Settings],
) -> Iterator[tuple[str, dict[str, list[str]]]]:
    tuned_keys = {key for method in settings.values() for key in method.tuned_keys}
    for key in dict.fromkeys(key for method in settings.values() for key in method.values):
        is_tuned = any(f"{tuned}.".startswith(f"{key}.") for tuned in tuned_keys)
        if is_tuned and (methods := _methods_by_value(settings, key)):
            yield key, methods


def _methods_by_value(settings: Mapping[str, _Settings], key: str) -> dict[str, list[str]]:
    """The methods that have the key, by the text of its value; none if they agree."""
    methods: dict[str, list[str]] = {}
    for name, method in settings.items():
        if key in method.values:
            methods.setdefault(_value_text(method.values[key]), []).append(name)
    return methods if len(methods) > 1 else {}


def _value_text(value: Any) -> str:
    """A text that equal values share, such as `1e6` and `1000000`."""
    if is_schedule(value):
        names = sorted(value.keys() - {"schedule"}, key=lambda name: (name != "start", name))
        arguments = ", ".join(f"{name}={_value_text(value[name])}" for name in names)
        return f"{value['schedule']}({arguments})"
    if isinstance(value, list):
        return f"[{', '.join(map(_value_text, value))}]"
    if isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0:
        return f"{int(value):,}"
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _flow_settings(run: StoredRun) -> _Settings:
    return _Settings(_leaves(run.sections["flow"]), _tuned_keys(run, "flow"))


def _team_settings(run: StoredRun, team: str) -> _Settings:
    if team not in run.summary["teams"]:
        return _Settings({}, [])
    section = team_section(run.sections, team)
    return _Settings(_leaves(section.values), _tuned_keys(run, section.key))


def _leaves(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    leaves: dict[str, Any] = {}
    for key, value in section.items():
        if isinstance(value, Mapping) and not is_schedule(value):
            leaves |= _leaves(value, f"{prefix}{key}.")
        else:
            leaves[f"{prefix}{key}"] = value
    return leaves


def _tuned_keys(run: StoredRun, section: str) -> list[str]:
    """The section's tuned keys. A run that has recorded only its files gets the built-in ones'."""
    if "tuned_keys" in run.origin:
        return run.origin["tuned_keys"].get(section, [])
    files = run.origin.get("tuned", {}).get(section, [])
    return [key for file in files for key in _keys_of_built_in(file)]


@cache
def _keys_of_built_in(path: str) -> list[str]:
    file = built_in_folder() / f"{path}.yaml"
    if not file.is_file():
        return []
    content = yaml.safe_load(file.read_bytes())
    keys = []
    for included in content.pop("defaults", []):
        if included != "_self_":
            keys += _keys_of_built_in(included.removeprefix("/").removesuffix("@_here_"))
    return [*keys, *flattened(content)]
