"""Writes a run's metrics: as TensorBoard events, and as lines of JSON."""

import json
import logging
import math
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from runner.core.clock import Clock
from runner.core.files import writing
from runner.core.trees import Array
from runner.state.formats import FORMAT
from runner.state.schemas import Document, EpisodesLine, MetricsLine, read_lines

METRICS_FILE = "metrics.jsonl"
EPISODES_FILE = "test_episodes.jsonl"
EVENTS_FILE = "events.out.tfevents.marl-run"  # each resume begins another, with a number after this
LINE_SCHEMAS: dict[str, type[Document]] = {METRICS_FILE: MetricsLine, EPISODES_FILE: EpisodesLine}
PER_EPISODE_METRICS = ("return", "win_rate")

log = logging.getLogger(__name__)


class Curves:
    """The writer of a run's metric files.

    They are flushed after every point, with no background thread that could lose one.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, BinaryIO] = {}
        self._events_file = EVENTS_FILE

    def check(self, sizes: Mapping[str, int]) -> None:
        """Refuse files whose lines were damaged after `sizes` was taken."""
        for name, schema in LINE_SCHEMAS.items():
            if (self._folder / name).exists():
                fix = "Restore it from a copy, or delete it to resume without its points."
                read_lines(self._folder / name, schema, fix, sizes.get(name, 0))

    def truncate(self, sizes: Mapping[str, int]) -> None:
        """Drop the points that came after `sizes` was taken. A resumed run makes them again."""
        for name in dict.fromkeys([*LINE_SCHEMAS, *self._event_files(), *sizes]):
            path = self._folder / name
            size = sizes.get(name, 0)
            present = path.stat().st_size if path.exists() else 0
            if present < size:
                log.warning(
                    "%s is missing or cut short, so its curves will lack some points.", path
                )
            elif present > size:
                with writing(path):
                    os.truncate(path, size)
            if name in LINE_SCHEMAS and present:
                with writing(path):  # a new line must not continue half a line
                    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)

    def begin(self, preamble: Iterable[Summary], steps: int) -> None:
        """Open the files. Call this before adding anything. `steps` are those taken so far.

        An open TensorBoard never rereads an event file that was cut, so a resume begins a new one.
        """
        earlier = self._event_files()
        has_points = any((self._folder / name).stat().st_size for name in earlier)
        if earlier:
            # TensorBoard reads the files in the order of their names.
            number = int(earlier[-1].removeprefix(EVENTS_FILE).lstrip(".") or 0)
            self._events_file = f"{EVENTS_FILE}.{number + 1:06d}"
        for name in (*LINE_SCHEMAS, self._events_file):
            with writing(self._folder / name):
                self._files[name] = (self._folder / name).open("ab")

        self._write_event(Event(wall_time=time.time(), file_version="brain.Event:2"))
        if earlier:
            self._discard_shown_points(first_step=steps + 1 if steps or has_points else 0)
        if not has_points:
            for summary in preamble:
                self.add_summary(0, summary)

    def _discard_shown_points(self, first_step: int) -> None:
        """Make an open TensorBoard forget the points that `truncate` has dropped.

        Its Python reader does so at each START but the first that it meets, hence the two. Its
        data server does so by itself, when a curve goes back to an earlier step.
        """
        start = SessionLog(status=SessionLog.START)
        for _ in range(2):
            self._write_event(Event(wall_time=time.time(), step=first_step, session_log=start))

    def _event_files(self) -> list[str]:
        paths = [
            *self._folder.glob(EVENTS_FILE),
            *self._folder.glob(f"{EVENTS_FILE}.{'[0-9]' * 6}"),
        ]
        return sorted(path.name for path in paths)

    def sizes(self) -> dict[str, int]:
        """Sync the files to the disk, and return their sizes in bytes."""
        for file in self._files.values():
            with writing(file.name):
                os.fsync(file.fileno())
        sizes = {name: file.tell() for name, file in self._files.items()}
        for name in self._event_files():
            sizes.setdefault(name, (self._folder / name).stat().st_size)
        return sizes

    def add(self, clock: Clock, seconds: float, metrics: Mapping[str, float]) -> None:
        """Log one point of each metric. In JSON, a value that is not finite becomes null."""
        if not metrics:
            return
        position = {"steps": clock.steps, "episodes": clock.episodes, "seconds": round(seconds, 3)}
        finite = {tag: value if math.isfinite(value) else None for tag, value in metrics.items()}
        self._write_line(METRICS_FILE, position | finite)
        self.add_summary(clock.steps, scalars(metrics))

    def points(self) -> list[tuple[int, dict[str, float]]]:
        """The steps and the other numbers of each line of metrics so far. A null is NaN."""
        points = []
        for line in read_lines(self._folder / METRICS_FILE, MetricsLine):
            del line["format"]
            steps = line.pop("steps")
            numbers = {
                tag: math.nan if value is None else float(value) for tag, value in line.items()
            }
            points.append((steps, numbers))
        return points

    def add_episodes(
        self, steps: int, policy: str, teams: Mapping[str, Mapping[str, Array]]
    ) -> None:
        """Log a test of the `last` or the `best` policies, by team, metric and episode."""
        values = {
            team: {name: _rounded(metrics[name]) for name in PER_EPISODE_METRICS}
            for team, metrics in teams.items()
        }
        self._write_line(EPISODES_FILE, {"steps": steps, "policy": policy, "teams": values})

    def add_summary(self, steps: int, summary: Summary) -> None:
        """Write a summary to TensorBoard only."""
        self._write_event(Event(wall_time=time.time(), step=steps, summary=summary))

    def close(self) -> None:
        for file in self._files.values():
            with suppress(OSError):  # each point was flushed, so only one that has failed is left
                file.close()

    def _write_line(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps({"format": FORMAT} | content, ensure_ascii=False)
        file = self._files[name]
        with writing(file.name):
            file.write(f"{text}\n".encode())
            file.flush()

    def _write_event(self, event: Event) -> None:
        file = self._files[self._events_file]
        with writing(file.name):
            RecordWriter(file).write(event.SerializeToString())
            file.flush()


def scalars(metrics: Mapping[str, float]) -> Summary:
    values = [Summary.Value(tag=tag, simple_value=value) for tag, value in metrics.items()]
    return Summary(value=values)


def _rounded(values: Array) -> list[float]:
    return [float(f"{value:.7g}") for value in values.tolist()]
