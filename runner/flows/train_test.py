"""The main flow: all teams train against each other, and are tested now and then."""

import logging
from dataclasses import dataclass
from typing import Literal

import numpy as np

from runner.core.clock import Clock
from runner.core.errors import ParamError
from runner.core.ranges import Count, Whole
from runner.core.seeds import stream
from runner.data.episodes import Means
from runner.flows.arena import Arena
from runner.flows.budget import Budget, Cadence
from runner.flows.interrupts import deferring
from runner.flows.judging import Judge, JudgingParams
from runner.flows.run import Run
from runner.flows.testing import Tester
from runner.hosts.protocol import Host
from runner.platform import Platform

AUTO_TESTS, AUTO_LOGS, AUTO_CHECKPOINTS = 10, 100, 10  # in a run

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
    checkpoint_every: Whole | Literal["auto"] | None
    checkpoint_keep: Count
    checkpoint_replay: bool
    horizon: Literal["first", "current"]

    def __post_init__(self) -> None:
        JudgingParams.__post_init__(self)
        Budget.__post_init__(self)
        for name in ("target", "callbacks"):
            if getattr(self, name) not in (None, ()) and not self.test_episodes:
                raise ParamError(name, "is of no use without tests. Raise flow.test_episodes")

    @property
    def goal(self) -> tuple[float | None, ...]:
        """What ends the run."""
        return self.steps, self.episodes, self.seconds, self.target


