"""A run's `logger.json`: the id by which its logger knows it, and how far that logger has got.

It is not part of a checkpoint. A resume cuts the run's own curves back, but cannot take back what a
logger has sent, so it skips those points when it makes them again.
"""

import secrets
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.state.archives import write_json
from runner.state.schemas import DamagedFileError, LoggerProgress, read_document

RECORD_FILE = "logger.json"


class LoggerRecord:
    """Reads and updates the record. `logger` is the class and the keys of the run's logger.

    For another logger than the last, and in a copy of a run, the record begins anew, under a new id
    and in `group`. `notice` then says why.
    """

    def __init__(self, folder: Path, logger: dict[str, Any], group: str) -> None:
        self._path = folder / RECORD_FILE
        self.notice: str | None = None
        new: dict[str, Any] = {
            "id": secrets.token_hex(8),
            "group": group,
            "logger": logger,
            "steps": 0,
            "tags": [],
        }
        self._content = self._continued(logger) or new
        self._content["folder"] = str(folder)
        self.id: str = self._content["id"]
        self.group: str = self._content["group"]
        # The step of the last point before this resume, and the tags that were sent at that step.
        self._earlier_steps: int = self._content["steps"]
        self._earlier_tags = set(self._content["tags"])
        write_json(self._path, self._content)

    def was_sent(self, steps: int, tags: Collection[str]) -> bool:
        """Whether the logger had got this point before the run was resumed."""
        if steps == self._earlier_steps:
            return self._earlier_tags.issuperset(tags)
        return steps < self._earlier_steps

    def note_sent(self, steps: int, tags: Collection[str]) -> None:
        at_this_step = self._content["tags"] if steps == self._content["steps"] else []
        self._content |= {"steps": steps, "tags": sorted({*at_this_step, *tags})}
        write_json(self._path, self._content)

    def _continued(self, logger: dict[str, Any]) -> dict[str, Any] | None:
        """The stored record, if it is this run's and this logger's."""
        if not self._path.exists():
            return None
        try:
            stored = read_document(self._path, LoggerProgress)
        except DamagedFileError:
            cause = f"{RECORD_FILE} is damaged"
        else:
            if self._is_copy(stored):
                cause = f"This folder is a copy of {stored['folder']}"
            elif stored["logger"] != logger:
                cause = "The logger's keys have changed"
            else:
                return stored
        self.notice = f"{cause}, so the logger gets the run from its start, under a new id."
        return None

    def _is_copy(self, stored: dict[str, Any]) -> bool:
        """Whether the run is still where it was. If it is not, its folder has only been moved."""
        original = Path(stored["folder"], RECORD_FILE)
        with suppress(DamagedFileError, OSError):
            is_elsewhere = not original.samefile(self._path)
            return is_elsewhere and read_document(original, LoggerProgress)["id"] == stored["id"]
        return False
