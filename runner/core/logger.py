"""The base class of loggers, which send a run's results to a service or a file of their own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class RunInfo:
    """What a logger is told of its run."""

    id: str  # stays the same after a resume. A copy of the run's folder gets another
    name: str  # of the folder
    group: str  # shared by the runs that differ only by their seeds
    folder: Path
    config: dict[str, Any]  # as in config.yaml
    timeout: float  # the seconds that each call may take


class Logger:
    """Override the methods that you need.

    The constructor takes the `logger.*` keys, and should only check and keep them. The object is
    then copied to a process of its own, where the methods are called in order, while the run goes
    on. After an error or a time-out there, the run warns and continues without its logger.
    """

    def start(self, run: RunInfo) -> str | None:
        """Called first, and again after each resume. It may return a line to show to the user."""
        return None

    def log(self, steps: int, metrics: dict[str, float]) -> None:
        """A point of some curves, by tag, with the `episodes` and `seconds` so far.

        `steps` never decreases. A resume does not repeat the calls that have returned.
        """

    def video(self, steps: int, path: Path) -> None:
        """A test's video, as a GIF file."""

    def finish(self, summary: dict[str, Any]) -> None:
        """Called last, with summary.json. Its `status` is finished, interrupted or failed."""
