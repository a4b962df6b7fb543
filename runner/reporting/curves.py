"""Writes a run's figures twice: as TensorBoard events, and as lines of `metrics.jsonl`."""

import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from runner.core.clock import Clock
from runner.core.formats import FORMAT

LINES, EVENTS = "metrics.jsonl", "events.out.tfevents.marl-run"


class Curves:
    """Both files are flushed after every point, and no thread is left to lose any."""

    def __init__(self, folder: Path) -> None:
        self._lines = (folder / LINES).open("a", encoding="utf-8")
        self._file = (folder / EVENTS).open("ab")
        self._events = RecordWriter(self._file)
        self.cut_back({LINES: self._lines.tell(), EVENTS: self._file.tell()})

    def sizes(self) -> dict[str, int]:
        """How long the files are, once they are safely on the disk."""
        for file in (self._lines, self._file):
            os.fsync(file.fileno())
        return {LINES: self._lines.tell(), EVENTS: self._file.tell()}

    def cut_back(self, sizes: Mapping[str, int]) -> None:
        """Drop the points that came after `sizes` was taken. A resumed run makes them again."""
        for name, file in ((LINES, self._lines), (EVENTS, self._file)):
            file.truncate(min(sizes.get(name, 0), file.tell()))
            file.seek(0, os.SEEK_END)
        if not self._file.tell():
            self._write(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def add(self, clock: Clock, seconds: float, figures: Mapping[str, float]) -> None:
        if not figures:
            return
        place = {"steps": clock.steps, "episodes": clock.episodes, "seconds": round(seconds, 3)}
        strict = {tag: value if math.isfinite(value) else None for tag, value in figures.items()}
        self._lines.write(
            json.dumps({"format": FORMAT} | place | strict, ensure_ascii=False) + "\n"
        )
        self._lines.flush()
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in figures.items()]
        self._write(Event(wall_time=time.time(), step=clock.steps, summary=Summary(value=values)))

    def close(self) -> None:
        self._lines.close()
        self._events.close()

    def _write(self, event: Event) -> None:
        self._events.write(event.SerializeToString())
        self._events.flush()
