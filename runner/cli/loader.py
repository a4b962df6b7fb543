"""Hydra's composition, with the few rules that marl-run adds to it.

Hydra has no hook between merging the files and applying the command line, so this extends its
own loader. That is why `pyproject.toml` holds Hydra to 1.3.
"""

import copy
import dataclasses
import os
import re
from collections.abc import Iterable
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, IConfigRepository
from hydra._internal.defaults_list import DefaultsList
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import Container, DictConfig, ListConfig, OmegaConf, open_dict

from runner.cli.explain import COMPOSITION_ERRORS, explain
from runner.cli.interpolations import limited_interpolations, try_interpolations
from runner.cli.naming import run_label
from runner.cli.tuned import TUNED_GROUPS, Tuning, is_tuned
from runner.config.keys import is_among
from runner.config.options import GameOptions, TeamOptions
from runner.storage.policies import find_policy, policy_paths

# Unless `env=` is given, these flows play the game of the policy that they load.
EVALUATING_FLOWS = {"flow=evaluate", "flow=tournament", "flow=cross_play"}
KIND_KEYS = ("schedule", "algorithm")  # the keys that name an option's class


class Loader(ConfigLoaderImpl):
    """Hydra's config loader, with marl-run's rules and error messages.

    Its attributes describe the latest composition, for the methods that Hydra calls during it.
    """

    inherit_tuned = True  # whether a user's option takes the tuned files of its ancestors

    _overrides: list[str]
    _stored_env: dict[str, Any] | None  # a loaded policy's `env` section, to replace the files'
    _merged: DictConfig | None  # the files merged, before the command line's values
    _tuning: Tuning
    _nested_options: dict[str, set[Any]]  # the keys of each one typed, by package: `team.lr`

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        def compose(overrides: list[str], stored_env: dict[str, Any] | None = None) -> DictConfig:
            self._overrides = overrides
            self._stored_env = stored_env
            self._merged = None
            try:
                with limited_interpolations():
                    config = super(Loader, self).load_configuration(
                        config_name, overrides, run_mode, from_shell, validate_sweep_overrides
                    )
                    config.hydra.job.override_dirname = ""  # it repeats the overrides, until below
                    try_interpolations(config)
                return config
            except COMPOSITION_ERRORS as error:
                fixed = _fix_plus_prefix(overrides, str(error))
                if fixed != overrides:
                    return compose(fixed, stored_env)
                raise explain(error, overrides, self._merged, self) from None

        origin = None
        if EVALUATING_FLOWS.intersection(overrides) and "env" not in map(key_of, overrides):
            without_env_keys = [item for item in overrides if not key_of(item).startswith("env.")]
            origin = first_policy_origin(compose(without_env_keys))
        if origin is None:
            config = compose(overrides)
        elif origin["env_name"] in self.get_group_options("env"):
            config = compose([f"env={origin['env_name']}", *overrides], origin["env"])
        else:
            config = compose(overrides, origin["env"])

        self._record_tuned_files(config.hydra.runtime)
        _expand_home_in_folders(config)
        choices = config.hydra.runtime.choices
        config.hydra.job.override_dirname = run_label(choices, typed_overrides(config.hydra))
        return config

    def compute_defaults_list(
        self, config_name: str | None, overrides: list[str], run_mode: RunMode
    ) -> DefaultsList:
        """For `--info defaults`: the files that are really merged."""
        defaults_list = super().compute_defaults_list(config_name, overrides, run_mode)
        return dataclasses.replace(defaults_list, defaults=self._tuning.defaults)

    def _record_tuned_files(self, runtime: DictConfig) -> None:
        """Put the files that were taken in `hydra.runtime.tuned`, which reaches every job.

        Hydra's choices list a tuned file even if there is no such file, or `use_tuned` is off.
        """
        taken = {file.path for file in self._tuning.files}
        for choice, option in runtime.choices.items():
            group = choice.partition("@")[0]
            if group in TUNED_GROUPS and f"{group}/{option}" not in taken:
                runtime.choices[choice] = None
        with open_dict(runtime):
            runtime.tuned = self._tuning.keys_by_file()

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], CachingConfigRepository]:
        parsed, repo = super()._parse_overrides_and_create_caching_repo(config_name, overrides)
        self._tuning = Tuning(repo, config_name, parsed, self.inherit_tuned)
        return parsed, repo

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: IConfigRepository
    ) -> DictConfig:
        defaults = self._tuning.defaults
        typed_packages = {key_of(override).partition("@")[2] for override in self._overrides}
        self._nested_options = {}
        for default in defaults:
            if default.package in typed_packages and "." in default.package:
                option = super()._load_single_config(default, repo).config
                keys = self._nested_options.setdefault(default.package, set())
                keys.update(OmegaConf.select(option, default.package).keys())
        config = super()._compose_config_from_defaults_list(defaults, repo)
        with open_dict(config):
            if self._stored_env is not None:
                config.env = self._stored_env
            _add_common_keys(config)
        self._merged = config
        return config

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        """Load one file, without the keys that would undo a choice like `schedule@team.lr=`.

        A tuned file may set nothing of that option. Any other may set the keys that the option has,
        such as a schedule's `start`.
        """
        result = super()._load_single_config(default, repo)
        if skipped_keys := self._tuning.skipped_keys(default):
            result = _without_keys(result, skipped_keys)
        for package, option_keys in self._nested_options.items():
            is_part_of_option = is_among(str(default.package), [package])
            if is_part_of_option:
                continue
            node = _node_at(result.config, package)
            if node is None:
                continue
            if is_tuned(default) or not isinstance(node, DictConfig):
                result = _without_keys(result, [package])
            else:
                unwanted = [key for key in node if key in KIND_KEYS or key not in option_keys]
                result = _without_keys(result, [f"{package}.{key!s}" for key in unwanted])
        return result


