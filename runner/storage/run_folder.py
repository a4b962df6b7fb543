"""The folder that holds everything about one run."""

import logging
import platform
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from runner.core.errors import InputError
from runner.core.formats import FORMAT
from runner.storage.files import write_json


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def claim(self, config: Mapping[str, Any]) -> None:
        """Take the folder for a new run, unless it holds one, and note what is being run."""
        text = yaml.safe_dump({"format": FORMAT, **config}, sort_keys=False, allow_unicode=True)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with (self.path / "config.yaml").open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            raise InputError(
                f"{self.path} already holds a run (it has a config.yaml), which would be "
                "overwritten. Choose another hydra.run.dir, or move that folder away."
            ) from None
        write_json(self.path / "versions.json", _versions())

    def policy(self, team: str, pick: str) -> Path:
        return self.path / "policies" / team / pick

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_json(self.path / "summary.json", summary)

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Send all log records, those of users' classes too, to `run.log`."""
        handler = logging.FileHandler(self.path / "run.log", encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        root = logging.getLogger()
        level = root.level
        root.addHandler(handler)
        root.setLevel(min(level, logging.INFO))
        try:
            yield
        finally:
            root.setLevel(level)
            root.removeHandler(handler)
            handler.close()


def _versions() -> dict[str, Any]:
    packages = {dist.name: dist.version for dist in metadata.distributions() if dist.name}
    source = Path(__file__).parents[2]
    return {
        "python": sys.version.split()[0],
        "platform": platform.platform(),
        "commit": _commit(source) if (source / ".git").exists() else None,
        "working_folder_commit": _commit(Path.cwd()),
        "packages": dict(sorted(packages.items(), key=lambda item: item[0].lower())),
    }


def _commit(folder: Path) -> str | None:
    """The git commit that `folder` is at, with `-dirty` if tracked files have changed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() or None
