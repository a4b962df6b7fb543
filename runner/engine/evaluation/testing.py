"""Plays test episodes with frozen teams, on game copies and random streams of their own."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from runner.core.clock import Clock
from runner.core.seeds import stream
from runner.core.trees import Array, Tree
from runner.data.episodes import ExtraMetrics, RunningMeans
from runner.data.trajectories import concatenate
from runner.engine.hosts.global_generators import GlobalGenerators
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.platform import Platform
from runner.engine.setup import Setup
from runner.engine.stopwatch import Stopwatch
from runner.storage.recorder import Recorder

Results: TypeAlias = dict[str, dict[str, float]]  # means, by team and metric


class Tester:
    """Plays tests. All start from the same random streams, so they differ only by the policies."""

    def __init__(
        self,
        setup: Setup,
        hosts: Mapping[str, TeamHandle],
        episodes: int,
        copies: int,
        extra_metrics: ExtraMetrics,
        workers: int,
        timeout: float | None,
        rendered: bool = False,
    ) -> None:
        self.setup = setup
        self.hosts = hosts
        self.episodes = episodes
        self.extra_metrics = extra_metrics
        self.timeout = timeout
        # A team that is tested live was built for the training's number of copies.
        any_tested_live = any(host.traits.tested_live for host in hosts.values())
        self.copies = copies if any_tested_live else min(copies, episodes)
        self.last_metrics: dict[str, dict[str, Array]] = {}  # of the last `play`, by episode
        self.info_names: set[str] = set()  # of the infos that the game has reported
        self.steps = 0  # of the last test
        self.recorder: Recorder | None = None
        self._rng = stream(setup.seed, "test", "game")
        self.game: Any = setup.open_game(self.copies, self._rng, workers, timeout, rendered)
        self._initial_rng_state = self._rng.bit_generator.state
        self.stopwatch = Stopwatch()

    def play(self, clock: Clock, report: Callable[[int, int], None] | None = None) -> Results:
        """Test `self.hosts`. After each tick, `report` gets the steps and episodes so far."""
        self.last_metrics = self.metrics(self.hosts, clock, report)
        return means_of(self.last_metrics)

    def metrics(
        self,
        hosts: Mapping[str, TeamHandle],
        clock: Clock,
        report: Callable[[int, int], None] | None = None,
        new_episodes: int = 0,
        stream_name: str = "unseen",
    ) -> dict[str, dict[str, Array]]:
        """Test `hosts`, and return the metrics by team and name, with a value for each episode.

        With `new_episodes`, it plays that many from the random stream `stream_name`, in place of
        the usual test episodes.
        """
        with GlobalGenerators(self.setup.seed, "test"):
            if new_episodes:
                rng_state = stream(self.setup.seed, stream_name).bit_generator.state
            else:
                rng_state = self._initial_rng_state
            self._rng.bit_generator.state = rng_state
            frozen_hosts = {name: host.test_copy(self.copies) for name, host in hosts.items()}
            platform = Platform(
                self.game,
                self.copies,
                self.setup.options,
                frozen_hosts,
                self.extra_metrics,
                test=True,
                timeout=self.timeout,
                recorder=self.recorder,
            )
            platform.stopwatch = self.stopwatch
            self.stopwatch.start()
            metrics = self._play_episodes(platform, new_episodes or self.episodes, clock, report)
        self.info_names |= platform.episode_totals.info_names
        return concatenate(metrics)

    def _play_episodes(
        self,
        platform: Platform,
        count: int,
        clock: Clock,
        report: Callable[[int, int], None] | None,
    ) -> list[Tree]:
        """Play `count` episodes. Returns the metrics of each tick at which some ended."""
        # Each copy plays a fixed number. To take the first that finish would favour short ones.
        pending = np.bincount(np.arange(count) % self.copies, minlength=self.copies)
        metrics = []
        self.steps = 0
        platform.reset(clock, live=pending > 0)
        while pending.any():
            platform.parked = pending <= 1
            self.steps += int(platform.live.sum())
            ended = platform.tick(clock)
            if ended is not None:
                pending[ended.copy] -= 1
                metrics.append(ended.metrics)
            if report:
                report(self.steps, count - int(pending.sum()))
        return metrics


def means_of(teams: Mapping[str, Mapping[str, Array]]) -> Results:
    """Each team's number of episodes, and the means of its metrics over them."""
    results = {}
    means = RunningMeans()
    for team, metrics in teams.items():
        means.add_all(metrics)
        results[team] = {"episodes": len(metrics["return"])} | means.drain()
    return results
