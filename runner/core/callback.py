"""What a user's callback is, and what it is given after each test."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from runner.core.clock import Clock
from runner.core.stored import stored


@stored(
    "finished_test",
    results="results",
    clock="clock",
    folder="folder",
    logged="logged",
    stopped="stopped",
    metrics="metrics",
)
@dataclass
class FinishedTest:
    """What a callback's `on_test` is given after a test (an evaluation).

    - `results`: the test's means, by team and metric, as in `results["red"]["return"]`.
    - `clock`: the run's progress.
    - `folder`: the run's folder. Its `last` policies are those that were tested.
    - `logged`, `stopped`: what `log` and `stop` have recorded.
    - `metrics`: the latest value of each curve, by tag.
    """

    results: dict[str, dict[str, float]]
    clock: Clock
    folder: Path
    logged: dict[str, float] = field(default_factory=dict)
    stopped: bool = False
    metrics: dict[str, float] = field(default_factory=dict)

    def log(self, name: str, value: float) -> None:
        """Add a point to the curve `test/name`."""
        self.logged[f"test/{name}"] = float(value)

    def stop(self) -> None:
        """End the run after this test."""
        self.stopped = True


class Callback(Protocol):
    """A class of yours that `flow.callbacks` names. It needs no base class.

    Checkpoints hold its attributes, so it goes on after a resume.
    """

    def on_test(self, test: FinishedTest) -> None:
        """Called after each test, in the run's own process."""
