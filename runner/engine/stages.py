"""`flow.stages`: what each stage of a curriculum plays, and when it ends."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from runner.config.changes import changed, changed_by
from runner.config.params import Section, convert, show
from runner.config.ranges import Count, Positive
from runner.core.errors import InputError, suggest
from runner.engine.budget import Budget
from runner.engine.hosts.recipe import SAVED
from runner.engine.params import TrainingParams
from runner.engine.pools.players import SCRIPTED, as_mapping
from runner.engine.setup import Setup

UNITS = "steps", "episodes", "seconds"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StageLimits:
    """The first that is reached ends the stage. Budgets count from its beginning."""

    steps: Count | None = None
    episodes: Count | None = None
    seconds: Positive | None = None
    target: float | None = None  # of the run's objective, in this stage's tests


class Stage(NamedTuple):
    key: str  # such as flow.stages.0
    limits: StageLimits
    changes: Mapping[str, Any]  # the keys of `env` and of opponents, as they were given
    setup: Setup  # the run's, with those changes


def read_stages(
    entries: Sequence[Mapping[str, Any]], setup: Setup, params: TrainingParams
) -> list[Stage]:
    """Check each stage's keys, and open its game once."""
    stages = []
    for index, entry in enumerate(entries):
        key = f"flow.stages.{index}"
        limits, rest = Section(key, changed({}, entry)).take(StageLimits)
        _check_limits(limits, key, params, is_last=index == len(entries) - 1)
        sections = {name: _section(name, rest, setup) for name in rest.values}
        with changed_by(key):
            stages.append(Stage(key, limits, rest.values, setup.variant(sections, key)))
    return stages


def _check_limits(limits: StageLimits, key: str, params: TrainingParams, is_last: bool) -> None:
    if limits == StageLimits() and not is_last:
        raise InputError(f"{key} would never end. Give it steps, episodes, seconds or a target.")
    if limits.target is not None and not (params.test_episodes and params.test_every):
        raise InputError(
            f"{key}.target={limits.target:g} needs tests during the run. Raise flow.test_episodes "
            "and flow.test_every above 0."
        )


def _section(name: str, stage: Section, setup: Setup) -> dict[str, Any]:
    """The keys that a stage gives to `env` or to a team."""
    key, value = stage.key_of(name), stage.values[name]
    if name != "env" and name not in setup.recipes:
        if name in setup.config["env"]:
            fix = f"For the game's key, write env: {{{name}: {show(value)}}}."
        else:
            limits = [field.name for field in fields(StageLimits)]
            fix = suggest(name, ["env", *setup.recipes, *limits])
        raise InputError(f"{key}={show(value)}: a stage has no such key. {fix}")
    if name == "env":
        return convert(value, dict[str, Any], key)

    # An opponent may also be named as a tournament's player is.
    keys = dict(as_mapping(convert(value, str | dict[str, Any], key)))
    if "host" in keys:
        raise InputError(f"{key}.host cannot differ between stages. Set {name}.host for the run.")
    if "algorithm" in keys:
        algorithm = convert(keys["algorithm"], str, f"{key}.algorithm")
        return {"learn": False, **keys, "algorithm": SCRIPTED.get(algorithm, algorithm)}
    if "load" in keys:
        return {"algorithm": SAVED, "learn": False, "explore": False, **keys}
    return keys


def has_own_budget(entries: Sequence[Mapping[str, Any]]) -> bool:
    """Whether all stages have a budget in one unit, so that the run needs none."""
    return bool(entries) and any(all(entry.get(unit) for entry in entries) for unit in UNITS)


def check_budget(stages: Sequence[Stage], budget: Budget) -> None:
    """Refuse a run's budget that is sure to be spent before the last stage."""
    for unit in UNITS:
        limit = getattr(budget, unit)
        lengths = [_length(stage.limits, unit) for stage in stages]
        if limit and sum(lengths[:-1]) >= limit:
            raise InputError(
                f"flow.{unit}={limit} ends the run before its last stage, as the earlier ones take "
                f"{sum(lengths[:-1]):,} {unit}. Raise it, or shorten them."
            )
        if limit and sum(lengths) > limit:
            log.warning(
                "flow.%s=%s cuts the last stage short. The stages take %s.",
                unit,
                limit,
                f"{sum(lengths):,}",
            )


def horizon_of(stages: Sequence[Stage], budget: Budget) -> Budget:
    """The budget that schedules follow: the run's, or the sum of the stages' if that is less."""
    limits = {unit: getattr(budget, unit) for unit in UNITS}
    for unit in UNITS:
        of_stages = [getattr(stage.limits, unit) for stage in stages]
        if all(of_stages):
            limits[unit] = min(sum(of_stages), limits[unit] or math.inf)
    return Budget(**limits)


def _length(limits: StageLimits, unit: str) -> float:
    """The stage's budget in that unit, if nothing else can end it. Else 0."""
    budget = getattr(limits, unit)
    return budget if budget and limits == StageLimits(**{unit: budget}) else 0
