"""Opens a built-in game, with the settings of its YAML file, as a PettingZoo game."""

from functools import cache
from typing import Any

from hydra import version
from hydra._internal.utils import create_config_search_path
from hydra.types import RunMode
from omegaconf import OmegaConf

from runner.cli.loader import Loader
from runner.core.imports import resolve
from runner.core.options import GameOptions
from runner.core.params import Section, build
from runner.games.export import InTurns, Simultaneous
from runner.games.making import with_signal


def export(name: str, keys: dict[str, Any]) -> Any:
    options, params = Section("env", _defaults(name) | keys).take(GameOptions)
    factory = resolve(options.game, "env.game")

    def make(rng: Any) -> Any:
        return with_signal(build(factory, params, copies=1, rng=rng), options, 1, rng)

    env = Simultaneous(make, name, options.max_steps)
    return InTurns(make, name, options.max_steps) if env.spec.turn_based else env


@cache
def _defaults(name: str) -> Any:
    version.setbase("1.3")
    loader = Loader(create_config_search_path("pkg://runner.conf"))
    config = loader.load_configuration("config", [f"env={name}"], RunMode.RUN)
    return OmegaConf.to_container(config.env, resolve=True)