class TrainTest:
    # The generator comes last, because to restore a game may draw from it.
    kept = (
        "platform",
        "rng",
        "episodes",
        "judge",
        "horizon",
        "goal",
        "ended",
        "done_at",
        "recorder",
    )

    def __init__(self, arena: Arena, params: TrainTestParams) -> None:
        self.arena, self.params = arena, params
        copies, infos, unit = params.envs, params.info_figures(arena.spec), params.unit
        stepping = params.workers, params.timeout
        self.hosts = arena.start_teams(copies, params.timeout)
        self.judge = Judge(params, self.hosts, infos)
        self.rng = stream(arena.seed, "train", "game")
        game = arena.open_game(copies, self.rng, *stepping)
        self.recorder = arena.recorder(copies) if params.record else None
        self.platform = Platform(
            game, copies, arena.options, self.hosts, infos, False, params.timeout, self.recorder
        )
        self.platform.aligned = params.align_episodes
        self.tester = None
        if params.test_episodes:
            self.tester = Tester(arena, self.hosts, params.test_episodes, copies, infos, *stepping)
        self.learning = Cadence(params.train_after, params.train_every, unit)
        self.testing = Cadence(params.test_after, params.test_every, unit, AUTO_TESTS)
        self.logging = Cadence(0, params.log_every, unit, AUTO_LOGS)
        self.saving = Cadence(0, params.checkpoint_every, unit, AUTO_CHECKPOINTS)
        self.episodes = {name: Means() for name in self.hosts}
        self.horizon = Budget(params.steps, params.episodes, params.seconds)  # of the schedules
        self.goal, self.ended = params.goal, False
        self.done_at = {"log": 0, "test": -1}  # the step of the last of each

    def carry_on(self, run: Run) -> None:
        """Call this after the kept attributes were restored."""
        params, spent = self.params, self.params.spent(run.clock, run.seconds)
        self.platform.carry_on()
        if params.horizon == "current":
            self.horizon = Budget(params.steps, params.episodes, params.seconds)
        elif spent < 1 and self.horizon.spent(run.clock, run.seconds) >= 1:
            log.warning(
                "Schedules keep the first budget, which is spent, so they stay at their last "
                "values: a falling lr may be 0. To stretch them, add flow.horizon=current."
            )
        if spent < 1 and self.goal != params.goal:
            self.ended = self.judge.stop = False
        self.goal = params.goal
        # What was due at the checkpoint has been done.
        for cadence in (self.testing, self.logging, self.saving):
            cadence.due(run.clock, spent)
        if run.clock.steps:
            self.learning.due(run.clock, spent)

    def run(self, run: Run) -> None:
        if self.ended:
            run.terminal.say("The run had ended. To go on, give it a larger flow.steps.")
        if self.recorder:
            self.recorder.open(run.folder.path)
        self.platform.stopwatch = run.stopwatch
        with deferring() as interrupted:
            while not self.ended:
                stopping = bool(interrupted)
                self._between_ticks(run, stopping)
                if self.ended:
                    break
                if stopping:
                    raise KeyboardInterrupt
                self._advance(run)

    def _between_ticks(self, run: Run, interrupted: bool) -> None:
        params, spent = self.params, self.params.spent(run.clock, run.seconds)
        if spent >= 1 and (first := params.first_spent(run.clock)):
            run.terminal.say(f"The first budget to be spent was flow.{first}.")
        logs, tests = self.logging.due(run.clock, spent), self.testing.due(run.clock, spent)
        saves = self.saving.due(run.clock, spent) and run.clock.steps > 0
        if (stores := tests or saves or interrupted or spent >= 1) or logs:
            self._catch_up(run, [host for host in self.hosts.values() if stores or host.remote])
        if logs or spent >= 1:
            self._log(run)
        if tests or spent >= 1:
            self._test(run, spent)
        self.ended = spent >= 1 or self.judge.stop
        if self.ended:
            self._log(run)
        if saves or self.ended or interrupted:
            if self.recorder:
                self.recorder.flush()
            run.checkpoint(self, params.checkpoint_keep, params.checkpoint_replay)
        run.show(spent)

    def _advance(self, run: Run) -> None:
        clock, stopwatch = run.clock, run.stopwatch
        stopwatch.start()
        steps, finished = clock.steps + int(np.count_nonzero(self.platform.live)), 0
        if (episodes := self.platform.tick(clock)) is not None:
            finished = len(episodes.copy)
            for team, figures in episodes.figures.items():
                self.episodes[team].add_all(figures)
        run.clock = self.horizon.clock(steps, clock.episodes + finished, run.seconds)
        stopwatch.lap("platform")
        if self.learning.due(run.clock, 0):
            for host in self.hosts.values():
                host.learn(run.clock)
            stopwatch.lap("learning")

    def _catch_up(self, run: Run, hosts: list[Host]) -> None:
        """Teams make the updates that they owe, at the same time and on the stopwatch."""
        run.stopwatch.start()
        for host in hosts:
            host.finish_learning()
        run.stopwatch.lap("learning")
        for host in hosts:
            host.answer()
        run.stopwatch.lap("waiting" if any(host.remote for host in hosts) else "learning")

    def _is_new(self, task: str, run: Run) -> bool:
        last, self.done_at[task] = self.done_at[task], run.clock.steps
        return last != run.clock.steps

    def _log(self, run: Run) -> None:
        if not self._is_new("log", run):
            return
        figures = {"time/steps_per_second": run.speed}
        figures |= {f"time/{name}": share for name, share in run.stopwatch.shares().items()}
        for team, host in self.hosts.items():
            own = host.figures(run.clock) | self.episodes[team].drain()
            figures |= {f"train/{team}/{name}": value for name, value in own.items()}
        run.record(figures)

    def _test(self, run: Run, spent: float) -> None:
        """Test, if there are tests, and store the policies."""
        if self.tester is None or not self._is_new("test", run):
            run.store()
        else:
            run.store(best=self.judge.review(self.tester.play(run.clock), run))
        run.show(spent, now=True)

    def conclude(self) -> float | None:
        for name, host in self.hosts.items():
            if not host.traits.tested_live and host.figures(Clock()).get("updates") == 0:
                log.warning("Team %s reported no update. It may need a larger budget.", name)
        if self.recorder and not self.recorder.parts:
            log.warning("No episode has ended, so none was recorded. Raise the budget.")
        offered = self.tester.offered if self.tester else set()
        return self.judge.conclude(
            self.platform.tally.offered | offered, self.arena.options.verdict
        )