def typed_overrides(hydra: Any) -> Any:
    """A job's overrides, with any interpolations as they were typed."""
    return OmegaConf.to_container(hydra.overrides.task)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _node_at(config: Container, key: str) -> Any:
    """The unresolved node of a dotted key, or None if there is no such key."""
    parent_path, _, name = key.rpartition(".")
    parent = OmegaConf.select(config, parent_path)
    if not isinstance(parent, DictConfig):
        return None
    return parent._get_node(name, validate_access=False)


def _without_keys(result: ConfigResult, keys: Iterable[str]) -> ConfigResult:
    config = copy.deepcopy(result.config)
    for key in keys:
        node = _node_at(config, key)
        if node is not None:
            del node._get_parent()[node._key()]
    return dataclasses.replace(result, config=config)


def _fix_plus_prefix(overrides: list[str], error: str) -> list[str]:
    """Add or remove the `+` that Hydra's `error` complains of, where that is safe.

    A team's name is checked against the game later, and a key that exists can simply be set.
    """
    if match := re.search(r"Could not override '(team@[^.']+|logger)'", error):
        return [f"+{item}" if item.startswith(f"{match[1]}=") else item for item in overrides]
    if match := re.search(r"An item is already at '(.+?)'", error):
        return [item[1:] if item.startswith(f"+{match[1]}=") else item for item in overrides]
    return overrides


def _expand_home_in_folders(config: DictConfig) -> None:
    """Expand the `~` in `hydra.run.dir=~/x`, which no shell does in that position."""
    for section in (config.hydra.run, config.hydra.sweep):
        unresolved = str(section._get_node("dir"))
        if unresolved.startswith("~"):
            section.dir = os.path.expanduser(unresolved)  # noqa: PTH111


def _add_common_keys(config: DictConfig) -> None:
    """Give every team and game, a user's too, the common keys, so that they need no `+`."""
    for switch in ("use_tuned", "kernels"):  # a user's root config may lack them
        config.setdefault(switch, True)
    for key, node in config.items_ex(resolve=False):
        if not isinstance(node, DictConfig):
            continue
        if key == "env":
            _add_defaults(node, GameOptions)
        elif "algorithm" in list(node.keys()):
            _add_defaults(node, TeamOptions)
        for name in ("args", "network_args", "critic_network_args", "test_on"):
            args = node._get_node(name, validate_access=False)
            if isinstance(args, DictConfig):
                OmegaConf.set_struct(args, False)


def _add_defaults(node: DictConfig, options: type[GameOptions | TeamOptions]) -> None:
    present = list(node.keys())
    for field in dataclasses.fields(options):
        if field.name not in present and field.default is not dataclasses.MISSING:
            node[field.name] = field.default


def first_policy_origin(config: DictConfig) -> Any:
    """The origin of the first policy that the config loads, or None if it loads none."""
    for key, node in config.items_ex(resolve=False):
        if isinstance(node, DictConfig) and key != "hydra" and node.get("load") is not None:
            return find_policy(str(node.load), None, "last", f"{key!s}.load").origin
    players = OmegaConf.select(config, "flow.players")
    if isinstance(players, ListConfig):
        for index, player in enumerate(players):
            source = player.get("load") if isinstance(player, DictConfig) else player
            for path in policy_paths(str(source)):
                return find_policy(str(path), None, "last", f"flow.players.{index}").origin
    return None
