"""Moves a learner to the game of another stage."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from runner.core.entities import describe_entities
from runner.core.errors import InputError
from runner.core.spaces import describe
from runner.core.spec import Spec
from runner.engine.hosts.recipe import Recipe
from runner.learn.carry_over import built_alike, carry_over
from runner.planning.team import ModelTeam

if TYPE_CHECKING:
    from runner.engine.hosts.inline import InlineHost


def needs_successor(host: "InlineHost", recipe: Recipe) -> bool:
    """Whether anything differs that the team is built for. If not, the same object plays on."""

    def built_for(recipe: Recipe) -> list[Any]:
        watched = [recipe.others[name] for name in host.traits.watches]
        return [_interface(spec) for spec in (recipe.spec, *watched)]

    return built_for(host.recipe) != built_for(recipe)


def _interface(spec: Spec) -> Any:
    state = None if spec.state_space is None else describe(spec.state_space)
    columns = [group.columns for group in spec.groups]
    flags = spec.masked, spec.turn_based
    return spec.describe(), columns, state, describe_entities(spec.state_entities), flags


def transfer_learner(
    host: "InlineHost", untrained: "InlineHost", successor: "InlineHost"
) -> list[str]:
    """Give `successor` all that `host` has learned, and return lines for the log.

    `untrained` is as `host` was when it had just been started.
    """
    name = host.recipe.name
    snapshot = host.snapshot()
    if snapshot is None:
        raise InputError(
            f"Team {name} gives no snapshot, so it cannot move to other agents or spaces. Give it "
            "weights and load_weights, or keep those in all stages."
        )
    if isinstance(host.team, ModelTeam):
        raise InputError(
            f"The model of team {name} is of one game's agents and spaces. Keep those in all "
            "stages, or pick a model-free learner."
        )
    snapshot = replace(snapshot, source=f"The policy of team {name}")
    transfer = snapshot.transfer_to(successor.spec)
    alike = built_alike(untrained.team, successor.team)
    snapshot.load_into(successor.team, successor.spec)
    try:
        afresh = carry_over(host.team, successor.team, transfer, alike)
    except InputError as error:
        raise InputError(f"Team {name} cannot carry on in this game. {error}") from None

    lines = []
    if mapping := snapshot.describe_transfer(successor.spec):
        lines.append(f"Transfer to {name}: {mapping}")
    if afresh:
        lines.append(f"Team {name} carries on, but these start afresh: {'; '.join(afresh)}.")
    return lines
