"""Brings the data of earlier formats up to the current one. Nothing else knows of them.

| You have                      | Add                                                            |
|-------------------------------|----------------------------------------------------------------|
| renamed an attribute or class | nothing: only the right side in its `@stored` changes          |
| changed a stored name         | `rename_parts(KIND, old="new")` to the next migration          |
| added a stored part           | `add_parts(KIND, name=VALUE)`, with what behaves as before     |
| removed one                   | `drop_parts(KIND, "name")`                                     |
| changed a kind                | `rename_kind("old", "new")`                                    |
| moved or reshaped parts       | `edit_parts(KIND, function)`                                   |
| renamed a module's weights    | a pattern and its replacement to that migration's `weights`    |
| added a config key            | a line to `NEW_KEYS`, with the value that behaves as before    |
| moved a class that conf names | a line to `config/aliases.py`                                  |

Formats 1 and 2 are released, and `format_1_to_2.py` leads from one to the other. The first change
after a release raises `FORMAT`, and begins a migration in a file of its own, which `MIGRATIONS`
lists. All changes until the next release go into that one.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runner.config.aliases import current_path, with_arrow
from runner.config.params import Section
from runner.core.trees import Array
from runner.state.formats import FORMAT
from runner.state.migrations import format_1_to_2
from runner.state.migrations.steps import Checkpoint, Migration
from runner.state.nodes import declared_in, unshared

# Config keys that are newer than format 1, each with the value that behaves as before. They are
# listed under the path of their class, or "every game", "every team", "every model" or "top level".
_CRITIC_KEYS = dict.fromkeys(
    ["critic_hidden", "critic_network", "critic_network_args", "critic_encoder", "critic_lr"]
)
_ADAPTER_KEYS = {"check_state": False, "mask_method": None, "max_entities": 64, "max_edges": 256}
_NETWORK_KEYS = {"read_as": "by_shape", "normalize_epsilon": 1e-6, "action_scale": "linear"}
_NETWORK_KEYS |= {"communication": "none", "message_size": 32, "message_rounds": 1}
_NETWORK_KEYS |= {"encoder": "auto", "encoder_width": 32, "encoder_top_k": 4, "encoder_rounds": 2}
_NETWORK_KEYS |= {"layer_norm": False}
_LEARNER_KEYS = _NETWORK_KEYS | {"normalize_rewards": False}
_PARTNER_KEYS: dict[str, Any] = {"partners": [], "learner_seats": 1}
_FLOW_KEYS: dict[str, Any] = {"agent_returns": False, "test_on": {}}
NEW_KEYS: dict[str, dict[str, Any]] = {
    "runner.algorithms.ppo->PPO": _LEARNER_KEYS | _CRITIC_KEYS,
    "runner.algorithms.ddpg->DDPG": _LEARNER_KEYS | _CRITIC_KEYS,
    "runner.algorithms.sac->SAC": _LEARNER_KEYS | _CRITIC_KEYS,
    "runner.algorithms.q_learning->QLearning": _LEARNER_KEYS,
    "runner.algorithms.nfsp->NFSP": _LEARNER_KEYS,
    "runner.algorithms.cloning->Cloning": _NETWORK_KEYS,
    "runner.algorithms.scripted->Scripted": {"level": "default"},
    "runner.games.adapters.gymnasium->Gymnasium": _ADAPTER_KEYS,
    "runner.games.adapters.pettingzoo->PettingZoo": _ADAPTER_KEYS,
    "runner.flows.train_test->train_test": _FLOW_KEYS | _PARTNER_KEYS | {"stages": []},
    "runner.flows.evaluate->Evaluate": _FLOW_KEYS,
    "runner.flows.self_play->SelfPlay": _FLOW_KEYS,
    "runner.flows.psro->PSRO": _FLOW_KEYS,
    "every game": {"obs_entities": None, "state_entities": None},
    "every model": {"normalize_epsilon": 1e-6},
    "top level": {"use_tuned": True, "kernels": True},
}
CLASS_KEYS = "algorithm", "game", "loop", "schedule"  # under which a section names its class
MODEL_KEYS = {"algorithm", "propagation", "error_steps"}  # they mark a model of any class

MIGRATIONS = {2: format_1_to_2.MIGRATION}  # by the format that each leads to


def migrate_checkpoint(checkpoint: Checkpoint, stored_format: int) -> Checkpoint:
    for migration in _migrations_after(stored_format):
        for step in migration.checkpoint:
            checkpoint = step(checkpoint)
        _rename_weights_in(checkpoint, migration)
    return checkpoint


def migrate_weights(weights: Mapping[str, Array], stored_format: int) -> Mapping[str, Array]:
    for migration in _migrations_after(stored_format):
        weights = {_weight_name(name, migration): array for name, array in weights.items()}
    return weights


def migrate_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """A whole config with today's class paths and keys. It may be a run's, or a user's own."""
    migrated = _with_new_keys(_migrate_section(config), "top level")
    for name, section in migrated.items():
        if name == "env":
            migrated[name] = _with_new_keys(section, "every game")
        elif isinstance(section, dict) and "algorithm" in section:
            migrated[name] = _with_new_keys(section, "every team")
    return migrated


