"""Reads the built-in config files as plain YAML, without composing them."""

from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from runner.config.imports import is_reference, resolve


def built_in_folder() -> Path:
    return Path(str(resources.files("runner.conf")))


def built_in_algorithm(option: str) -> Any:
    """The class that the file of a built-in `team` option names itself, or None.

    `ippo` names PPO. `mappo`, which only builds on `ippo`, names none.
    """
    file = built_in_folder() / "team" / f"{option}.yaml"
    if not file.is_file():
        return None
    reference = yaml.safe_load(file.read_bytes()).get("algorithm", "")
    return resolve(reference, "team.algorithm") if is_reference(reference) else None
