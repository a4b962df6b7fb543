"""The frozen players that a config lists: stored policies, scripted teams and users' classes."""

import inspect
import logging
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from runner.config.imports import anchored, is_reference, resolve, with_files_anchored
from runner.config.params import Entry, Section, show
from runner.config.ranges import MAX_MEMBERS
from runner.core.errors import InputError, suggest
from runner.engine.hosts.inline import InlineHost
from runner.engine.hosts.recipe import Recipe
from runner.engine.setup import Setup
from runner.state.snapshot import Snapshot
from runner.storage.policies import find_policy, ignores_pick, policy_paths
from runner.storage.pools import Pool

SCRIPTED = {
    "random": "runner.algorithms.scripted->Random",
    "scripted": "runner.algorithms.scripted->Scripted",
    "constant": "runner.algorithms.scripted->Constant",
}

log = logging.getLogger(__name__)


class Player(NamedTuple):
    name: str
    seats: dict[str, Snapshot]  # its policy for each team that it can play


@dataclass(frozen=True)
class PlayerOptions:
    """The keys of one entry. Any other key is a parameter of its `algorithm`."""

    load: str | None = None
    pick: Literal["last", "best"] = "last"
    algorithm: str | None = None
    name: str | None = None
    team: str | None = None  # the only team that it may play


def add_players(
    setup: Setup, pools: Mapping[str, Pool], entries: Sequence[Entry], key: str
) -> None:
    """Add the players that the config lists under `key` to the pool of each team that they fit."""
    recipes = {team: setup.recipes[team] for team in pools}
    players = _find_players(entries, recipes, key)
    setup.listed_transfers += _describe_transfers(players, recipes)
    for name, seats in players:
        # A pool that serves several seats gets each of the player's different policies once.
        distinct = {(pools[team], policy.sha256()): policy for team, policy in seats.items()}
        for (pool, _), policy in distinct.items():
            pool.add(policy, name, source=policy.source)
            setup.listed_policies.append(policy)


def restore_players(setup: Setup, pools: Iterable[Pool]) -> None:
    """As `add_players`, from a resumed run's own copies of them."""
    for pool in pools:
        pool.restore_listed()
        setup.listed_policies += pool.members


def _find_players(
    entries: Sequence[Entry], recipes: Mapping[str, Recipe], key: str
) -> list[Player]:
    """The players that the config lists under `key`.

    Each has a unique name, and has been built once to check that it can play.
    """
    players: dict[str, Player] = {}
    for index, entry in enumerate(entries):
        section = Section(f"{key}.{index}", as_mapping(entry))
        for name, seats in _players_in(section, recipes):
            unique_name = _unique_name(name, players)
            players[unique_name] = Player(unique_name, seats)
    return list(players.values())


def _describe_transfers(players: Sequence[Player], recipes: Mapping[str, Recipe]) -> list[str]:
    """For the log: how the players play agents that they were not learned for."""
    names: dict[tuple[str, str], list[str]] = {}
    for name, seats in players:
        for team, snapshot in seats.items():
            if mapping := snapshot.describe_transfer(recipes[team].spec):
                names.setdefault((team, mapping), []).append(name)
    lines = []
    for (team, mapping), (first, *others) in names.items():
        more = f" and {len(others)} more" if others else ""
        lines.append(f"Transfer of {first}{more} to {team}: {mapping}")
    return lines


def _unique_name(name: str, taken: Container[str]) -> str:
    candidate = name
    count = 1
    while candidate in taken:
        count += 1
        candidate = f"{name} ({count})"
    return candidate


def as_mapping(entry: Entry) -> Mapping[str, Any]:
    """Expand an entry that is a bare string, which names an algorithm or a path."""
    if not isinstance(entry, str):
        return entry
    is_class = entry in SCRIPTED or (is_reference(entry) and not policy_paths(entry))
    return {"algorithm" if is_class else "load": entry}


def _players_in(section: Section, recipes: Mapping[str, Recipe]) -> Iterator[Player]:
    """The players of one entry. A path may name several."""
    options, params = section.take(PlayerOptions)
    source = f"{section.key}={show(section.values)}"
    if (options.load is None) == (options.algorithm is None) or (options.load and params.values):
        raise InputError(f"{source} should have `load`, or else `algorithm` and its parameters.")
    if options.team is not None and options.team not in recipes:
        raise InputError(f"{source}: there is no such team. {suggest(options.team, recipes)}")
    teams = {name: recipe for name, recipe in recipes.items() if options.team in (None, name)}
    if options.algorithm is None:
        yield from _stored_players(options, teams, section.key, source)
        return

    algorithm = SCRIPTED.get(options.algorithm, options.algorithm)
    factory = resolve(algorithm, params.key_of("algorithm"))
    if inspect.isclass(factory) and not hasattr(factory, "act"):
        raise InputError(f"{source} cannot be a player: it needs a method act(self, view).")
    algorithm = anchored(algorithm)
    values = with_files_anchored(params.values)
    seats = {
        team: Snapshot(algorithm, values, {}, "sample", recipe.spec.describe(), section.key)
        for team, recipe in teams.items()
    }
    settings = [f"{key}={show(value)}" for key, value in params.values.items()]
    name = options.name or " ".join([options.algorithm, *settings])
    yield Player(name, _playable(seats, teams))


def _stored_players(
    options: PlayerOptions, teams: Mapping[str, Recipe], key: str, source: str
) -> Iterator[Player]:
    """A player for each path that `options.load` names. `key` and `source` are for messages."""
    paths = policy_paths(str(options.load))
    if not paths:
        raise InputError(
            f"{key}={options.load}: there is no such folder or file. Name a run folder, a "
            f"policy file, a pool's folder, module:Class, or one of {', '.join(SCRIPTED)}."
        )
    if len(paths) > MAX_MEMBERS:
        raise InputError(f"{source} names over {MAX_MEMBERS:,} policies. Narrow it.")
    if all(ignores_pick(path, options.pick) for path in paths):
        log.warning("%s.pick=%s has no effect: it names files, not a run.", key, options.pick)
    for path in paths:
        seats = {team: find_policy(str(path), team, options.pick, key).snapshot for team in teams}
        if not options.name:
            name = _shortened(path)
        elif len(paths) > 1:
            name = f"{options.name} {path.name}"
        else:
            name = options.name
        yield Player(name, _playable(seats, teams))


def _playable(seats: dict[str, Snapshot], recipes: Mapping[str, Recipe]) -> dict[str, Snapshot]:
    """The policies that can play their teams. If none can, the first one's error is raised."""
    playable = {}
    errors = []
    for team, snapshot in seats.items():
        try:
            InlineHost.start(recipes[team].frozen(snapshot), 1, test=True).close()
            playable[team] = snapshot
        except InputError as error:
            errors.append(error)
    if not playable:
        raise errors[0]
    return playable


def _shortened(path: Path) -> str:
    return str(path.relative_to("outputs") if path.parts[:1] == ("outputs",) else path)