def migrate_policy_header(header: Mapping[str, Any]) -> dict[str, Any]:
    """Likewise for a policy's class and parameters, and for the game that it was trained in."""
    team = _migrate_section({"algorithm": header["algorithm"], "params": header["params"]})
    origin = dict(header["origin"])
    if "env" in origin:
        origin["env"] = migrate_config({"env": origin["env"]})["env"]
    if "masked_agents" not in header:
        origin["masks_unknown"] = True
    return {"masked_agents": [], **header, **team, "origin": origin}


def with_inherited_keys(factory: Any, section: Section) -> Section:
    """The parameters of a user's subclass, with the new keys of its built-in bases."""
    values = section.values
    for base in getattr(factory, "__mro__", ()):
        values = _with_new_keys(values, f"{base.__module__}->{base.__name__}")
    return replace(section, values=values)


def _migrate_section(section: Any) -> Any:
    if isinstance(section, str):
        return current_path(section)
    if isinstance(section, list):
        return [_migrate_section(entry) for entry in section]
    if not isinstance(section, Mapping):
        return section
    section = {key: _migrate_section(value) for key, value in section.items()}
    if MODEL_KEYS.issubset(section):
        section = _with_new_keys(section, "every model")
    for key in CLASS_KEYS:
        if isinstance(section.get(key), str):
            path = with_arrow(section[key])
            if isinstance(section.get("params"), dict):
                section["params"] = _with_new_keys(section["params"], path)
            else:
                section = _with_new_keys(section, path)
    return section


def _with_new_keys(section: Any, owner: str) -> Any:
    missing = {key: value for key, value in NEW_KEYS.get(owner, {}).items() if key not in section}
    return {**section, **missing} if missing else section


def _migrations_after(stored_format: int) -> list[Migration]:
    return [MIGRATIONS[later] for later in range(stored_format + 1, FORMAT + 1)]


def _weight_name(name: str, migration: Migration) -> str:
    """In a mixture, the name of a member's weight follows the member's number and a slash."""
    member, slash, name = name.rpartition("/")
    for pattern, replacement in migration.weights:
        name = re.sub(f"^{pattern}", replacement, name)
    return member + slash + name


def _rename_weights_in(checkpoint: Checkpoint, migration: Migration) -> None:
    for kind, parts in declared_in(checkpoint):
        prefix = "model." if kind == "model" else ""  # as a policy file has it
        for part in parts.values():
            match unshared(part):
                case ["state", ["dict", pairs]]:
                    for pair in pairs:
                        if isinstance(pair[0], str):
                            pair[0] = _weight_name(prefix + pair[0], migration).removeprefix(prefix)
