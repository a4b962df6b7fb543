"""Turns each of Hydra's errors into one message that names the cause and the fix."""

import re
from collections.abc import Sequence

from hydra.core.config_loader import ConfigLoader
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from runner.config.imports import how_to_install
from runner.config.sections import HEADERLESS_EXPERIMENT, PART_CHOICES
from runner.config.teams import COLOURS
from runner.core.errors import InputError, nearest, suggest

COMPOSITION_ERRORS = (HydraException, OmegaConfBaseException, YAMLError, ValueError, OSError)
CLASS_KEYS = {
    "env": "env.game=module:Class",
    "team": "team.algorithm=module:Class",
    "logger": "logger.backend=module:Class",
}
PLUGIN_EXTRAS = {  # Hydra's plugins, and the extras that install them
    "hydra/launcher/joblib": "sweep",
    "hydra/launcher/submitit_local": "sweep",
    "hydra/launcher/submitit_slurm": "sweep",
    "hydra/sweeper/optuna": "sweep",
}


def explain(
    error: Exception, overrides: Sequence[str], merged: DictConfig | None, loader: ConfigLoader
) -> InputError:
    """The error to show for a failed composition. `merged` is the config as far as it got."""
    text = str(error)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        return InputError(_missing_file(error.missing_cfg_file, overrides, loader))
    if re.search(r"Could not override '[^']+@experiment\.", text):
        return InputError(HEADERLESS_EXPERIMENT)
    if match := re.search(r"Could not override '(.+?)'", text):
        return InputError(_failed_override(match[1], overrides, merged))
    if match := re.search(r"Override (.+) looks like .* group '(.+)' does not exist", text):
        override, group = match.groups()
        hint = suggest(group, _public_groups(loader))
        return InputError(f"{override}: there is no group {group}. {hint}")
    if match := re.search(r"Multiple values for (\S+?)\.\s", text):
        return InputError(f"+{match[1]}: the config has this choice already. Leave the + out.")
    if match := re.search(r"Ambiguous value for argument '(.+)'", text):
        key, _, value = match[1].partition("=")
        return InputError(
            f"{match[1]} has several values. Add -m to sweep, or write {key}=[{value}]."
        )
    if "Config group override must be a string" in text:
        return InputError(
            "An option of env, team, flow, logger or schedule must be a name. See --help."
        )
    cause = f": {error.__cause__}" if isinstance(error.__cause__, OmegaConfBaseException) else ""
    return InputError(one_line(text + cause))


def one_line(text: str) -> str:
    """A message of Hydra, OmegaConf or YAML, without the lines that only their authors need."""
    lines = [line.strip() for line in text.splitlines()]
    kept = [
        line for line in lines if line and not line.startswith(("object_type", "reference_type"))
    ]
    return " ".join(kept).lstrip(": ").replace("full_key:", "at")


def _missing_file(config_path: str, overrides: Sequence[str], loader: ConfigLoader) -> str:
    group, _, option = config_path.rpartition("/")
    if not group:
        return f"There is no config {option}. Check --config-name and --config-dir."
    if extra := PLUGIN_EXTRAS.get(config_path):
        problem = f"{group}={option} needs one of Hydra's plugins, which is not installed."
        return f"{problem} {how_to_install(extra)}"
    matching = (override for override in overrides if override.endswith(f"={option}"))
    override = next(matching, f"{group}={option}")
    hint = suggest(option, loader.get_group_options(group))
    if group in CLASS_KEYS:
        hint += f" For your own, add --config-dir, or use {group}=custom {CLASS_KEYS[group]}."
    return f"{override}: {group} has no option {option}.yaml. {hint}"


def _failed_override(key: str, overrides: Sequence[str], merged: DictConfig | None) -> str:
    matching = (override for override in overrides if override.partition("=")[0] == key)
    override = next(matching, key)
    if key in PART_CHOICES:
        option = override.partition("=")[2]
        return f"{override}: say where the option goes, with {PART_CHOICES[key]}={option}."
    if merged is None:
        return f"{override}: the config has no such choice yet. Write +{override} to add it."
    return f"{override}: {_unknown_key(key, override, merged)}"


def _unknown_key(key: str, override: str, merged: DictConfig) -> str:
    if key in COLOURS:
        return f"there is no such key. Did you mean team@{key}={override.partition('=')[2]}?"
    for section, node in merged.items_ex(resolve=False):
        if section != "hydra" and _has_key(node, key):
            return f"there is no such key. Did you mean {section!s}.{key}?"
    if key == "env.id":
        return (
            "this game has no id. Add env=pettingzoo, gymnasium, rllib, openspiel, vmas or jaxmarl."
        )
    if key == "flow.stages":
        return "this flow has no stages. Use flow=train_test."
    if key.startswith("logger.") and not _has_key(merged, "logger"):
        return "the run has no logger. Add logger=wandb or logger=custom."
    path, name, known = _follow_key(key, merged)
    closest = nearest(name, known)
    if closest == name:
        return f"{'.'.join([*path, name])} is a single value, and has no keys under it."
    is_team = not path and name in COLOURS  # a short name is near to many
    if closest and not is_team:
        return f"there is no such key. Did you mean {'.'.join([*path, closest])}?"
    if not path and "." in key:
        return (
            f"{name} has no config of its own. If it is a team of the game, write +{override}, "
            f"or give it an algorithm with team@{name}=OPTION."
        )
    hint = suggest(name, known)
    return f"there is no such key. If it is one of your own, write +{override}. {hint}"


def _follow_key(key: str, config: DictConfig) -> tuple[list[str], str, list[str]]:
    """Follow a dotted key for as long as it names sections.

    Returns those sections' names, the name at which it stopped, and the keys that exist there.
    """
    node = config
    path = []
    for name in key.split("."):
        known = [str(sibling) for sibling in node.keys() if sibling != "hydra"]  # noqa: SIM118
        child = node._get_node(name) if name in known or name == "hydra" else None
        if not isinstance(child, DictConfig):
            break
        node = child
        path.append(name)
    return path, name, known


def _has_key(node: object, key: str) -> bool:
    return isinstance(node, DictConfig) and key in node.keys()  # noqa: SIM118


def _public_groups(loader: ConfigLoader) -> list[str]:
    return [
        group
        for group in loader.list_groups("")
        if group != "hydra" and group.isidentifier() and not group.startswith(("tuned", "_"))
    ]
