"""A run's progress, and what it times: periodic triggers and the update-to-data ratio."""

import math
from dataclasses import dataclass, replace

from runner.core.stored import stored


@stored("clock", steps="steps", episodes="episodes", updates="updates", budget="budget")
@dataclass(frozen=True, slots=True)
class Clock:
    """A run's progress.

    - `steps`: environment steps so far. A step is one tick of one environment copy.
    - `episodes`: finished episodes so far.
    - `updates`: the updates of the team that is given this clock.
    - `budget`: the fraction of the budget that is spent, from 0 to 1.
    """

    steps: int = 0
    episodes: int = 0
    updates: int = 0
    budget: float = 0.0


END_OF_TRAINING = Clock(2**62, 2**62, 2**62, budget=1.0)  # at which every schedule has ended


@stored("trigger", after="after", every="every", passed="passed")
class Trigger:
    """A timer for periodic work, which follows a growing count such as `clock.steps`.

    It fires at the marks `after`, `after + every`, `after + 2 * every`, and so on. With `every=0`
    it never fires.
    """

    def __init__(self, after: float, every: float) -> None:
        self.after = after
        self.every = every
        self.passed = 0  # how many marks the count has reached

    def due(self, count: float) -> bool:
        """Whether `count` has reached a new mark. A jump over several marks fires it once."""
        return self.times(count) > 0

    @property
    def next(self) -> float:
        """The count at which it will fire next; infinity if it never will."""
        return self.after + self.passed * self.every if self.every else math.inf

    def times(self, count: float) -> int:
        """Like `due`, but the number of new marks that `count` has reached.

        The first time that it fires, this is 1, so that a late start earns no backlog.
        """
        if not self.every:
            return 0
        # The tolerance keeps 0.3 / 0.1 from counting as less than 3.
        reached = math.floor((count - self.after) / self.every + 1e-9) + 1
        if reached <= self.passed:
            return 0
        before = self.passed
        self.passed = reached
        return reached - before if before else 1


@stored("update_pacer", rate="rate", ready_since="ready_since", updates="updates")
class UpdatePacer:
    """Keeps a learner at `rate` updates per step, however many steps pass between its calls."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.ready_since = 0  # the step at which the learner became ready
        self.updates = 0  # the number of updates since then

    def due(self, clock: Clock, ready: bool = True) -> list[Clock]:
        """The clock of each update that is due. Steps earn none until the learner is `ready`."""
        if not ready or not self.updates:
            self.ready_since = clock.steps
            self.updates = 0
        if not ready:
            return []
        earned = 1 + int((clock.steps - self.ready_since) * self.rate)
        count = earned - self.updates
        self.updates += count
        return [replace(clock, updates=clock.updates + done) for done in range(count)]
