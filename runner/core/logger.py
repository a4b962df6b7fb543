"""The base class of loggers, which send a run's results to a service or a file of their own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class RunInfo:
    """What `Logger.start` is told of the run.

    - `id`: stays the same after a resume. A copy of the run's folder gets another.
    - `name`: the name of the run's folder.
    - `group`: a name that is shared by the runs that differ only by their seeds.
    - `folder`: the run's folder.
    - `config`: the content of its `config.yaml`.
    - `timeout`: the seconds that each call of the logger may take.
    """

    id: str
    name: str
    group: str
    folder: Path
    config: dict[str, Any]
    timeout: float


class Logger:
    """The base class of a logger, which `logger.backend` names. Override the methods you need.

    The constructor takes the `logger.*` keys, and should only check and keep them. The object is
    then copied to a process of its own, where the methods are called in order, while the run goes
    on. After an error or a time-out there, the run warns and continues without its logger.
    """

    def start(self, run: RunInfo) -> str | None:
        """Called first, and again after each resume. It may return a line to show to the user."""
        return None

    def log(self, steps: int, metrics: dict[str, float]) -> None:
        """Called with the curves' new values by tag, and with the `episodes` and `seconds` so far.

        `steps` never decreases. A resume does not repeat the calls that have returned.
        """

    def video(self, steps: int, path: Path) -> None:
        """Called with the GIF file of a test's video, if `flow.video` is set."""

    def finish(self, summary: dict[str, Any]) -> None:
        """Called last, with summary.json. Its `status` is finished, interrupted or failed."""
