"""The folder that holds everything about one run."""

import hashlib
import logging
import platform
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from runner.config import imports
from runner.core.errors import InputError, WriteError, warn
from runner.core.files import writing
from runner.state.archives import write_json
from runner.state.schemas import DamagedFileError, Origin, Summary, Versions, read_document
from runner.storage.checkpoints import Checkpoints
from runner.storage.config_file import ConfigFile
from runner.storage.run_log import RunLog


class RunFolder:
    """The paths in a run's folder, and its lock, config, summary and log."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        cwd = Path.cwd()
        # The path as messages show it.
        self.shown = self.path.relative_to(cwd) if self.path.is_relative_to(cwd) else self.path
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self.config_file = ConfigFile(self.path)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other processes out. The system releases the lock however this one ends."""
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            with writing(self.shown):
                lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.shown} is in use: its run is still going. Stop that first."
            ) from None
        except WriteError:
            raise
        except OSError as error:
            raise InputError(f"Cannot write to {self.shown}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def check_free(self) -> None:
        if self.config_file.path.exists():
            raise InputError(
                f"{self.shown} already holds a run (it has a config.yaml), which would be "
                f"overwritten. Choose another hydra.run.dir, or continue with resume={self.shown}."
            )

    def claim(self, config: Mapping[str, Any], origin: Mapping[str, Any]) -> None:
        """Write down what is being run. The config comes last, as it marks the folder as a run."""
        write_json(self.path / "versions.json", _versions())
        write_json(self.path / "origin.json", {"working_folder": str(Path.cwd()), **origin})
        self.config_file.write(config)

    def read(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The config, migrated, and the origin that were given to `claim`, for a resume."""
        if not (self.config_file.path.exists() or self.config_file.backup.exists()):
            raise InputError(
                f"resume={self.shown} is not the folder of a run. Name one that holds a "
                "config.yaml; in a sweep, that is a job's folder."
            )
        config = self.config_file.read_unedited()
        self._first_sources()  # so that a damaged file is refused before anything is changed
        return config, self.read_origin()

    def read_origin(self) -> dict[str, Any]:
        return read_document(self.path / "origin.json", Origin)

    def first_format(self) -> int:
        """The format of the release that started the run. A resume does not change it."""
        return self.read_origin()["format"]

    def changed_sources(self) -> list[str]:
        """The files of the user's imported modules that have changed since the run began."""
        current = _source_digests()
        original = self._first_sources()
        return [
            file for file, digest in original.items() if file in current and current[file] != digest
        ]

    def _first_sources(self) -> dict[str, str]:
        path = self.path / "versions.json"
        if not path.exists():
            return {}
        fix = "Restore it from a copy, or delete it: a resume can do without."
        return read_document(path, Versions, fix).get("sources", {})

    def loaded(self, team: str) -> Path:
        """The run's own copy of the policy that a team loaded."""
        return self.path / "loaded" / team

    def policy(self, team: str, pick: str) -> Path:
        return self.path / "policies" / team / pick

    def member(self, team: str, number: int) -> Path:
        return self.path / "pool" / team / f"{number:04d}"

    def video(self, steps: int) -> Path:
        return self.path / "videos" / f"{steps:012d}.gif"

    def videos(self) -> dict[int, Path]:
        """The tests' videos, by step."""
        return {int(path.stem): path for path in self.path.glob(f"videos/{'[0-9]' * 12}.gif")}

    def read_summary(self) -> dict[str, Any]:
        """The run's summary. It is empty if none has been written yet, or if it is damaged."""
        path = self.path / "summary.json"
        try:
            return read_document(path, Summary, "A resume makes it anew.") if path.exists() else {}
        except DamagedFileError as error:
            warn(str(error))
            return {}

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_json(self.path / "summary.json", summary)

    @contextmanager
    def logging(self, earlier: Iterable[logging.LogRecord] = ()) -> Iterator[None]:
        """Send all log records, those of users' classes too, to `run.log`, after the `earlier`."""
        handler = RunLog(self.path / "run.log")
        root = logging.getLogger()
        level = root.level
        root.addHandler(handler)
        root.setLevel(min(level, logging.INFO))
        try:
            for record in earlier:
                handler.handle(record)
            yield
        finally:
            root.setLevel(level)
            root.removeHandler(handler)
            handler.close()


@cache
def _packages() -> dict[str, str]:
    """The version of each installed package, by name."""
    installed = (distribution.metadata for distribution in metadata.distributions())
    packages = {package["Name"]: package["Version"] for package in installed if "Name" in package}
    return dict(sorted(packages.items(), key=lambda item: item[0].lower()))


def _versions() -> dict[str, Any]:
    source = Path(__file__).parents[2]
    return {
        "python": sys.version.split()[0],
        "platform": platform.platform(),
        "commit": _commit(source) if (source / ".git").exists() else None,
        "working_folder_commit": _commit(Path.cwd()),
        "sources": _source_digests(),
        "packages": _packages(),
    }


def _source_digests() -> dict[str, str]:
    """The SHA-256 of each module that was imported from the working folder, or by its path."""
    roots = {Path.cwd(), *imports.named_folders}
    prefixes = tuple(str(root) for root in roots)
    digests = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not (isinstance(file, str) and file.startswith(prefixes)):
            continue
        path = Path(file)
        if name.partition(".")[0] in ("runner", "__main__") or not path.is_file():
            continue
        # The folder that it was imported from must be a root, and not, say, a venv inside one.
        depth = name.count(".")
        if file.endswith("__init__.py"):
            depth += 1
        if depth < len(path.parents) and path.parents[depth] in roots:
            digests[file] = hashlib.sha256(path.read_bytes()).hexdigest()
    return digests


def _commit(folder: Path) -> str | None:
    """The git commit that `folder` is at, with `-dirty` if tracked files have changed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        result = subprocess.run(command, cwd=folder, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return result.stdout.decode().strip() or None
