"""The main flow: all teams train against each other, and are tested now and then."""

import logging
import time
from dataclasses import dataclass
from typing import Literal

from runner.core.errors import ParamError
from runner.core.ranges import Count, Whole
from runner.core.seeds import stream
from runner.data.episodes import Means
from runner.flows.arena import Arena
from runner.flows.budget import Budget, Cadence
from runner.flows.judging import Judge, JudgingParams
from runner.flows.run import Run
from runner.flows.testing import Tester
from runner.platform import Platform

AUTO_TESTS, AUTO_LOGS = 10, 100  # in a run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainTestParams(JudgingParams, Budget):
    unit: Literal["steps", "episodes"]
    align_episodes: bool
    train_after: Whole
    train_every: Count
    test_after: Whole
    test_every: Whole | Literal["auto"] | None
    test_episodes: Whole
    log_every: Count | Literal["auto"]

    def __post_init__(self) -> None:
        JudgingParams.__post_init__(self)
        Budget.__post_init__(self)
        for name in ("target", "callbacks"):
            if getattr(self, name) not in (None, ()) and not self.test_episodes:
                raise ParamError(name, "is of no use without tests. Raise flow.test_episodes")


class TrainTest:
    def __init__(self, arena: Arena, params: TrainTestParams) -> None:
        self.arena, self.params = arena, params
        copies, infos, unit = params.envs, params.info_figures(arena.spec), params.unit
        self.hosts = arena.start_teams(copies)
        self.judge = Judge(params, self.hosts, infos)
        game = arena.open_game(copies, stream(arena.seed, "train", "game"))
        self.platform = Platform(game, copies, arena.options, self.hosts, infos)
        self.platform.aligned = params.align_episodes
        self.tester = None
        if params.test_episodes:
            self.tester = Tester(arena, self.hosts, params.test_episodes, copies, infos)
        self.learning = Cadence(params.train_after, params.train_every, unit)
        self.testing = Cadence(params.test_after, params.test_every, unit, AUTO_TESTS)
        self.logging = Cadence(0, params.log_every, unit, AUTO_LOGS)
        self.episodes = {name: Means() for name in self.hosts}

    def run(self, run: Run) -> None:
        try:
            while (spent := self.params.spent(run.clock, run.seconds)) < 1:
                if self.logging.due(run.clock, spent) and run.clock.steps:
                    self._log(run)
                if self.testing.due(run.clock, spent):
                    self._test(run, spent)
                    if self.judge.stop:
                        break
                self._advance(run)
                run.show(spent)
            else:
                if first := self.params.first_spent(run.clock):
                    run.terminal.say(f"The first budget to be spent was flow.{first}.")
                self._log(run)
                self._test(run, spent)
                return
        except KeyboardInterrupt:
            run.store()
            raise
        self._log(run)

    def _advance(self, run: Run) -> None:
        began, clock = time.perf_counter(), run.clock
        steps, finished = clock.steps + int(self.platform.live.sum()), 0
        if (episodes := self.platform.tick(clock)) is not None:
            finished = len(episodes.copy)
            for team, figures in episodes.figures.items():
                self.episodes[team].add_all(figures)
        run.clock = self.params.clock(steps, clock.episodes + finished, run.seconds)
        if self.learning.due(run.clock, 0):
            for host in self.hosts.values():
                host.learn(run.clock)
        run.working += time.perf_counter() - began

    def _log(self, run: Run) -> None:
        figures = {"time/steps_per_second": run.speed}
        for team, host in self.hosts.items():
            own = host.figures(run.clock) | self.episodes[team].drain()
            figures |= {f"train/{team}/{name}": value for name, value in own.items()}
        run.record(figures)

    def _test(self, run: Run, spent: float) -> None:
        """Test, if there are tests, and store the policies."""
        if self.tester is None:
            run.store()
        else:
            run.store(best=self.judge.review(self.tester.play(run.clock), run))
        run.show(spent, now=True)

    def conclude(self) -> float | None:
        for name, host in self.hosts.items():
            if host.learns and not host.updates:
                log.warning("Team %s reported no update. It may need a larger budget.", name)
        offered = self.tester.offered if self.tester else set()
        return self.judge.conclude(
            self.platform.tally.offered | offered, self.arena.options.verdict
        )
