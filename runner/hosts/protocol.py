"""What the platform and the flows ask of a team, wherever it runs."""

from typing import Protocol

from runner.core.clock import Clock
from runner.core.protocols import Event
from runner.core.snapshot import Snapshot
from runner.core.spec import Spec
from runner.core.trees import Tree
from runner.core.view import Outcome, View


class Host(Protocol):
    """Only `answer`, `figures` and `snapshot` return anything, so only they need to wait."""

    spec: Spec

    def ask(self, view: View, clock: Clock) -> None:
        """Have the team act. All teams are asked before any answer is taken."""

    def answer(self) -> Tree: ...

    def observe(self, outcome: Outcome) -> None: ...

    def learn(self, clock: Clock) -> None: ...

    def notify(self, event: Event) -> None: ...

    def figures(self, clock: Clock) -> dict[str, float]:
        """The means of what the team has reported since the last call, and its schedules."""

    def snapshot(self) -> Snapshot | None:
        """The team as it is now. `None` if it learns but does not give its weights."""
