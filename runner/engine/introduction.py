"""A run's first lines: its teams and their policies, with warnings of what looks like a mistake."""

import logging
from collections.abc import Sequence

from runner.core.spec import Spec
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.pools.partners import describe_partners
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.state.snapshot import Snapshot
from runner.storage.policies import game_name

log = logging.getLogger(__name__)


def introduce(run: Run, setup: Setup) -> None:
    hosts = run.hosts
    say = run.terminal.say
    run.terminal.introduce({name: (host.spec, host.traits.label) for name, host in hosts.items()})
    if run.origin["tuned"] and hosts:  # none apply to the players of a tournament
        say(f"Tuned settings: {', '.join(run.origin['tuned'])}")
    for name, host in hosts.items():
        if host.traits.inputs:
            say(f"Inputs of {name}: {host.traits.inputs}")
        if host.traits.kernels:
            say(f"Kernels of {name}: {host.traits.kernels}")

    loaded = [recipe.loaded for recipe in setup.recipes.values() if recipe.loaded]
    policies = [*loaded, *setup.listed_policies]
    _warn_of_missing_masks(policies, setup)
    _note_other_games(policies, run)
    for line in setup.listed_transfers:
        say(line)
    for name, host in hosts.items():
        _introduce_team(name, host, run)


def _introduce_team(name: str, host: TeamHandle, run: Run) -> None:
    for line in host.recipe.describe_loaded():
        run.terminal.say(line)
    if host.recipe.loaded is not None:
        _warn_of_reordered_agents(name, host.recipe.loaded, host.spec)
    if host.recipe.partners is not None:
        run.terminal.say(describe_partners(host.recipe))
    if method := host.traits.misnamed_learn:
        log.warning("Team %s has no method learn, and its %s is never called.", name, method)
    if host.traits.learns and not host.traits.has_weights:
        log.warning("Team %s has no method weights, so it will not be stored.", name)


def _note_other_games(policies: Sequence[Snapshot], run: Run) -> None:
    """Equal spaces need not mean the same in another game, and only the user can tell."""
    first_sources = {policy.game: policy.source for policy in reversed(policies) if policy.weights}
    this_game = game_name(run.origin)
    for game, source in first_sources.items():
        if game and this_game and game != this_game:
            run.terminal.say(
                f"{source} is from another game ({game}). It takes this one's observations and "
                "actions to mean the same."
            )


def _warn_of_missing_masks(policies: Sequence[Snapshot], setup: Setup) -> None:
    sources = list(dict.fromkeys(policy.source for policy in policies if policy.masked_agents))
    if sources and not setup.gives_masks():
        log.warning(
            "%s was trained with action masks%s, but this game gives none, so it may pick illegal "
            "actions. Set the game up as it was in training.",
            sources[0],
            f", like {len(sources) - 1} more of the loaded policies" if sources[1:] else "",
        )


def _warn_of_reordered_agents(team: str, loaded: Snapshot, spec: Spec) -> None:
    stored_order = [group["agents"] for group in loaded.groups]
    current_order = [group["agents"] for group in spec.describe()]
    if stored_order == current_order:
        return
    if list(map(sorted, stored_order)) == list(map(sorted, current_order)):
        log.warning(
            "Team %s was stored with its agents in the order %s. A policy goes by position, not "
            "by id, so they have swapped roles.",
            team,
            stored_order,
        )
