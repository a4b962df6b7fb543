"""Decides which tuned files a run takes, and where they go among the files that Hydra merges.

`conf/config.yaml` names tuned files after the chosen options, which serves the built-in ones. A
user's option also takes the files of the options that it builds on, each beneath the keys of the
next option:

    team/mappo, tuned/spread/mappo, team/mine, tuned/spread/mine, the command line
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from hydra._internal.config_repository import IConfigRepository
from hydra._internal.defaults_list import DefaultsList, create_defaults_list
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from omegaconf import OmegaConf

from runner.cli.defaults_loops import LoopGuard
from runner.config.params import show
from runner.core.errors import InputError
from runner.core.trees import flattened

# The groups of tuned files, in the order of merging, with the options that name a file in each.
TUNED_GROUPS = {
    "tuned": ("env", "team"),
    "tuned_flow/any": ("team", "flow"),
    "tuned_flow": ("env", "team", "flow"),
}


@dataclass
class TunedFile:
    """A tuned file that a run takes."""

    path: str  # such as `tuned/spread/mappo`
    section: str  # the top-level key whose settings it tunes
    defaults: list[ResultDefault]  # the files that it includes, and itself
    skipped_keys: set[str] = field(default_factory=set)  # in full, such as `team.lr`


class Tuning:
    """One composition's tuned `files`, and its `defaults`: all files to merge, in order.

    Without `inherit`, a user's option takes only the tuned files of its own name.
    """

    def __init__(
        self,
        repo: IConfigRepository,
        config_name: str | None,
        overrides: Sequence[Override],
        inherit: bool,
    ) -> None:
        self._repo: Any = LoopGuard(repo)
        self._config_name = config_name
        self._overrides = overrides
        self._inherit = inherit
        self._plain = self._defaults_list()  # as plain Hydra would merge the files
        self._choices = self._plain.overrides.known_choices
        self.defaults = self._plain.defaults
        self.files: list[TunedFile] = []

        # A slot is an entry of the root's defaults list, such as `tuned@blue`.
        slots = [choice for choice in self._choices if choice.partition("@")[0] in TUNED_GROUPS]
        if not self._use_tuned():
            untuned = self._defaults_list(without=slots).defaults
            self.defaults = [default for default in untuned if not is_tuned(default)]
            return

        inheriting = [slot for slot in slots if self._inherits_files(slot)]
        if inheriting:
            self.defaults = self._defaults_list(without=inheriting).defaults
        for section in dict.fromkeys(map(_section_of, inheriting)):
            groups = [group for group in TUNED_GROUPS if f"{group}@{section}" in inheriting]
            self._insert_files(section, groups)
        for slot in slots:
            group, _, section = slot.partition("@")
            if slot not in inheriting and self._exists(group, self._choices[slot]):
                self.files.append(self._tuned_file(group, str(self._choices[slot]), section))

    def keys_by_file(self) -> dict[str, dict[str, list[str]]]:
        """The keys that each tuned file sets, by section and file."""
        keys: dict[str, dict[str, list[str]]] = {}
        for file in self.files:
            names = [key.removeprefix(f"{file.section}.") for key in self._values(file.defaults)]
            keys.setdefault(file.section, {})[file.path] = names
        return keys

    def skipped_keys(self, default: ResultDefault) -> set[str]:
        """The keys that are to be left out when this entry of `defaults` is merged."""
        for file in self.files:
            if any(default is entry for entry in file.defaults):
                return file.skipped_keys
        return set()

    def _use_tuned(self) -> bool:
        """The value of `use_tuned`, which is needed before the files are merged."""
        value: Any = True
        for default in self.defaults:
            if not default.package:
                value = self._content(default).get("use_tuned", value)
        for override in self._plain.config_overrides:
            if override.key_or_group == "use_tuned":
                value = True if override.is_delete() else override.value()
        if not isinstance(value, bool):
            raise InputError(f"use_tuned={show(value)} should be true or false.")
        return value

    def _inherits_files(self, slot: str) -> bool:
        """Whether the slot is filled from the chosen options, and one of them inherits files."""
        group, _, section = slot.partition("@")
        lineages = self._lineages(section)
        chosen = {name: lineage[-1] for name, lineage in lineages.items()}
        if self._choices[slot] != _file_name(group, chosen):  # the user has named another file
            return False
        inherits = any(len(lineage) > 1 for lineage in lineages.values())
        return inherits or chosen.get("flow") == "distributed"

    def _insert_files(self, section: str, groups: Sequence[str]) -> None:
        """Put each option's tuned files right after it, from the built-in ancestor on."""
        lineages = self._lineages(section)
        option_group = "flow" if section == "flow" else "team"
        end = 0  # the index in `defaults` after the latest option and its tuned files
        files = []
        for option in lineages[option_group]:
            end = max(end, self._end_of(f"{option_group}/{option}", section))
            for group, name in self._existing_files(groups, lineages | {option_group: [option]}):
                file = self._tuned_file(group, name, section)
                self.defaults[end:end] = file.defaults
                end += len(file.defaults)
                files.append((file, end))
        for file, file_end in files:
            file.skipped_keys = self._keys_to_skip(file, later=self.defaults[file_end:end])
            self.files.append(file)

    def _existing_files(
        self, groups: Sequence[str], lineages: Mapping[str, list[str]]
    ) -> Iterator[tuple[str, str]]:
        """The group and name of each tuned file for these options, the most specific last."""
        for team, group in product(lineages["team"], groups):
            games = ["any"] if group == "tuned_flow/any" else lineages["env"]
            for game, flow in product(games, lineages.get("flow", [""])):
                options = {"env": game, "team": team, "flow": flow}
                name = _file_name(group, options)
                if (group, flow) == ("tuned_flow", "distributed") and not self._exists(group, name):
                    name = _file_name(group, options | {"flow": "train_test"})  # it is a preset
                if self._exists(group, name):
                    yield group, name

    def _keys_to_skip(self, file: TunedFile, later: Sequence[ResultDefault]) -> set[str]:
        """The keys for which merging would mix the file's value with that of a user's later file.

        They are a schedule or a part that the later file chooses, and a number of which it sets a
        schedule's key, such as `epsilon.end`.
        """
        tuned_keys = self._values(file.defaults)
        skipped = set()
        for key in self._values(later):
            parent, _, name = key.rpartition(".")
            if name == "schedule" or parent in tuned_keys:
                skipped.add(parent)
        later_paths = {default.config_path for default in later}
        for choice, source in self._plain.overrides.override_metadata.items():
            package = choice.partition("@")[2]
            if source.containing_config_path in later_paths and "." in package:
                skipped.add(package)  # as by `override /dynamics@model: linear`
        return skipped - {file.section}

    def _lineages(self, section: str) -> dict[str, list[str]]:
        """The lineage of each option after which the section's tuned files are named."""
        choices = {
            "env": "env",
            "team": "team" if section in ("team", "flow") else f"team@{section}",
        }
        if section == "flow":
            choices["flow"] = "flow"
        lineages = {}
        for group, choice in choices.items():
            option = str(self._choices.get(choice))
            lineages[group] = self._lineage(group, option, _section_of(choice))
        return lineages

    def _lineage(self, group: str, option: str, section: str) -> list[str]:
        """The options that lead from the nearest built-in ancestor to this one.

        Of several parents, the last that has a built-in ancestor counts, as its keys win too.
        """
        if not self._inherit or self._is_built_in(group, option):
            return [option]
        candidates: list[list[str]] = [[]]
        for default in self._plain.defaults:
            path = _stem(default.config_path)
            is_parent = _stem(default.parent) == _stem(f"{group}/{option}")
            if is_parent and default.package == section and path.startswith(f"{group}/"):
                candidates.append(self._lineage(group, path.removeprefix(f"{group}/"), section))
        built_in = [line for line in candidates[1:] if self._is_built_in(group, line[0])]
        return [*(built_in or candidates)[-1], option]

    def _end_of(self, path: str, section: str) -> int:
        """The index in `defaults` after an option and the files that it includes."""
        end = 0
        for index, default in enumerate(self.defaults):
            is_in_section = default.package in ("", None) or _root_key(default) == section
            if is_in_section and _stem(path) in (_stem(default.config_path), _stem(default.parent)):
                end = index + 1
        return end

    def _is_built_in(self, group: str, option: str) -> bool:
        loaded = self._repo.load_config(f"{group}/{option}")
        return loaded is not None and loaded.provider == "main"

    def _exists(self, group: str, name: str | None) -> bool:
        return self._repo.config_exists(f"{group}/{name}")

    def _tuned_file(self, group: str, name: str, section: str) -> TunedFile:
        package = section or None
        addition = Override(OverrideType.ADD, group, ValueType.ELEMENT, name, package)
        included = create_defaults_list(
            self._repo, None, [addition], prepend_hydra=False, skip_missing=False
        )
        return TunedFile(f"{group}/{name}", section, included.defaults)

    def _defaults_list(self, without: Sequence[str] = ()) -> DefaultsList:
        overrides = list(self._overrides)
        for slot in without:
            group, _, section = slot.partition("@")
            overrides.append(Override(OverrideType.DEL, group, None, None, section or None))
        return create_defaults_list(
            self._repo, self._config_name, overrides, prepend_hydra=True, skip_missing=True
        )

    def _content(self, default: ResultDefault) -> dict[Any, Any]:
        loaded = self._repo.load_config(str(default.config_path))
        assert loaded is not None
        content = OmegaConf.to_container(loaded.config)
        return content if isinstance(content, dict) else {}

    def _values(self, defaults: Sequence[ResultDefault]) -> dict[str, Any]:
        """What these files set, by full key."""
        values: dict[str, Any] = {}
        for default in defaults:
            prefix = f"{default.package}." if default.package else ""
            values |= flattened(self._content(default), prefix)
        return values


def is_tuned(default: ResultDefault) -> bool:
    return str(default.config_path).split("/")[0] in TUNED_GROUPS


def _file_name(group: str, options: Mapping[str, str]) -> str:
    """The name that `conf/config.yaml` gives a tuned file of this group, for these options."""
    return "/".join(options.get(name, "") for name in TUNED_GROUPS[group])


def _section_of(choice: str) -> str:
    """`blue` for `team@blue`, and `team` for `team`."""
    return choice.rpartition("@")[2]


def _root_key(default: ResultDefault) -> str:
    return str(default.package).partition(".")[0]


def _stem(path: str | None) -> str:
    return str(path).removesuffix(".yaml").removesuffix(".yml")
