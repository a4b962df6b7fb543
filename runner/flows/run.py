"""A run as it goes: its clock and time, and what it writes to its folder and the terminal."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from runner.core.clock import Clock
from runner.core.imports import anchored
from runner.core.protocols import Event
from runner.flows.testing import Results
from runner.hosts.inline import InlineHost
from runner.reporting.curves import Curves
from runner.reporting.terminal import Terminal
from runner.storage.policies import write_policy
from runner.storage.run_folder import RunFolder

UNTESTED = {"episodes": 0, "return": None, "return_sum": None, "win_rate": None, "length": None}


class Run:
    def __init__(
        self, folder: RunFolder, hosts: Mapping[str, InlineHost], origin: Mapping[str, Any]
    ) -> None:
        """`origin` goes into each policy file, to say where it is from."""
        self.folder, self.hosts, self.origin = folder, hosts, origin
        self.curves, self.terminal = Curves(folder.path), Terminal()
        self.clock = Clock()
        self.working = 0.0  # seconds spent collecting and learning
        self.tests: Results = {}  # the last one
        self.objective: dict[str, Any] | None = None
        self.hashes: dict[str, str] = {}  # of the weights that were stored last
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def speed(self) -> float:
        return self.clock.steps / self.working if self.working else 0.0

    def record(self, figures: Mapping[str, float]) -> None:
        self.curves.add(self.clock, self.seconds, figures)
        self.terminal.figures |= figures

    def show(self, share: float, now: bool = False) -> None:
        self.terminal.progress(self.clock, share, self.seconds, self.speed, now)

    def store(self, best: Iterable[str] = ()) -> None:
        """Store every team's policy as its last, and that of the teams in `best` as their best."""
        snapshots = {name: host.snapshot() for name, host in self.hosts.items()}
        for name, snapshot in snapshots.items():
            if snapshot is not None:
                origin = {"team": name, "steps": self.clock.steps, **self.origin}
                for pick in ("best", "last") if name in best else ("last",):
                    write_policy(self.folder.policy(name, pick), snapshot, origin)
                self.hashes[name] = snapshot.sha256()
        self.summarize("running")
        for host in self.hosts.values():
            host.notify(Event("checkpoint", self.clock))

    def summarize(self, status: str) -> dict[str, Any]:
        teams = {
            name: {
                "algorithm": anchored(host.recipe.options.algorithm),
                "agents": [str(agent) for agent in host.spec.agents],
                "weights_sha256": self.hashes.get(name),
                "test": self.tests.get(name, UNTESTED),
            }
            for name, host in self.hosts.items()
        }
        summary = {
            "status": status,
            "steps": self.clock.steps,
            "episodes": self.clock.episodes,
            "seconds": round(self.seconds, 3),
            "steps_per_second": round(self.speed, 1),
            "objective": self.objective,
            "tuned": self.origin["tuned"],
            "teams": teams,
        }
        self.folder.write_summary(summary)
        return summary
