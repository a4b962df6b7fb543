"""The parts of a config that belong to the game, the flow and each team."""

from collections.abc import Mapping
from typing import Any

from runner.config.keys import SETTINGS
from runner.config.params import MISSING, Section, is_schedule, show
from runner.core.errors import InputError, suggest

# Without the header, Hydra puts the file's keys and choices under the key `experiment`.
HEADERLESS_EXPERIMENT = (
    "The file of +experiment= lacks its header. Put the line # @package _global_ above its keys."
)

# The groups whose options are parts of a team or a flow, with the key that picks one.
PART_CHOICES = {
    "schedule": "+schedule@TEAM.KEY",
    "dynamics": "dynamics@TEAM.model",
    "solver": "solver@flow.solver",
}


def section(config: Mapping[str, Any], key: str) -> Section:
    """The group of keys under the top-level `key`."""
    values = config.get(key)
    if not isinstance(values, Mapping):
        raise InputError(f"{key}={show(values)} should be a group of keys. See marl-run --help.")
    return Section(key, values)


def unknown_key_error(key: str, value: object, teams: list[str]) -> InputError:
    """The error for a top-level key that is neither a setting nor one of the `teams`."""
    if key == "experiment" and isinstance(value, Mapping):
        return InputError(HEADERLESS_EXPERIMENT)
    if key in PART_CHOICES:
        return InputError(f"+{key}: say where the option goes, with {PART_CHOICES[key]}=OPTION.")
    if isinstance(value, Mapping):
        return InputError(
            f"{key} is set up as a team, but the game has no team of that name. "
            f"{suggest(key, teams)}"
        )
    return InputError(f"{key}={show(value)}: there is no such key. {suggest(key, SETTINGS)}")


def team_section(config: Mapping[str, Any], name: str) -> Section:
    """A team's config: its keys alone if they name an algorithm, or else merged over `team`."""
    specific = section(config, name) if config.get(name) is not None else Section(name, {})
    if "algorithm" in specific.values:
        return specific
    shared = section(config, "team").values
    values = dict(shared)
    for key, value in specific.values.items():
        values[key] = merge(shared.get(key), value)
    return Section("team", values, origins=dict.fromkeys(specific.values, name))


def merge(base: Any, override: Any) -> Any:
    """`override` merged recursively over `base`, which also fills in the values that are `???`."""
    if not (isinstance(base, Mapping) and isinstance(override, Mapping)):
        return override
    merged = {}
    for key, value in override.items():
        if isinstance(value, str) and value == MISSING and key in base:
            merged[key] = base[key]
        else:
            merged[key] = merge(base.get(key), value)
    # The keys of the base's schedule may mean nothing to another kind.
    return merged if is_schedule(override) else {**base, **merged}
