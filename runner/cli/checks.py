"""Turns what `runner.check_game` and `runner.check_team` are given into sections of a config."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import fields
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import pettingzoo
import torch
from threadpoolctl import threadpool_limits

from runner.checks import games, teams
from runner.checks.faults import as_input_error
from runner.cli.options import read_option
from runner.config.built_in import built_in_algorithm, built_in_folder
from runner.config.imports import add_cwd_to_import_path, is_reference, resolve
from runner.config.options import GameOptions
from runner.config.params import convert
from runner.config.ranges import Count
from runner.config.sections import merge
from runner.core.annotations import signature
from runner.core.errors import InputError
from runner.engine.hosts.global_generators import GlobalGenerators
from runner.games.adapters.rllib_declarations import is_rllib_class

# A config names classes by their paths. One without a path is put into this module for a while.
GIVEN = "checked"
# The option of `env` that adapts each kind of outside game.
ADAPTERS = {
    pettingzoo.ParallelEnv: "pettingzoo",
    pettingzoo.AECEnv: "pettingzoo",
    gymnasium.Env: "gymnasium",
}

ConfigDir = str | Path | None


def check_game(game: Any, keys: Mapping[str, Any], config_dir: ConfigDir) -> None:
    with _checking():
        games.check_game(_env_section(game, keys, config_dir))


def check_team(
    team: Any,
    keys: Mapping[str, Any],
    option: str | None,
    game: Any,
    game_keys: Mapping[str, Any],
    seat: str | None,
    steps: int,
    config_dir: ConfigDir,
) -> None:
    if game is None and game_keys:
        raise InputError("game_keys needs a game. Name one with game=.")
    steps = convert(steps, Count, "steps")
    with _checking():
        env = None if game is None else _env_section(game, game_keys, config_dir)
        teams.check_team(_team_section(team, keys, option, config_dir), env, seat, steps)


@contextmanager
def _checking() -> Iterator[None]:
    """Within it, every error becomes an `InputError`, and the global generators are private."""
    add_cwd_to_import_path()
    outer_module = sys.modules.get(GIVEN)
    sys.modules[GIVEN] = ModuleType(GIVEN)
    try:
        with as_input_error(), GlobalGenerators(0, "check"), _one_thread():
            yield
    finally:
        del sys.modules[GIVEN]
        if outer_module is not None:
            sys.modules[GIVEN] = outer_module


@contextmanager
def _one_thread() -> Iterator[None]:
    """As in a run. On a busy machine, more threads make small networks many times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(threads)


def _reference(factory: Callable[..., Any]) -> str:
    """A path by which a config can name `factory`."""
    name = getattr(factory, "__name__", "")
    module = getattr(factory, "__module__", "")
    if getattr(sys.modules.get(module), name, None) is factory:
        return f"{module}:{name}"
    given = sys.modules[GIVEN]
    name = name if name.isidentifier() else "factory"
    while hasattr(given, name):
        name += "_"
    setattr(given, name, factory)
    return f"{GIVEN}:{name}"


def _env_section(game: Any, keys: Mapping[str, Any], config_dir: ConfigDir) -> dict[str, Any]:
    if isinstance(game, str) and not is_reference(game):
        return merge(read_option("env", game, config_dir), keys)
    if isinstance(game, ModuleType):
        return _outside_section("pettingzoo", game.__name__, keys, game_parameters=set())
    if adapter := _adapter_of(type(game)):
        return _instance_section(adapter, game, keys)

    factory = resolve(game, "game") if isinstance(game, str) else game
    if not callable(factory):
        raise InputError(
            f"A check builds the game anew, so it cannot take a {type(game).__name__} object. Give "
            "it the class, and its parameters as keywords."
        )
    reference = game if isinstance(game, str) else _reference(factory)
    game_parameters = set(signature(factory).parameters)
    adapter = None
    if inspect.isclass(factory):
        adapter = _adapter_of(factory)
    elif game_parameters.isdisjoint(["copies", "rng"]):  # only its result tells what it makes
        args = _outside_section("pettingzoo", reference, keys, game_parameters)["args"]
        sample = factory(**args)
        adapter = _adapter_of(type(sample))
        if adapter and hasattr(sample, "close"):
            sample.close()
    if adapter:
        return _outside_section(adapter, reference, keys, game_parameters)
    return {**keys, "game": reference}


def _adapter_of(cls: type) -> str | None:
    if hasattr(cls, "step_env"):  # first, as its base has the name of RLlib's
        return "jaxmarl"
    if is_rllib_class(cls):
        return "rllib"
    if any(base.__name__ == "Env" and base.__module__ == "gym.core" for base in cls.__mro__):
        return "gymnasium"
    return next((option for base, option in ADAPTERS.items() if issubclass(cls, base)), None)


def _outside_section(
    adapter: str, game_id: str, keys: Mapping[str, Any], game_parameters: set[str]
) -> dict[str, Any]:
    """The `env` section of an outside game.

    Each of `keys` becomes one of the game's `args`, unless only the adapter has such a key.
    """
    env = read_option("env", adapter, None)
    env_names = {*env, *(field.name for field in fields(GameOptions))} - {"game", "id", "args"}
    env_keys = {name: value for name, value in keys.items() if name in env_names - game_parameters}
    args = {name: value for name, value in keys.items() if name not in env_keys}
    return env | env_keys | {"id": game_id, "args": args}


def _instance_section(adapter: str, game: Any, keys: Mapping[str, Any]) -> dict[str, Any]:
    def copy_of_game() -> Any:
        with as_input_error("The game cannot be copied, so give its class or function instead. "):
            return deepcopy(game)

    env = _outside_section(adapter, _reference(copy_of_game), keys, game_parameters=set())
    if env["args"]:
        raise InputError(
            f"The game is already built, so it cannot take {', '.join(env['args'])}. Give its "
            "class or function instead."
        )
    return env


def _team_section(
    team: Any, keys: Mapping[str, Any], option: str | None, config_dir: ConfigDir
) -> dict[str, Any]:
    if isinstance(team, str) and not is_reference(team):
        if option is not None:
            raise InputError(f"option={option} goes with a class, but {team} is an option itself.")
        return merge(read_option("team", team, config_dir), keys)

    factory = resolve(team, "team") if isinstance(team, str) else team
    if not callable(factory) or (hasattr(factory, "act") and not inspect.isclass(factory)):
        raise InputError(
            f"A check builds the team anew, so it cannot take a {type(team).__name__} object. Give "
            "it the class, and its parameters as keywords."
        )
    option = option or _inherited_option(factory)
    defaults = read_option("team", option, config_dir) if option else {}
    reference = team if isinstance(team, str) else _reference(factory)
    return merge(defaults, keys) | {"algorithm": reference}


def _inherited_option(factory: Any) -> str | None:
    """The built-in option whose own file names the nearest of the class's bases."""
    from runner.learn import OffPolicy, OnPolicy  # only now, since they import torch

    option_by_class: dict[Any, str] = {OnPolicy: "on_policy", OffPolicy: "off_policy"}
    for file in sorted((built_in_folder() / "team").glob("*.yaml")):
        if algorithm := built_in_algorithm(file.stem):
            option_by_class.setdefault(algorithm, file.stem)
    bases = getattr(factory, "__mro__", ())
    return next((option_by_class[base] for base in bases if base in option_by_class), None)
