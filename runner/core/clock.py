"""How far a run has come, and the trigger that serves every cadence."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Clock:
    steps: int = 0  # ticks of one game copy, summed over the copies
    episodes: int = 0
    updates: int = 0  # of the team that is given this clock
    budget: float = 0.0  # the share of the budget that is spent, from 0 to 1


class Trigger:
    """Fires when a growing count reaches `after`, `after + every`, `after + 2 * every`, ...

    A count that jumps over several of these marks fires it once. With `every=0` it never fires.
    """

    def __init__(self, after: float, every: float) -> None:
        self.after, self.every = after, every
        self.passed = 0  # marks that are behind us

    def due(self, count: float) -> bool:
        if not self.every:
            return False
        # The slack keeps 0.3 / 0.1 from counting as less than 3.
        reached = math.floor((count - self.after) / self.every + 1e-9) + 1
        if reached <= self.passed:
            return False
        self.passed = reached
        return True
