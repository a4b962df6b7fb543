"""Resumes a run from its stored config, for `resume=RUN`.

It bypasses Hydra's composition, which would start from the default game and flow.
"""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from runner.cli.job import carrying_out
from runner.cli.logger_changes import changed_logger, is_logger_key
from runner.config.imports import add_cwd_to_import_path, without_garbage_collection
from runner.config.keys import CHANGEABLE, is_among, is_changeable
from runner.config.params import show
from runner.config.teams import RESERVED
from runner.core.errors import InputError, did_you_mean, exit_as_error
from runner.engine.interrupts import stoppable
from runner.storage.run_folder import RunFolder


def is_resume(override: str) -> bool:
    return override.lstrip("+").startswith("resume=")


def read_changes(overrides: Sequence[str]) -> tuple[Path, dict[str, Any]]:
    """The folder that is to be resumed, and the other overrides."""
    changes = {}
    for override in OverridesParser.create().parse_overrides(list(overrides)):
        if override.is_sweep_override() or override.is_delete():
            raise InputError(f"{override.input_line}: a resumed run takes only plain KEY=VALUE.")
        changes[override.get_key_element().lstrip("+")] = override.value()
    return Path(str(changes.pop("resume"))).expanduser(), changes


def resume(
    path: Path,
    changes: Mapping[str, Any],
    in_sweep: bool = False,
    config_dir: str | Path | None = None,
) -> float | None:
    """Resume the run in `path` with `changes` to its config, and return its objective.

    In a sweep, a flow that has no checkpoints starts over. `config_dir` is for `logger=OPTION`.
    """
    folder = RunFolder(path)
    config, origin = folder.read()
    changed_keys = []
    for key, value in changes.items():
        if not is_logger_key(key) and _apply_change(config, key, value):
            changed_keys.append(key)
    if any(map(is_logger_key, changes)):
        config["logger"] = changed_logger(config, changes, config_dir)
    # Users' modules and relative paths are found as they were at the start.
    working_folder = Path(origin["working_folder"])
    if not working_folder.is_dir():
        working_folder = Path.cwd()
    with stoppable(), exit_as_error(), folder.lock(), contextlib.chdir(working_folder):
        add_cwd_to_import_path()
        with without_garbage_collection():  # only now, as it imports torch
            from runner.engine.experiment import Composition, Experiment

        typed = [f"{key}={show(changes[key])}" for key in changed_keys]
        composition = Composition(
            game=origin["env_name"],
            tuned=origin["tuned"],
            typed=typed,
            settings=origin.get("settings", {}),
            in_sweep=in_sweep,
        )
        experiment = Experiment(config, composition, folder)
        with carrying_out(experiment, folder):
            return experiment.resume(folder, changed_keys, anew=in_sweep)


def _apply_change(config: dict[str, Any], key: str, value: Any) -> bool:
    """Set a key of the stored config, and return whether its value has changed."""
    *path, name = key.split(".")
    if name == "host" and len(path) == 1 and path[0] not in RESERVED:
        team = path[0]  # it may have no keys of its own yet
        config[team] = config.get(team) or {}
        config[team].setdefault("host", None)
    node = config
    for section in path:
        node = node.get(section, {}) if isinstance(node, dict) else {}
    exists = isinstance(node, dict) and name in node
    if exists and node[name] == value:
        return False
    if is_among(key, ["flow.test_on"]):
        raise InputError(
            f"{key} cannot be changed in a resumed run. To test its policy on another game, use "
            "flow=evaluate team=saved team.load=RUN."
        )
    if not (exists and is_changeable(key)):
        hint = ""
        if not exists:
            hint = did_you_mean(key, [f"flow.{flow_key}" for flow_key in config["flow"]])
        raise InputError(
            f"{key}={show(value)} cannot be changed in a resumed run. {hint}These can: "
            f"{', '.join(CHANGEABLE)}. For anything else, start a new run with team.load=RUN."
        )
    node[name] = value
    return True
