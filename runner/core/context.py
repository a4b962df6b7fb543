"""What a team is told about its place in the run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from runner.core.clock import Clock
from runner.core.protocols import Mode, TestMode
from runner.core.spec import Spec


@dataclass
class Context:
    """Given to a team's class if its constructor has a parameter `context`."""

    name: str
    spec: Spec  # of this team's agents alone
    copies: int
    rng: np.random.Generator  # the team's own stream; use it for all randomness
    device: str = "cpu"
    learn: bool = False
    explore: bool = False
    test_mode: TestMode = "greedy"
    index: int = 0  # of the team, in the order of the game
    others: Mapping[str, Spec] = field(default_factory=dict)  # the other teams, by name
    clock: Clock = field(default_factory=Clock)  # kept up to date
    logged: list[tuple[str, float]] = field(default_factory=list, init=False, repr=False)

    @property
    def mode(self) -> Mode:
        """How the team should act."""
        return "explore" if self.explore else self.test_mode

    def log(self, name: str, value: float) -> None:
        """Add a value to the curve `train/TEAM/name`, whose points are means of such values."""
        self.logged.append((name, float(value)))
