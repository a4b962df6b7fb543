"""`flow.partners`: the pools of frozen partners that learners train beside."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from runner.algorithms.factory import team_factory
from runner.config.params import Entry
from runner.core.errors import InputError
from runner.engine.hosts.recipe import PartnerPool, Recipe
from runner.engine.pools.players import add_players, restore_players
from runner.engine.setup import Setup
from runner.storage.policies import policy_origin
from runner.storage.pools import Pool
from runner.storage.run_folder import RunFolder

KEY = "flow.partners"


def add_partners(setup: Setup, entries: Sequence[Entry], learner_seats: int) -> None:
    """Put the listed players into the recipe of each learning team that they fit."""
    recipes = {
        team: recipe
        for team, recipe in setup.recipes.items()
        if len(recipe.spec.agents) > 1 and _learns(recipe)
    }
    if not recipes:
        raise InputError(
            f"{KEY} needs a team of several agents that learns, and there is none. Pick a learner, "
            "or join agents with env.teams."
        )
    pools = {
        team: Pool(team, recipe.options.test_mode or "sample", setup.resumed)
        for team, recipe in recipes.items()
    }
    if setup.resumed:
        restore_players(setup, pools.values())
    else:
        add_players(setup, pools, entries, KEY)
    if not any(pools.values()):
        raise InputError(f"{KEY}: the run's copies of them, under pool/, are gone. Restore them.")

    for team, pool in pools.items():
        if pool.members:
            names = tuple(map(pool.name, range(len(pool))))
            partners = PartnerPool(tuple(pool.members), names, learner_seats, pool.test_mode)
            setup.recipes[team] = replace(recipes[team], partners=partners)
    setup.exploitability = None  # it would evaluate the learner beside itself


def write_partners(recipe: Recipe, folder: RunFolder, origin: Mapping[str, Any]) -> None:
    """Store the team's partners under `pool/`, as the originals may change before a resume."""
    if recipe.partners is None:
        return
    pool = Pool(recipe.name, recipe.partners.test_mode, resumed=None)
    for member, name in zip(recipe.partners.members, recipe.partners.names, strict=True):
        pool.add(member, name, source=member.source)
    pool.write(folder, policy_origin(recipe.name, recipe.spec, steps=0) | dict(origin))


def describe_partners(recipe: Recipe) -> str:
    """For a run's first lines."""
    assert recipe.partners is not None
    first, *others = recipe.partners.names
    who = f"one of {len(others) + 1} partners" if others else f"the partner {first}"
    return (
        f"In each episode, the learner of {recipe.name} plays {recipe.partners.own_seats} of its "
        f"{len(recipe.spec.agents)} agents, and {who} the rest."
    )


def _learns(recipe: Recipe) -> bool:
    factory = team_factory(recipe.options.algorithm, recipe.params.key_of("algorithm"))
    return recipe.options.learn and (hasattr(factory, "learn") or not inspect.isclass(factory))
