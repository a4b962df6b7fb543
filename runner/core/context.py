"""What a team is told about its place in the run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from runner.core.clock import Clock
from runner.core.protocols import Mode, TestMode
from runner.core.spec import Spec


class Role(NamedTuple):
    """A built-in learner's role in a run with `flow.actors`."""

    collector: Any = None  # on an actor: collects the team's decisions in place of its learner
    epsilon_exponent: float = 1.0  # on an actor: the power to which epsilon is raised
    fed: bool = False  # whether it learns from the actors' decisions
    lagging: bool = False  # whether those may come from an older version of the policy
    replicas: int = 1  # how many data-parallel learners share each of its batches


@dataclass
class Context:
    """A team's place in the run. A team's constructor gets one if it has a parameter `context`.

    - `name`: the team's name, such as `"red"`.
    - `spec`: the `Spec` of this team's agents alone.
    - `copies`: E, the number of environment copies.
    - `rng`: the team's own random generator, which is seeded, and stored in checkpoints.
    - `device`: `"cpu"` or `"cuda"`.
    - `learn`, `explore`: whether the team should learn, and whether it should explore.
    - `test_mode`: how it should act when it does not explore: `"greedy"` or `"sample"`.
    - `index`: its place among the game's teams, from 0.
    - `others`: the specs of the other teams, by name.
    - `clock`: the run's progress, which is kept up to date.
    """

    name: str
    spec: Spec
    copies: int
    rng: np.random.Generator
    device: str = "cpu"
    learn: bool = False
    explore: bool = False
    test_mode: TestMode = "greedy"
    index: int = 0
    others: Mapping[str, Spec] = field(default_factory=dict)
    clock: Clock = field(default_factory=Clock)
    role: Role = field(default_factory=Role, init=False, repr=False)
    logged: list[tuple[str, float]] = field(default_factory=list, init=False, repr=False)

    @property
    def mode(self) -> Mode:
        """How the team should act: `"explore"` if it explores, and otherwise its `test_mode`."""
        return "explore" if self.explore else self.test_mode

    def log(self, name: str, value: float) -> None:
        """Add a value to the curve `train/TEAM/name`, whose points are means of such values."""
        self.logged.append((name, float(value)))
