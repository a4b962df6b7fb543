"""Finds run folders, and reads what a report needs of them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.comparison.metrics import Tag, is_test
from runner.config.aliases import with_arrow
from runner.config.keys import is_among
from runner.config.sections import team_section
from runner.core.errors import InputError
from runner.core.trees import flattened
from runner.data.episodes import TEST_ON
from runner.reporting.curves import EPISODES_FILE, METRICS_FILE
from runner.state.formats import LaterFormatError
from runner.state.schemas import (
    DamagedFileError,
    EpisodesLine,
    MetricsLine,
    Origin,
    Summary,
    read_document,
    read_lines,
)
from runner.storage.config_file import ConfigFile

JAXMARL = "runner.games.adapters.jaxmarl.game->JaxMarl"


@dataclass(eq=False)
class StoredRun:
    """What a report knows of one run folder. Its `config` is empty if it could not be read."""

    path: Path
    config: dict[str, Any] = field(default_factory=dict)  # flattened
    settings: dict[str, Any] = field(default_factory=dict)  # the main options, and the typed keys
    summary: dict[str, Any] = field(default_factory=dict)
    tests: list[dict[str, Any]] = field(default_factory=list)  # the test lines of `metrics.jsonl`
    tags: set[str] = field(default_factory=set)  # of all metrics that it has logged
    start_time: float = 0.0
    sections: dict[str, Any] = field(default_factory=dict)  # the config, not flattened
    origin: dict[str, Any] = field(default_factory=dict)
    mark: str = ""  # what is wrong or unusual about it, if anything
    is_counted: bool = True  # whether it goes into the scores and curves

    def leave_out(self, reason: str) -> None:
        self.mark = reason
        self.is_counted = False

    @property
    def stages(self) -> list[dict[str, Any]]:
        stages = self.sections["flow"].get("stages") or []
        return [flattened(stage) for stage in stages if isinstance(stage, dict)]

    @property
    def has_partners(self) -> bool:
        return bool(self.config.get("flow.partners"))

    @property
    def game(self) -> dict[str, Any]:
        """The `env.` keys of the game that it is scored on: in a curriculum, the last stage's."""
        last_stage = self.stages[-1] if self.stages else {}
        return self._game_keys(self.config | last_stage)

    @property
    def other_games(self) -> dict[str, Any]:
        """All keys of each game in its `flow.test_on`."""
        games = self.sections["flow"].get(TEST_ON) or {}
        return {
            name: self.game | self._game_keys(flattened(changes, "env."))
            for name, changes in games.items()
        }

    @property
    def missed_last_stage(self) -> bool:
        return any(stage["start"] is None for stage in self.summary.get("stages", []))

    @property
    def last_stage_tests(self) -> list[dict[str, Any]]:
        """Its tests, without those of a curriculum's earlier stages."""
        stages = self.summary.get("stages")
        start = stages[-1]["start"] if stages else 0
        # A test at the step at which a stage starts has ended the stage before.
        return [test for test in self.tests if not start or test["steps"] > start]

    def is_game_key(self, key: str) -> bool:
        """Whether it is a key of `env` that belongs to the task, and not to the method.

        Declared entities and JaxMARL's reward shaping leave the returns alone. In a user's game,
        a key named `shaping` may well change them.
        """
        of_method = ["env.obs_entities", "env.state_entities"]
        if with_arrow(str(self.config.get("env.game"))) == JAXMARL:
            of_method.append("env.shaping")
        return key.startswith("env.") and not is_among(key, of_method)

    def _game_keys(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in keys.items() if self.is_game_key(key)}

    def tests_the_usual_game(self, tag: str, usual_games: Mapping[str, Any]) -> bool:
        """False if the tag is of a game that this run's `flow.test_on` defines in another way."""
        name = Tag.parse(tag, self.summary["teams"]).other_game
        return self.other_games.get(name) == usual_games.get(name)

    def metric_lines(self) -> list[dict[str, Any]]:
        """All of `metrics.jsonl`. It is read anew, as that of many runs would fill the memory."""
        return read_lines(self.path / METRICS_FILE, MetricsLine)

    def test_episodes(self) -> list[dict[str, Any]]:
        """Each test's metrics by team and episode. Raises `DamagedFileError` if any is lost."""
        path = self.path / EPISODES_FILE
        lines = read_lines(path, EpisodesLine)
        if any(line["teams"].keys() != self.summary["teams"].keys() for line in lines):
            raise DamagedFileError(path, "its teams are not the run's")
        test_count = sum("test/objective" in test for test in self.tests)
        best_test_count = "best_test" in self.summary
        if len(lines) < max(test_count + best_test_count, 1):
            raise DamagedFileError(path, "it is cut short")
        return lines


