"""Names for run folders, which TensorBoard's list of runs shows."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from runner.config.keys import MACHINE, is_among
from runner.core.files import is_device_name

MAX_LABEL_LENGTH = 100  # characters


def job_label(
    choices: Mapping[str, Any],
    overrides: Sequence[str],
    fixed_keys: Collection[str],
    sweep_folder: Path,
    with_team: bool = True,
) -> str:
    """The name of a sweep job's folder: what the sweep varies, then a hash of the overrides.

    A wider sweep finds the job again by that hash. `fixed_keys` are the keys, as they were typed,
    that the sweep does not vary.
    """
    machine_keys = {key for key in fixed_keys if is_among(key.lstrip("+"), MACHINE)}
    hashed = sorted(_without_keys(overrides, machine_keys))
    digest = hashlib.sha256("\0".join(hashed).encode()).hexdigest()[:8]
    if existing := sorted(sweep_folder.glob(f"*_{digest}")):
        return existing[0].name
    varied = _without_keys(overrides, set(fixed_keys) - {"env.id"})
    # `run_label` leaves out the keys that end in `.load`, but here they tell jobs apart.
    varied = [override.replace(".load=", ".from=") for override in varied]
    return f"{run_label(choices, varied, with_team)}_{digest}"


def run_label(choices: Mapping[str, Any], overrides: Sequence[str], with_team: bool = True) -> str:
    """A run's name, from its game, team and other overrides: `tag_mappo_blue-dqn_seed-1`.

    It needs no quotes in a shell, nor as a value on Hydra's command line. `with_team` is false if
    every team has an algorithm of its own.
    """
    has_players = choices.get("flow") in ("tournament", "cross_play")
    groups = ["env", "team"] if with_team and not has_players else ["env"]
    options = [str(choices.get(group)) for group in groups]
    settings = []
    for override in overrides:
        key, _, value = override.lstrip("+").partition("=")
        value = _last_path_part(value)
        if key == "env.id":
            options[0] = value
        elif key.startswith("team@"):
            options.append(f"{key.removeprefix('team@')}-{value}")
        elif key not in ("env", "team") and not _is_left_out(key):
            short_key = re.sub(r"^(flow|team|env)[.]", "", key)
            settings.append(f"{short_key}-{value}")
    # The seed comes first, since a long name is cut at its end.
    settings.sort(key=lambda word: not word.startswith("seed-"))
    safe_words = (re.sub(r"[^A-Za-z0-9_.-]+", "-", word).strip("-.") for word in options + settings)
    label = "_".join(safe_words)
    if is_device_name(label):
        label = label.replace(".", "-", 1)
    return label[:MAX_LABEL_LENGTH].rstrip(".")  # Windows would drop the dot


def _is_left_out(key: str) -> bool:
    return is_among(key, ["cluster", "logger"]) or key.endswith(".load")


def _without_keys(overrides: Sequence[str], keys: Collection[str]) -> list[str]:
    return [override for override in overrides if override.partition("=")[0] not in keys]


def _last_path_part(value: str) -> str:
    return re.split(r"[/\\]", value.strip("'\"").rstrip("/"))[-1]
