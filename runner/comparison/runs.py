"""Finds run folders, and reads what a report needs of them."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from runner.core.errors import InputError
from runner.core.formats import FORMAT
from runner.core.trees import flattened
from runner.reporting.curves import EPISODES, LINES

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(eq=False)
class StoredRun:
    path: Path
    config: dict[str, Any] = field(default_factory=dict)  # flattened
    settings: dict[str, Any] = field(default_factory=dict)  # what was picked and typed
    summary: dict[str, Any] = field(default_factory=dict)
    tests: list[dict[str, Any]] = field(default_factory=list)  # the points of `metrics.jsonl`
    mark: str = ""  # what is the matter with it
    counts: bool = True  # whether it goes into the figures

    def leave_out(self, reason: str) -> None:
        self.mark, self.counts = reason, False

    def episodes(self) -> list[dict[str, Any]]:
        """Each test's figures by team and episode."""
        return _lines(self.path / EPISODES) if (self.path / EPISODES).exists() else []


def find_runs(folders: Sequence[Path]) -> list[StoredRun]:
    found: dict[Path, Path] = {}
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is no folder. Name runs, sweeps or a folder above them.")
        found |= {path.resolve(): path for path in _run_folders(folder)}
    if not found:
        raise InputError(f"There is no run in {', '.join(map(str, folders))}. Check the path.")
    return [_read(path) for path in sorted(found.values())]


def _run_folders(folder: Path) -> Iterator[Path]:
    for parent, children, files in os.walk(folder):
        if {"origin.json", "job.json", "summary.json"}.intersection(files):
            children.clear()
            yield Path(parent)


def _read(path: Path) -> StoredRun:
    run = StoredRun(path)
    if not (path / "config.yaml").exists():
        run.leave_out("failed before it began")
        return run
    try:
        config = yaml.load((path / "config.yaml").read_bytes(), _LOADER)
        if (stored := config.pop("format")) > FORMAT:
            run.leave_out(f"has the later format {stored}")
            return run
        settings = json.loads((path / "origin.json").read_bytes())["settings"]
        summary = json.loads((path / "summary.json").read_bytes())
        tests = _lines(path / LINES, b'"test/')
        status, teams = summary["status"], summary["teams"]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
        run.leave_out(f"cannot be read ({type(error).__name__})")
        return run
    run = StoredRun(path, flattened(config), settings, summary, tests)
    if status != "finished":
        run.leave_out("unfinished" if status == "running" else status)
    elif not (teams and tests):
        run.leave_out("has no test of a team")
    return run


def _lines(path: Path, holding: bytes = b"") -> list[dict[str, Any]]:
    """A last line without its end is still being written."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1] if holding in line]
