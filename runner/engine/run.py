"""A run in progress: its clock, and what it writes to its folder and the terminal."""

import logging
import time
from collections.abc import Iterable, Mapping
from typing import Any

from runner.config.imports import anchored
from runner.core.clock import Clock
from runner.core.files import atomic_write
from runner.core.protocols import Event
from runner.core.spec import Spec
from runner.core.stored import stored
from runner.data.episodes import TEST_ON
from runner.engine.evaluation.testing import Results
from runner.engine.hosts.global_generators import GlobalGenerators
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.loggers.process import LoggerProcess
from runner.engine.stopwatch import Stopwatch
from runner.parallel.watchdog import patience
from runner.reporting.curves import Curves, scalars
from runner.reporting.plots import plot_curves
from runner.reporting.summaries import video
from runner.reporting.terminal import Terminal
from runner.state.capture import capture
from runner.state.restore import restore
from runner.storage.policies import policy_origin, write_policy
from runner.storage.run_folder import RunFolder

UNTESTED = {"episodes": 0, "return": None, "return_sum": None, "win_rate": None, "length": None}

log = logging.getLogger(__name__)


@stored(
    "run",
    clock="clock",
    stopwatch="stopwatch",
    tests="test_results",
    objective="objective",
    facts="summary_extras",
    hashes="weight_hashes",
    global_generators="global_generators",
)
class Run:
    """What a flow reports through: curves, progress, policies, checkpoints and the summary.

    The flow advances `clock`. `origin` goes into each policy file, to say where it is from.
    """

    def __init__(
        self,
        folder: RunFolder,
        hosts: Mapping[str, TeamHandle],
        origin: Mapping[str, Any],
        seed: int,
    ) -> None:
        self.folder = folder
        self.hosts = hosts
        self.origin = origin
        self.curves = Curves(folder.path)
        self.logger: LoggerProcess | None = None
        self.metrics: dict[str, float] = {}  # the latest value of each curve, by tag
        self.terminal = Terminal(self.metrics)
        self.global_generators = GlobalGenerators(seed, "train")  # the game's and the callbacks'
        self.clock = Clock()
        self.stopwatch = Stopwatch()  # of collecting and learning
        self.test_results: Results = {}  # of the last test
        self.objective: dict[str, Any] | None = None  # its entry in the summary
        self.summary_extras: dict[str, Any] = {}  # entries that only some runs' summaries have
        self.weight_hashes: dict[str, str] = {}  # of the weights that were stored last
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def speed(self) -> float:
        """Steps per second of collecting and learning."""
        return self.clock.steps / self.stopwatch.total if self.clock.steps else 0.0

    def record(self, metrics: Mapping[str, float]) -> None:
        """Add a point to each of these curves, by its TensorBoard tag."""
        seconds = self.seconds
        self.curves.add(self.clock, seconds, metrics)
        self.metrics |= metrics
        if self.logger and metrics:
            point = {"episodes": self.clock.episodes, "seconds": round(seconds, 3), **metrics}
            self.logger.log(self.clock.steps, {tag: float(value) for tag, value in point.items()})

    def record_video(self, gif: bytes, width: int, height: int) -> None:
        """Give a test's video to the folder, TensorBoard and the logger."""
        steps = self.clock.steps
        with atomic_write(self.folder.video(steps)) as file:
            file.write(gif)
        self.curves.add_summary(steps, video("test/video", gif, width, height))
        if self.logger:
            self.logger.video(steps, self.folder.video(steps))

    def recall_metrics(self) -> None:
        """Take the latest value of each curve from the files, once a resume has cut them back."""
        for _, numbers in self.curves.points():
            self.metrics |= numbers
        for position in ("episodes", "seconds"):
            self.metrics.pop(position, None)

    def show_progress(self, progress: float, now: bool = False) -> None:
        """Update the terminal, if that is due or `now`. `progress` is from 0 to 1."""
        if now or self.terminal.due():
            self.terminal.progress(self.clock, progress, self.seconds, self.speed, now)
            if self.logger:
                self.logger.check()

    def origin_of(self, team: str, spec: Spec) -> dict[str, Any]:
        """Where a policy that is stored now is from."""
        return policy_origin(team, spec, self.clock.steps) | dict(self.origin)

    def store_policies(self, best: Iterable[str] = ()) -> None:
        """Store every team's policy as its last, and that of the teams in `best` as their best."""
        snapshots = {name: host.snapshot() for name, host in self.hosts.items()}
        for name, snapshot in snapshots.items():
            if snapshot is not None:
                origin = self.origin_of(name, self.hosts[name].spec)
                for pick in ("best", "last") if name in best else ("last",):
                    with patience():
                        write_policy(self.folder.policy(name, pick), snapshot, origin)
                self.weight_hashes[name] = snapshot.sha256()
        self.summarize("running")

    def checkpoint(self, flow: Any, keep: int, replays: bool) -> None:
        """Write a checkpoint, and keep the newest `keep`. `replays` includes replay buffers."""
        self.store_policies()  # which refuses weights that are not finite
        for host in self.hosts.values():
            host.notify(Event("checkpoint", self.clock))
        self.global_generators.update_state()
        with patience():
            self.folder.checkpoints.write(self.clock.steps, self.capture(flow, replays), keep)

    def capture(self, flow: Any, replays: bool) -> dict[str, Any]:
        return {
            "run": capture(self),
            "flow": capture(flow),
            "teams": {name: host.capture(replays) for name, host in self.hosts.items()},
            "curves": self.curves.sizes(),
            "seconds": self.seconds,
        }

    def restore(self, flow: Any, state: Mapping[str, Any]) -> None:
        """Restore the flow, the run and the teams from a checkpoint, and warn of what it lacks."""
        self._started -= state["seconds"]
        lost: dict[str, list[str]] = {"The flow": []}
        restore(flow, state["flow"], lost["The flow"])
        restore(self, state["run"], lost["The flow"])
        for name, host in self.hosts.items():
            lost[f"Team {name}"] = host.restore(state["teams"][name])
            if host.traits.tested_live:
                log.warning(
                    "Team %s gives no snapshot. Only its plain attributes are restored.", name
                )
        for owner, paths in lost.items():
            if paths:
                log.warning(
                    "%s continues without %s, which the checkpoint does not hold, so the run may "
                    "differ from an unbroken one.",
                    owner,
                    ", ".join(path.strip(".[]") for path in paths),
                )

    def finish(self) -> None:
        """Give TensorBoard's HParams table the final metrics, and draw the curves."""
        final = {
            f"final/{team}/return": means["return"] for team, means in self.test_results.items()
        }
        if self.objective and self.objective["last"] is not None:
            final["final/objective"] = self.objective["last"]
        self.curves.add_summary(self.clock.steps, scalars(final))
        plot_curves(self.folder.path)

    def summarize(self, status: str) -> dict[str, Any]:
        """Write summary.json, and return its content."""
        teams = {
            name: {
                "algorithm": anchored(host.recipe.options.algorithm),
                "agents": [str(agent) for agent in host.spec.agents],
                "weights_sha256": self.weight_hashes.get(name),
                **_by_game(self.test_results.get(name, UNTESTED)),
            }
            for name, host in self.hosts.items()
        }
        summary = {
            "status": status,
            "steps": self.clock.steps,
            "episodes": self.clock.episodes,
            "seconds": round(self.seconds, 3),
            "steps_per_second": round(self.speed, 1),
            "time": {name: round(spent, 4) for name, spent in self.stopwatch.seconds.items()},
            "objective": self.objective,
            **self.summary_extras,
            "tuned": self.origin["tuned"],
            "teams": teams,
        }
        self.folder.write_summary(summary)
        return summary


def _by_game(means: Mapping[str, Any]) -> dict[str, Any]:
    """A team's results as the summary has them: under `test`, and under `test_on` by name."""
    entries: dict[str, Any] = {"test": {}}
    for metric, mean in means.items():
        if metric.startswith(f"{TEST_ON}/"):
            _, game, metric = metric.split("/", 2)
            entries.setdefault(TEST_ON, {}).setdefault(game, {})[metric] = mean
        else:
            entries["test"][metric] = mean
    return entries