def find_runs(folders: Sequence[Path]) -> list[StoredRun]:
    """All runs in or under the folders. One that several paths lead to is read once."""
    paths: dict[Path, Path] = {}  # by real path
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is no folder. Name runs, sweeps or a folder above them.")
        paths |= {path.resolve(): path for path in _run_folders(folder)}
    if not paths:
        raise InputError(f"There is no run in {', '.join(map(str, folders))}. Check the path.")
    return [_read_run(path) for path in sorted(paths.values())]


def _run_folders(folder: Path) -> Iterator[Path]:
    visited = set()  # links may lead in a circle
    for parent, children, files in os.walk(folder, followlinks=True):
        real_path = os.path.realpath(parent)
        if _is_run_folder(set(files)):
            children.clear()
            yield Path(parent)
        elif real_path in visited:
            children.clear()
        else:
            visited.add(real_path)


def _is_run_folder(files: set[str]) -> bool:
    return "origin.json" in files or ".job.lock" in files or {"config.yaml", METRICS_FILE} <= files


def _read_run(path: Path) -> StoredRun:
    if not (path / "config.yaml").exists():
        return _unreadable(path, "failed before it began")
    try:
        run = _read_files(path)
    except LaterFormatError as error:
        return _unreadable(path, f"has the later format {error.stored}: upgrade marl-run")
    except DamagedFileError as error:
        return _unreadable(path, f"cannot be read ({error.path.name}: {error.problem})")
    status = run.summary["status"]
    if status != "finished":
        run.leave_out("unfinished" if status == "running" else status)
    elif not (run.summary["teams"] and run.tests):
        run.leave_out("has no test of a team")
    return run


def _unreadable(path: Path, reason: str) -> StoredRun:
    return StoredRun(path, mark=reason, is_counted=False)


def _read_files(path: Path) -> StoredRun:
    config_file = ConfigFile(path)
    config = config_file.read()
    origin = read_document(path / "origin.json", Origin)
    summary = read_document(path / "summary.json", Summary)
    for team in summary["teams"]:
        try:
            team_section(config, team)
        except InputError:
            raise DamagedFileError(config_file.path, f"it lacks the team {team}") from None

    lines = read_lines(path / METRICS_FILE, MetricsLine)
    tests = [line for line in lines if any(map(is_test, line))]
    ends_within_line = (path / METRICS_FILE).read_bytes()[-1:] not in (b"", b"\n")
    if summary["status"] == "finished" and (ends_within_line or _lacks_last_test(tests, summary)):
        raise DamagedFileError(path / METRICS_FILE, "it is cut short")

    return StoredRun(
        path,
        config=flattened(config),
        settings={"env": origin["env_name"]} | origin.get("settings", {}),
        summary=summary,
        tests=tests,
        tags={tag for line in lines for tag in line if "/" in tag},
        start_time=(path / "origin.json").stat().st_mtime,
        sections=config,
        origin=origin,
    )


def _lacks_last_test(tests: Sequence[dict[str, Any]], summary: dict[str, Any]) -> bool:
    """If so, an earlier test would pass for the last one, which is the run's score."""
    if summary["objective"] is None or not tests:
        return summary["objective"] is not None
    is_early = tests[-1]["steps"] < summary["steps"]
    return is_early and tests[-1].get("test/objective") != summary["objective"]["last"]
