"""The number that every stored file carries. `migrations/` reads the earlier formats."""

from contextlib import suppress
from pathlib import Path

import yaml

from runner.core.errors import InputError

FORMAT = 2


class LaterFormatError(InputError):
    """A later release has stored it. `source` names the file or the run."""

    def __init__(self, stored: int, source: str) -> None:
        super().__init__(stored, source)
        self.stored = stored
        self.source = source

    def __str__(self) -> str:
        return (
            f"{self.source} has the format {self.stored}, but this release reads only up to "
            f"{FORMAT}. Upgrade marl-run."
        )


def refuse_later_format(stored: int, source: str) -> None:
    if stored > FORMAT:
        raise LaterFormatError(stored, source)


def refuse_later_run(folder: Path, source: str) -> None:
    """Refuse the folder of a run in a later format, whose layout may differ. Others pass."""
    with suppress(OSError, TypeError, KeyError, ValueError, yaml.YAMLError):
        refuse_later_format(yaml.safe_load((folder / "config.yaml").read_bytes())["format"], source)
