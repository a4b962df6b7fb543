"""Builds a team from its recipe, checks it, and reads its traits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from runner.algorithms.factory import team_factory
from runner.algorithms.hmp import HMP
from runner.config.imports import anchored, with_files_anchored
from runner.config.needs import EXPLORING, unmet_needs
from runner.config.params import Section, build, show
from runner.core.context import Context
from runner.core.errors import InputError, suggest
from runner.core.trees import flattened
from runner.engine.hosts.global_generators import GlobalGenerators
from runner.engine.hosts.protocol import Traits
from runner.engine.hosts.recipe import Recipe
from runner.learn.input_report import describe_inputs
from runner.learn.kernel_report import describe_kernels
from runner.learn.team import NeuralTeam
from runner.planning.dyna import Dyna
from runner.planning.imagination import ImaginingTeam
from runner.state.migrations import with_inherited_keys
from runner.state.snapshot import Snapshot

# Names that a user may have given to `learn` by mistake.
LEARN_SYNONYMS = "update", "train", "fit", "optimize", "train_step"
# Keys that say how inputs, actions and rewards are scaled.
SCALE_KEYS = "read_as", "action_scale", "normalize_epsilon", "normalize_rewards"


def build_team(recipe: Recipe, context: Context, global_generators: GlobalGenerators) -> Any:
    """Build the team, and give it the policy that is to be loaded."""
    params = recipe.params
    loaded = recipe.loaded
    factory = team_factory(recipe.options.algorithm, params.key_of("algorithm"))
    source = f"{params.key_of('algorithm')}={recipe.options.algorithm}"
    with global_generators:
        team = build(factory, with_inherited_keys(factory, params), context=context, loaded=loaded)
    if hasattr(team, "weights") != hasattr(team, "load_weights"):
        raise InputError(f"{source} has only one of weights and load_weights. Give it both.")
    if loaded is not None and not hasattr(team, "snapshot"):
        if not hasattr(team, "load_weights"):
            raise InputError(
                f"{loaded.source}: {source} has no load_weights to take it with. To play a "
                f"stored policy as it is, use team@{recipe.name}=saved."
            )
        _check_structure(getattr(team, "architecture_keys", ()), params, loaded)
        loaded.load_into(team, recipe.spec)
    return team


def with_loaded_scales(params: Section, loaded: Snapshot) -> Section:
    """Keys in `SCALE_KEYS` that are `auto` take their values from the loaded policy."""
    # A model-based team has these keys in its `learner`.
    stored = loaded.params.get("learner", loaded.params)

    def followed(values: Any) -> Any:
        if not (isinstance(values, Mapping) and isinstance(stored, Mapping)):
            return values
        keys = [key for key in SCALE_KEYS if values.get(key) == "auto" and key in stored]
        return {**values, **{key: stored[key] for key in keys}}

    values = followed(params.values)
    if "learner" in values:
        values["learner"] = followed(values["learner"])
    return replace(params, values=values)


def _check_structure(structure: Iterable[str], params: Section, loaded: Snapshot) -> None:
    """Check that the parameters in `structure` are as they were when the weights were learned."""
    current = flattened(with_files_anchored(params.values))
    # A policy may move into a model-based team, whose learner's keys are nested, or out of one.
    prefix = "learner." if "learner.algorithm" in current else ""
    for name, stored in flattened(loaded.params).items():
        name = name.removeprefix("learner.")
        path = name if name.startswith("model.") else prefix + name
        is_structural = any(name == part or name.startswith(f"{part}.") for part in structure)
        if is_structural and current.get(path) != stored:
            key = params.key_of(path)
            raise InputError(
                f"{key}={show(current.get(path))} does not fit the weights of {loaded.source}. "
                f"Set {key}={show(stored)}, as when they were learned."
            )


def traits_of(recipe: Recipe, context: Context, team: Any) -> Traits:
    """Read a team's traits from the optional methods and attributes that it has."""
    learns = context.learn and hasattr(team, "learn")
    has_weights = hasattr(team, "weights")
    handles_tests = getattr(team, "handles_tests", False) is True
    can_be_frozen = not learns or has_weights or hasattr(team, "policy")
    watches = tuple(getattr(team, "watches", ()))
    for name in watches:
        if name not in context.others:
            raise InputError(
                f"Team {recipe.name} watches {name}, which is not another team of this game. "
                f"{suggest(str(name), context.others)}"
            )
    misnamed_learn = None
    if context.learn and not learns:
        misnamed_learn = next((name for name in LEARN_SYNONYMS if name in vars(type(team))), None)
    return Traits(
        label=_label(recipe, team, learns),
        learns=learns,
        has_weights=has_weights,
        tested_live=handles_tests or not can_be_frozen,
        watches=watches,
        reads_state=getattr(team, "reads_state", True),
        rollout=team.rollout_ticks if isinstance(team, NeuralTeam) else None,
        unmet_needs=tuple(_unmet_needs(team).items()),
        misnamed_learn=misnamed_learn,
        handles_tests=handles_tests,
        kernels=describe_kernels(team),
        inputs=describe_inputs(team),
        concludes_ticks=isinstance(team, HMP),
        can_be_overruled=not learns or _can_be_overruled(team),
    )


def _can_be_overruled(team: Any) -> bool:
    """A team that observes no outcome, as one that clones a recording, learns nothing from play."""
    if isinstance(team, Dyna):
        team = team.inner
    return callable(getattr(team, "overrule", None)) or not hasattr(team, "observe")


def _unmet_needs(team: Any) -> dict[str, str]:
    unmet = unmet_needs(getattr(team, "params", None), team)
    if isinstance(team, ImaginingTeam):
        for key, what in _unmet_needs(team.inner).items():
            if not (what == EXPLORING and team.context.learn):  # it always explores in the model
                unmet.setdefault(f"learner.{key}", what)
    return unmet


def _label(recipe: Recipe, team: Any, learns: bool) -> str:
    module, _, class_name = anchored(recipe.options.algorithm).rpartition("->")
    if module.startswith("runner."):
        label = getattr(team, "label", class_name)
    else:
        label = recipe.options.algorithm
    if hasattr(team, "learn") and not learns:
        label += " (frozen)"
    return label
