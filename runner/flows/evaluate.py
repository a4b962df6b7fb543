"""The flow that plays one test, in which no team learns."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.config.ranges import MatchSize
from runner.core.clock import Clock
from runner.core.errors import ParamError
from runner.data.trajectories import concatenate
from runner.engine.evaluation.objective import Objective
from runner.engine.evaluation.other_games import OtherGames
from runner.engine.evaluation.testing import Results, Tester, means_of
from runner.engine.evaluation.video import VideoRecorder
from runner.engine.params import FlowParams
from runner.engine.pools.match_worker import MatchResult, start_match_workers
from runner.engine.run import Run
from runner.engine.setup import Setup

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluateParams(FlowParams):
    """The keys of conf/flow/evaluate.yaml."""

    test_episodes: MatchSize
    record: bool


class Evaluate:
    """Plays the test in this process, or with `flow.actors` on Ray."""

    def __init__(self, setup: Setup, params: EvaluateParams) -> None:
        self.episodes = params.test_episodes
        copies = min(params.envs, self.episodes)
        extra_metrics = params.extra_metrics(setup.spec)
        self.hosts = setup.start_teams(copies, params.timeout, test=True)
        self.other_games = OtherGames(setup, params, self.hosts, self.episodes)
        self.objective = Objective(
            params, self.hosts, setup, "return", self.other_games.metric_names()
        )
        self.tester = Tester(
            setup, self.hosts, self.episodes, copies, extra_metrics, params.workers, params.timeout
        )
        self.tester.recorder = setup.recorder(copies) if params.record else None
        self.video_recorder = None
        if params.video:
            self.video_recorder = VideoRecorder(setup, self.hosts, params.timeout)
        self.match_workers: Any = None
        if params.actors:
            if params.record or any(host.snapshot() is None for host in self.hosts.values()):
                raise ParamError("actors", "needs teams that can be frozen, and no flow.record")
            self.match_workers = start_match_workers(self.tester, min(params.actors, self.episodes))

    def run(self, run: Run) -> None:
        for name, host in self.hosts.items():
            snapshot = host.snapshot()
            if snapshot is None:
                continue
            run.weight_hashes[name] = snapshot.sha256()
            if snapshot.weights and host.recipe.loaded is None:
                key = host.recipe.params.key_of("load")
                log.warning("Team %s plays untrained. Give it a policy with %s=RUN.", name, key)

        self.tester.stopwatch = run.stopwatch
        recorder = self.tester.recorder
        if recorder:
            recorder.open(run.folder.path)
        try:
            results = self._play_on_actors(run) if self.match_workers else self._play_here(run)
        finally:
            if recorder:
                recorder.flush()
        self.other_games.add_results(results, self.hosts, Clock(budget=1.0))
        self.objective.review(results, run)
        run.curves.add_episodes(run.clock.steps, "last", self.tester.last_metrics)
        if self.video_recorder:
            self.video_recorder.record(run)

    def _play_here(self, run: Run) -> Results:
        def report(steps: int, episodes: int) -> None:
            run.clock = Clock(steps, episodes)
            run.show_progress(episodes / self.episodes)

        # There is no training left, so a schedule that follows the budget is at its end.
        return self.tester.play(Clock(budget=1.0), report)

    def _play_on_actors(self, run: Run) -> Results:
        """Divide the episodes among the actors, each with a random stream of its own."""
        run.stopwatch.start()
        snapshots = [host.snapshot() for host in self.hosts.values()]
        actors = len(self.match_workers.remotes)
        episode_counts = np.bincount(np.arange(self.episodes) % actors).tolist()
        calls = [
            ("play", snapshots, episodes, f"part {index}")
            for index, episodes in enumerate(episode_counts)
        ]
        results: list[MatchResult] = self.match_workers.map(calls)
        metrics = [result.metrics for result in results]
        self.tester.last_metrics = concatenate(metrics)
        for result in results:
            self.tester.info_names |= result.info_names
        run.clock = Clock(sum(result.steps for result in results), self.episodes)
        run.stopwatch.lap("waiting")
        return means_of(self.tester.last_metrics)

    def conclude(self) -> float | None:
        return self.objective.conclude(self.tester.info_names, self.tester.setup.options.verdict)
