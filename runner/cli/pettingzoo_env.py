"""Opens a batched game, with the settings of its YAML file, as a PettingZoo game."""

from pathlib import Path
from typing import Any

from runner.cli.options import read_option
from runner.config.imports import add_cwd_to_import_path, is_reference, resolve
from runner.config.options import GameOptions
from runner.config.params import Section, build
from runner.core.errors import InputError
from runner.games.adapters.as_pettingzoo import AECExport, ParallelExport
from runner.games.factory import with_signal


def export(name: str, config_dir: str | Path | None, keys: dict[str, Any]) -> Any:
    """The game as a parallel environment, or as an AEC environment if it is turn-based."""
    if not isinstance(name, str):
        raise InputError(f"pettingzoo_env takes a name or 'module:Class' as text, not {name!r}.")
    add_cwd_to_import_path()
    defaults = {"game": name} if is_reference(name) else read_option("env", name, config_dir)
    options, params = Section("env", defaults | keys).take(GameOptions)
    factory = resolve(options.game, "env.game")

    def make_game(rng: Any) -> Any:
        game = build(factory, params, copies=1, rng=rng)
        return with_signal(game, options, 1, rng)

    env = ParallelExport(make_game, name, options.max_steps)
    return AECExport(make_game, name, options.max_steps) if env.spec.turn_based else env
