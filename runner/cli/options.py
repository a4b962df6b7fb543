"""Reads one option of `env` or `team` outside a run."""

from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import OmegaConf

from runner.cli.config_dir import search_path
from runner.cli.loader import Loader
from runner.state.migrations import migrate_config


def read_option(group: str, name: str, config_dir: str | Path | None) -> dict[str, Any]:
    """The keys of the option `group=name`, without tuned settings."""
    overrides = [f"{group}={name}", "use_tuned=false"]
    config = Loader(search_path(config_dir)).load_configuration("config", overrides, RunMode.RUN)
    keys = OmegaConf.to_container(config[group], resolve=True)
    return migrate_config({group: keys})[group]
