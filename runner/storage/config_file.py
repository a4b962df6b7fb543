"""A run's `config.yaml`, and the backup by which a resume notices that it has been edited."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from runner.config.keys import is_changeable
from runner.config.params import show
from runner.core.errors import InputError
from runner.core.files import atomic_write, writing
from runner.core.trees import flattened
from runner.state.formats import FORMAT
from runner.state.migrations import migrate_config
from runner.state.migrations.first_config import first_config
from runner.state.schemas import RESTORE, Config, DamagedFileError, read_document

END = b"...\n"  # YAML's mark for the end of a document. A backup without it is cut short
ABSENT = object()


class ConfigFile:
    """Writes and reads the config of the run in `folder`. Configs are returned migrated."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "config.yaml"
        self.backup = folder / "config.backup.yaml"
        # Two files cannot be replaced at once. After a crash between them, this is the backup.
        self._next_backup = folder / ".config.next.yaml"

    def write(self, config: Mapping[str, Any]) -> None:
        content = {"format": FORMAT, **config}
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True).encode()
        if self._was_interrupted():
            self._adopt_next_backup()
        with atomic_write(self._next_backup) as file:
            file.write(text + END)
        with atomic_write(self.path) as file:
            file.write(text)
        self._adopt_next_backup()

    def read(self) -> dict[str, Any]:
        """What `config.yaml` holds now, edited or not."""
        has_backup = self.backup.is_file()
        fix = f"Copy {self.backup} over it." if has_backup else RESTORE
        config = _without_format(read_document(self.path, Config, fix))
        # Most YAML that is cut short is still valid.
        if has_backup:
            text = self.path.read_bytes().rstrip()
            whole_text = self.backup.read_bytes().removesuffix(END).rstrip()
            if text != whole_text and whole_text.startswith(text):
                raise DamagedFileError(self.path, "it is cut short", fix)
        return config

    def read_unedited(self) -> dict[str, Any]:
        """The config as the run has stored it. If a value has been edited since, it is refused.

        The keys have their stored order, which matters in a mapping such as `env.teams`.
        """
        config = self.read()
        stored = self._read_backup() or self._without_backup(config)
        values, stored_values = flattened(config), flattened(stored)
        for key in stored_values | values:
            value, stored_value = values.get(key, ABSENT), stored_values.get(key, ABSENT)
            if value is not stored_value and value != stored_value:  # `is`, for NaN
                raise InputError(self._describe_edit(key, value, stored_value))
        return stored

    def _read_backup(self) -> dict[str, Any] | None:
        path = self._next_backup if self._was_interrupted() else self.backup
        if not path.exists():
            return None
        fix = "Delete it, and a resume makes it anew."
        backup = read_document(path, Config, fix)
        if not path.read_bytes().rstrip().endswith(END.rstrip()):
            raise DamagedFileError(path, "it is cut short", fix)
        return _without_format(backup)

    def _without_backup(self, config: dict[str, Any]) -> dict[str, Any]:
        """The run's first config, with what earlier resumes may have changed as in `config`."""
        first = first_config(self.folder)
        if first is None:
            return config
        stored = _without_format(first)
        if "logger" in config:  # as a whole, since another logger has other keys
            stored["logger"] = config["logger"]
        for key, value in flattened(config).items():
            if is_changeable(key) and not key.startswith("logger."):
                section, _, name = key.rpartition(".")
                if section and stored.get(section) is None:
                    stored[section] = {}
                (stored[section] if section else stored)[name] = value
        return stored

    def _describe_edit(self, key: str, value: Any, stored_value: Any) -> str:
        def setting(value: Any) -> str:
            return f"no {key}" if value is ABSENT else f"{key}={show(value)}"

        undo = "Undo the edit"
        if self.backup.exists():
            undo += f", or copy {self.backup.name} over it"
        if is_changeable(key) and value is not ABSENT:
            how = f"Then add {setting(value)} to the command that resumes this run."
        else:
            how = "For other settings, start a new run with team.load=RUN."
        return (
            f"{self.path} has been edited: it has {setting(value)}, but the run has "
            f"{setting(stored_value)}. {undo}. {how}"
        )

    def _was_interrupted(self) -> bool:
        """Whether the last `write` has replaced `config.yaml`, but not the backup."""
        if not (self._next_backup.exists() and self.path.exists()):
            return False
        return self._next_backup.read_bytes() == self.path.read_bytes() + END

    def _adopt_next_backup(self) -> None:
        with writing(self.backup):
            self._next_backup.replace(self.backup)


def _without_format(content: Mapping[str, Any]) -> dict[str, Any]:
    return migrate_config({key: value for key, value in content.items() if key != "format"})
