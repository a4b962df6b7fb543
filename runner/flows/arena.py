"""The game and the teams that a config describes, from which a flow builds its platforms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runner.core.errors import InputError, suggest
from runner.core.imports import resolve
from runner.core.options import GameOptions, TeamOptions
from runner.core.params import MISSING, Section, build, is_schedule, show
from runner.core.protocols import Game
from runner.core.seeds import stream
from runner.core.spec import Spec
from runner.core.teams import RESERVED, divide
from runner.flows.machine import Machine, seed_shared, shared_aside
from runner.hosts.inline import InlineHost
from runner.hosts.recipe import Recipe
from runner.storage.policies import find_policy


class Arena:
    def __init__(self, config: Mapping[str, Any], machine: Machine) -> None:
        self.seed = machine.seed
        self.options, self._game_params = section(config, "env").take(GameOptions)
        self._games: list[Game] = []
        self.spec = self.open_game(1, stream(self.seed, "probe")).spec
        self.close()
        if self.spec.endless and self.options.max_steps is None:
            raise InputError("env.max_steps=null: this game never ends by itself. Give a number.")
        specs = divide(self.spec, self.options.teams)
        for key, value in config.items():
            if key not in specs and key not in RESERVED:
                raise _stray(key, value, list(specs))
        self.recipes = {name: _recipe(config, name, spec, machine) for name, spec in specs.items()}

    def open_game(self, copies: int, rng: np.random.Generator) -> Game:
        factory = resolve(self.options.game, "env.game")
        with shared_aside(self.seed, "game"):
            game = build(factory, self._game_params, copies=copies, rng=rng)
        if not (isinstance(getattr(game, "spec", None), Spec) and hasattr(game, "step")):
            raise InputError(
                f"env.game={self.options.game} is not a batched game with spec, reset and step. "
                "For a game of one copy, use env=pettingzoo or env=gymnasium, with env.id."
            )
        self._games.append(game)
        return game

    def start_teams(self, copies: int, test: bool = False) -> dict[str, InlineHost]:
        hosts = {}
        for name, recipe in self.recipes.items():
            seed_shared(self.seed, "team", name)
            hosts[name] = InlineHost.start(recipe, recipe.context(copies, test))
        return hosts

    def close(self) -> None:
        while self._games:
            if close := getattr(self._games.pop(), "close", None):
                close()


def section(config: Mapping[str, Any], key: str) -> Section:
    values = config.get(key)
    if not isinstance(values, Mapping):
        raise InputError(f"{key}={show(values)} should be a group of keys. See marl-run --help.")
    return Section(key, values)


def _stray(key: str, value: object, teams: list[str]) -> InputError:
    if isinstance(value, Mapping):
        return InputError(
            f"{key} is set up as a team, but the game has no team of that name. "
            f"{suggest(key, teams)}"
        )
    known = ["seed", "device", "threads"]
    return InputError(f"{key}={show(value)}: there is no such key. {suggest(key, known)}")


def _recipe(config: Mapping[str, Any], name: str, spec: Spec, machine: Machine) -> Recipe:
    options, params = _team_section(config, name).take(TeamOptions)
    loaded = None
    if options.load is not None:
        loaded = find_policy(options.load, name, options.pick, params.key_of("load")).snapshot
    return Recipe(name, spec, options, params, machine.seed, machine.resolved_device, loaded)


def _team_section(config: Mapping[str, Any], name: str) -> Section:
    """A team's own keys if they name an algorithm; else they lie over those of `team`."""
    own = section(config, name) if config.get(name) is not None else Section(name, {})
    if "algorithm" in own.values:
        return own
    shared = section(config, "team").values
    values = {**shared, **{key: _over(shared.get(key), v) for key, v in own.values.items()}}
    return Section("team", values, origins=dict.fromkeys(own.values, name))


def _over(under: Any, value: Any) -> Any:
    if not (isinstance(under, Mapping) and isinstance(value, Mapping)):
        return value
    merged = {
        key: under[key] if part == MISSING and key in under else _over(under.get(key), part)
        for key, part in value.items()
    }
    # The keys of the schedule underneath may mean nothing to another kind.
    return merged if is_schedule(value) else {**under, **merged}
