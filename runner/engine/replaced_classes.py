"""Finds a team whose `algorithm` undoes the option that was chosen for it.

With `team=happo`, a subclass of `PPO` takes all of HAPPO's keys, and the run is named after HAPPO.
It would still learn as MAPPO does.
"""

from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Any

import yaml

from runner.config.imports import is_reference, resolve
from runner.engine.hosts.recipe import Recipe


def replaced_class_warnings(settings: Mapping[str, Any], recipes: Iterable[Recipe]) -> list[str]:
    """`settings` has the chosen options, under `team` and `team@NAME`."""
    warnings = []
    for recipe in recipes:
        choice = "team" if recipe.params.key == "team" else f"team@{recipe.name}"
        option = settings.get(choice)
        key, given = recipe.params.key_of("algorithm"), recipe.options.algorithm
        named = _algorithm_of(option) if key in settings else None
        if named and _skips(resolve(given, key), named):
            warnings.append(
                f"{key}={given} is no subclass of {named.__name__}, so {choice}={option} gives it "
                f"only its keys. To learn as {named.__name__} does, derive it from that class."
            )
    return list(dict.fromkeys(warnings))  # several teams may share `team`


def _algorithm_of(option: str | None) -> Any:
    """The class that a built-in option's own file names, if any."""
    file = resources.files("runner.conf") / "team" / f"{option}.yaml"
    path = yaml.safe_load(file.read_text("utf-8")).get("algorithm", "") if file.is_file() else ""
    return resolve(path, "team.algorithm") if is_reference(path) else None


def _skips(given: Any, named: Any) -> bool:
    """Whether `given` derives from an algorithm that `named` extends, and not from `named`."""
    given_bases, named_bases = (getattr(each, "__mro__", ()) for each in (given, named))
    shared = [base for base in named_bases if base in given_bases]
    return named not in shared and any(
        base.__module__.startswith("runner.algorithms.") for base in shared
    )
