"""Changes the logger in a stored config, for a resume."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.cli.config_dir import search_path
from runner.cli.explain import one_line
from runner.cli.interpolations import limited_interpolations
from runner.cli.loader import Loader
from runner.config.keys import is_among
from runner.config.params import show
from runner.core.errors import InputError


def is_logger_key(key: str) -> bool:
    return is_among(key, ["logger"])


def changed_logger(
    config: Mapping[str, Any], changes: Mapping[str, Any], config_dir: str | Path | None
) -> dict[str, Any]:
    """The config's `logger` after those of the `changes` that concern it.

    `logger` itself is an option's name, or all the keys. It comes before any single keys.
    """
    logger = deepcopy(config.get("logger") or {})
    choice = changes.get("logger", logger)
    if choice is None:
        logger = {"backend": None}
    elif isinstance(choice, Mapping):
        logger = dict(choice)
    else:
        option = _option(show(choice), config, config_dir)
        # To repeat logger=wandb must not move the run to the default project.
        if not (choice == "wandb" and option["backend"] == logger.get("backend")):
            logger = option
    for key, value in changes.items():
        if key.startswith("logger."):
            _, *path, name = key.split(".")
            node = logger
            for part in path:
                if not isinstance(node.get(part), dict):
                    node[part] = {}
                node = node[part]
            node[name] = value
    return logger


def _option(name: str, config: Mapping[str, Any], config_dir: str | Path | None) -> Any:
    """The keys of `logger=name`. Their interpolations refer to the run's own config."""
    loader = Loader(search_path(config_dir))
    composed = loader.load_configuration("config", [f"logger={name}"], RunMode.RUN)
    unresolved = OmegaConf.to_container(composed.logger)
    try:
        with limited_interpolations():
            in_place = OmegaConf.create({**config, "logger": unresolved})
            return OmegaConf.to_container(in_place.logger, resolve=True)
    except OmegaConfBaseException as error:
        raise InputError(f"logger={name}: {one_line(str(error))}") from None
