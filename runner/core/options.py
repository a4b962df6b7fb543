"""The config keys that every team and every game has, whichever class it names."""

from dataclasses import dataclass
from typing import Literal

from runner.core.errors import ParamError
from runner.core.protocols import TestMode
from runner.core.ranges import Count


@dataclass(frozen=True)
class TeamOptions:
    algorithm: str
    learn: bool = True
    explore: bool = True
    test_mode: TestMode | None = None  # as the loaded policy has it, or greedy; in pools, sample
    load: str | None = None  # a run folder or a policy file
    pick: Literal["last", "best"] = "last"  # which policy to load from a run folder
    host: Literal["inline", "process", "ray"] = "inline"
    replicas: Count = 1  # of a learner on Ray that actors feed

    def __post_init__(self) -> None:
        if self.replicas > 1 and self.host != "ray":
            raise ParamError("replicas", "needs Ray actors to run in. Set the team's host=ray")


@dataclass(frozen=True)
class GameOptions:
    game: str
    teams: Literal["auto", "one", "each"] | dict[str, list[str] | str] = "auto"
    # Finite, because two untrained greedy players can play some games for ever.
    max_steps: Count | None = 2000
    verdict: str = "won"  # the info that is true for each agent who has won
    signal: str | None = None  # the team whose agents share a random signal in each episode
    signal_values: Count = 8
