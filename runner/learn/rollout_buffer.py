"""The rollout buffer: the decisions that an on-policy learner collects between two updates."""

from collections import deque
from collections.abc import Sequence

from runner.core.protocols import Decisions
from runner.core.stored import stored
from runner.data.trajectories import concatenate


@stored("rollout_buffer", entries="_entries", ticks="ticks")
class RolloutBuffer:
    """The `Decisions` of the latest ticks. `OnPolicy` has one.

    It is full after `length` ticks. Beyond `capacity` ticks, it drops the oldest.
    """

    def __init__(self, length: float, capacity: float) -> None:
        self.length, self.capacity = length, capacity
        self.ticks = 0.0
        self._entries: deque[tuple[float, Sequence[Decisions | None]]] = deque()

    @property
    def is_full(self) -> bool:
        """Whether it holds at least `length` ticks."""
        return self.ticks >= self.length - 1e-6  # Ray's actors bring fractions of ticks

    def add(self, decisions: Sequence[Decisions | None], ticks: float = 1) -> float:
        """Add the decisions of `ticks` ticks. Returns how many old ticks were dropped.

        `decisions` has an entry for each group, which is `None` if it has closed none.
        """
        self._entries.append((ticks, decisions))
        before = self.ticks = self.ticks + ticks
        while self.ticks > self.capacity and len(self._entries) > 1:
            self.ticks -= self._entries.popleft()[0]
        return before - self.ticks

    def take(self) -> dict[int, Decisions]:
        """Empty it. Returns the decisions of each group that has any, in order of time."""
        closed: dict[int, list[Decisions]] = {}
        for _, by_ledger in self._entries:
            for ledger, decisions in enumerate(by_ledger):
                if decisions is not None:
                    closed.setdefault(ledger, []).append(decisions)
        self._entries.clear()
        self.ticks = 0.0
        return {ledger: concatenate(closed[ledger]) for ledger in sorted(closed)}
