"""Finds a team whose `algorithm` undoes the option that was chosen for it.

With `team=happo`, a subclass of `PPO` takes all of HAPPO's keys, and the run is named after HAPPO.
It would still learn as MAPPO does.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from runner.config.built_in import built_in_algorithm
from runner.config.imports import resolve
from runner.engine.hosts.recipe import Recipe


def replaced_class_warnings(settings: Mapping[str, Any], recipes: Iterable[Recipe]) -> list[str]:
    """`settings` has the chosen options, under `team` and `team@NAME`, and the typed keys."""
    warnings = []
    for recipe in recipes:
        choice = "team" if recipe.params.key == "team" else f"team@{recipe.name}"
        option = settings.get(choice)
        key = recipe.params.key_of("algorithm")
        if option is None or key not in settings:
            continue
        given = recipe.options.algorithm
        named = built_in_algorithm(option)
        if named and _skips(resolve(given, key), named):
            warnings.append(
                f"{key}={given} is no subclass of {named.__name__}, so {choice}={option} gives it "
                f"only its keys. To learn as {named.__name__} does, derive it from that class."
            )
    return list(dict.fromkeys(warnings))  # several teams may share `team`


def _skips(given: Any, named: Any) -> bool:
    """Whether `given` derives from an algorithm that `named` extends, and not from `named`."""
    given_bases, named_bases = (getattr(each, "__mro__", ()) for each in (given, named))
    shared = [base for base in named_bases if base in given_bases]
    return named not in shared and any(
        base.__module__.startswith("runner.algorithms.") for base in shared
    )
