"""The training loop, as a base class for flows.

`TrainingFlow.run` calls `_advance` until the budget is spent. Between the calls it logs, tests,
stores the policies, writes checkpoints and handles Ctrl-C. A subclass starts the teams, opens the
game, sets `platforms`, and defines `_advance`:

    # `rng` comes after `platform`, because restoring a game may draw from it.
    @stored("take_turns", platform="platform", rng="rng", turn="turn")
    class TakeTurns(TrainingFlow[TrainingParams]):
        def __init__(self, setup: Setup, params: TrainingParams) -> None:
            self.teams = setup.start_teams(params.envs, params.timeout)
            super().__init__(setup, params, self.teams, metric="return")
            self.rng = stream(setup.seed, "train", "game")
            game = setup.open_game(params.envs, self.rng)
            self.platform = Platform(game, params.envs, setup.options, self.teams)
            self.platforms = [self.platform]
            self.turn = 0

        def _advance(self, run: Run) -> None:
            self._tick(self.platform, run.clock, run, self.teams)
            if self.learn_cadence.due(run.clock, 0):
                hosts = list(self.teams.values())
                hosts[self.turn % len(hosts)].learn(run.clock)
                self.turn += 1
                run.stopwatch.lap("learning")

`@stored` (see `core/stored.py`) lists every attribute that changes during the run, so that a
resumed run equals an unbroken one. `TrainingFlow` declares its state, and the run stores the teams.

A subclass may also override `_progress`, `_test_results`, `_flow_metrics` and `_checkpoint`, and
extend `run`, `after_restore` and `conclude`. `flows/train_test.py` is the simplest built-in one.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from runner.config.params import schedules_in
from runner.core.clock import Clock
from runner.core.stored import stored
from runner.core.trees import count
from runner.data.episodes import Episodes, RunningMeans
from runner.engine.budget import Budget, Cadence
from runner.engine.diagnosis import no_update, poor_experience
from runner.engine.evaluation.objective import Objective
from runner.engine.evaluation.other_games import OtherGames
from runner.engine.evaluation.testing import Results, Tester, means_of
from runner.engine.evaluation.video import VideoRecorder
from runner.engine.experience import ExperienceRecord
from runner.engine.hosts.frozen_team import FrozenTeam
from runner.engine.hosts.protocol import Host, TeamHandle
from runner.engine.interrupts import deferred_interrupts
from runner.engine.params import TrainingParams
from runner.engine.platform import Platform
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.storage.policies import read_policy

# How many of each a run has, if the interval is "auto".
AUTO_TESTS = 10
AUTO_LOGS = 100
AUTO_CHECKPOINTS = 10
# The final test of the best policies has this many times the usual episodes (Gorsane et al. 2022).
AUTO_BEST = 10

log = logging.getLogger(__name__)


P = TypeVar("P", bound=TrainingParams)


@stored(
    "training",
    episodes="episode_metrics",
    objective="objective",
    horizon="horizon",
    goal="goal",
    ended="ended",
    done_at="last_done_at",
    experience="experience",
    initial_hashes="initial_hashes",
)
class TrainingFlow(ABC, Generic[P]):
    """The base of a flow that trains. The module's docstring shows how to subclass it.

    `hosts` are the teams that are logged, tested and stored. `metric` is the test metric that
    picks the best policies by default, such as "return": see `Objective`.
    """

    platforms: list[Platform]  # those that train in this process; a subclass must set it

    def __init__(
        self,
        setup: Setup,
        params: P,
        hosts: Mapping[str, TeamHandle],
        metric: str,
        other_games: OtherGames | None = None,
    ) -> None:
        self.setup = setup
        self.params = params
        self.hosts = hosts
        self.other_games = other_games or OtherGames(setup, params, hosts, params.test_episodes)
        self.objective = Objective(params, hosts, setup, metric, self.other_games.metric_names())
        self.tester: Tester | None = None
        self.video_recorder: VideoRecorder | None = None
        self._open_tests(setup)

        self.learn_cadence = Cadence(params.train_after, params.train_every, params.unit)
        self.test_cadence = Cadence(params.test_after, params.test_every, params.unit, AUTO_TESTS)
        self.log_cadence = Cadence(0, params.log_every, params.unit, AUTO_LOGS)
        self.checkpoint_cadence = Cadence(0, params.checkpoint_every, params.unit, AUTO_CHECKPOINTS)

        self.episode_metrics = {team: RunningMeans() for team in hosts}  # since the last log
        # The budget that schedules follow. A resume keeps the first, unless flow.horizon=current.
        self.horizon = Budget(params.steps, params.episodes, params.seconds)
        self.remote_info_names: set[str] = set()  # of infos that were reported on Ray actors
        self.goal = params.goal
        self.ended = False
        self.last_done_at = {"log": 0, "test": -1}  # the step of the last log, and of the last test
        self.experience = {
            team: ExperienceRecord() for team, host in hosts.items() if host.traits.learns
        }
        self.initial_hashes: dict[str, str] = {}  # of the weights of users' own learners
        self.diagnoses: dict[str, list[str]] = {}  # by team: why it may have learned nothing

    def _open_tests(self, setup: Setup) -> None:
        """Play the tests and record the videos in this game from now on."""
        params, hosts = self.params, self.hosts
        for earlier in (self.tester, self.video_recorder):
            if earlier is not None:
                setup.release(earlier.game)
        if params.test_episodes:
            self.tester = Tester(
                setup,
                hosts,
                params.test_episodes,
                params.envs,
                params.extra_metrics(setup.spec),
                params.workers,
                params.timeout,
            )
        if params.video:
            self.video_recorder = VideoRecorder(setup, hosts, params.timeout)

    def after_restore(self, run: Run) -> None:
        """Prepare to resume, once the stored parts are restored. The config may have changed."""
        params = self.params
        progress = self._progress(run)
        for platform in self.platforms:
            platform.after_restore()
        if params.horizon == "current":
            self.horizon = Budget(params.steps, params.episodes, params.seconds)
        elif progress < 1 and self.horizon.progress(run.clock, run.seconds) >= 1:
            self._warn_of_ended_schedules()
        if progress < 1 and self.goal != params.goal:
            self.ended = False
            self.objective.stop = False
        self.goal = params.goal
        # What was due at the checkpoint has been done, so move the cadences past it.
        for cadence in (self.test_cadence, self.log_cadence, self.checkpoint_cadence):
            cadence.due(run.clock, progress)
        if run.clock.steps:
            self.learn_cadence.due(run.clock, progress)

    def _warn_of_ended_schedules(self) -> None:
        final_values = set()
        for host in self.hosts.values():
            team_params = host.recipe.params
            for name, schedule in schedules_in(team_params).items():
                if getattr(schedule, "unit", None) == "budget":
                    value = schedule(Clock(budget=1.0))
                    final_values.add(f"{team_params.key_of(name)} at {value:g}")
        if final_values:
            log.warning(
                "Schedules keep the first budget, which is spent, so they stay where they have "
                "ended: %s. To stretch them, add flow.horizon=current.",
                ", ".join(sorted(final_values)),
            )

    def run(self, run: Run) -> None:
        """Train until the budget is spent, the objective stops the run, or a signal arrives."""
        if self.ended:
            run.terminal.say(
                f"The run had ended. {self._how_to_continue(run)} To test it or record a video, "
                "use flow=evaluate."
            )
        for platform in self.platforms:
            platform.stopwatch = run.stopwatch
            platform.keep_records(self.experience)
        if not run.clock.steps:
            self._note_initial_weights()
        with deferred_interrupts() as signals:
            while not self.ended:
                interrupted = bool(signals)
                self._between_ticks(run, interrupted)
                if self.ended:
                    break
                if interrupted:
                    raise KeyboardInterrupt
                self._advance(run)
        self._test_best(run)
        self._diagnose(run)

    def _how_to_continue(self, run: Run) -> str:
        """The advice for a resumed run that had already ended."""
        if self._progress(run) < 1 and self.objective.meets(self.objective.target):
            return "To continue, change flow.target, which it has reached, or set it to null."
        return "To continue, give it a larger budget, such as flow.steps."

    def _between_ticks(self, run: Run, interrupted: bool) -> None:
        """Log, test and write a checkpoint, if each is due, and decide whether the run ends."""
        progress = self._progress(run)
        budget_spent = progress >= 1
        if budget_spent and (limit := self.params.limit_reached(run.clock)):
            run.terminal.say(f"The first budget to be spent was flow.{limit}.")
        log_due = self.log_cadence.due(run.clock, progress)
        test_due = self.test_cadence.due(run.clock, progress)
        checkpoint_due = self.checkpoint_cadence.due(run.clock, progress) and run.clock.steps > 0

        if test_due or checkpoint_due or interrupted or budget_spent:
            self._finish_learning(run, list(self.hosts.values()))
        elif log_due:
            self._finish_learning(run, [host for host in self.hosts.values() if host.remote])
        if log_due or budget_spent:
            self._log(run)
        if test_due or budget_spent:
            self._test(run, progress)
        self.ended = budget_spent or self.objective.stop
        if self.ended:
            self._log(run)
        if checkpoint_due or self.ended or interrupted:
            self._checkpoint(run)
        run.show_progress(progress)

    @abstractmethod
    def _advance(self, run: Run) -> None:
        """Play a tick, and let the teams learn if `self.learn_cadence` is due."""

    def _progress(self, run: Run) -> float:
        """How far the run is, from 0 to 1. It ends at 1."""
        return self.params.progress(run.clock, run.seconds)

    def _test_results(self, run: Run) -> Results:
        """Play a test, and return each team's mean metrics."""
        assert self.tester is not None
        results = self.tester.play(run.clock)
        self.other_games.add_results(results, self.hosts, run.clock)
        return results

    def _flow_metrics(self) -> dict[str, float]:
        """More metrics to log, by their TensorBoard tags."""
        return {}

    def _checkpoint(self, run: Run) -> None:
        run.checkpoint(self, self.params.checkpoint_keep, self.params.checkpoint_replay)

    def _learn_if_due(self, run: Run, teams: Iterable[Host]) -> None:
        if self.learn_cadence.due(run.clock, 0):
            for host in teams:
                host.learn(run.clock)
            run.stopwatch.lap("learning")

    def _tick(
        self, platform: Platform, clock: Clock, run: Run, teams: Iterable[str]
    ) -> Episodes | None:
        """Play a tick on `platform`, advance the run's clock, and return the episodes that ended.

        The teams that play see `clock`. The episodes count for the training curves of `teams`.
        """
        run.stopwatch.start()
        total_steps = run.clock.steps + count(platform.live)
        total_episodes = run.clock.episodes
        ended = platform.tick(clock)
        if ended is not None:
            total_episodes += len(ended.copy)
            for team in teams:
                self.episode_metrics[team].add_all(ended.metrics[team])
        run.clock = self.horizon.clock(total_steps, total_episodes, run.seconds)
        run.stopwatch.lap("platform")
        return ended

    def _merge_experience(self, team: str, record: ExperienceRecord) -> None:
        """Add what a team has met in another process."""
        if team in self.experience:
            self.experience[team].merge(record)

    def _finish_learning(self, run: Run, hosts: list[TeamHandle]) -> None:
        """Have the teams make their pending updates, in parallel, and time them."""
        run.stopwatch.start()
        for host in hosts:
            host.finish_learning()
        run.stopwatch.lap("learning")
        for host in hosts:
            host.answer()
        run.stopwatch.lap("waiting" if any(host.remote for host in hosts) else "learning")

    def _once_per_step(self, task: str, run: Run) -> bool:
        """Whether `task` is still to be done at this step. From now on it counts as done."""
        previous_step = self.last_done_at[task]
        self.last_done_at[task] = run.clock.steps
        return previous_step != run.clock.steps

    def _log(self, run: Run) -> None:
        if not self._once_per_step("log", run):
            return
        metrics = {"time/steps_per_second": run.speed} | self._flow_metrics()
        for activity, fraction in run.stopwatch.fractions().items():
            metrics[f"time/{activity}"] = fraction
        for team, host in self.hosts.items():
            team_metrics = host.metrics(run.clock) | self.episode_metrics[team].drain()
            for name, value in team_metrics.items():
                metrics[f"train/{team}/{name}"] = value
        run.record(metrics)

    def _test(self, run: Run, progress: float) -> None:
        """Test, if there are tests, and store the policies."""
        if self.tester is None or not self._once_per_step("test", run):
            run.store_policies()
        else:
            improved_teams = self.objective.review(self._test_results(run), run)
            run.store_policies(best=improved_teams)
            run.curves.add_episodes(run.clock.steps, "last", self.tester.last_metrics)
            if self.video_recorder:
                self.video_recorder.record(run)
        run.show_progress(progress, now=True)

    def _test_best(self, run: Run) -> None:
        """Test the best policies on new episodes, as they were picked on those of the tests."""
        episodes = self.params.best_episodes
        if episodes == "auto":
            episodes = AUTO_BEST * self.params.test_episodes
        if self.tester is None or not episodes:
            return
        best_teams = self._best_teams(run)
        if best_teams is None:
            return
        metrics = self.tester.metrics(best_teams, run.clock, new_episodes=episodes)
        run.curves.add_episodes(run.clock.steps, "best", metrics)
        results = run.summary_extras["best_test"] = means_of(metrics)
        self.other_games.add_results(results, best_teams, run.clock, new_episodes=episodes)

    def _best_teams(self, run: Run) -> dict[str, TeamHandle] | None:
        """The teams with their stored best policies. None unless each has one."""
        teams: dict[str, TeamHandle] = {}
        for team, host in self.hosts.items():
            path = run.folder.policy(team, "best")
            if not path.exists():
                return None
            teams[team] = FrozenTeam.of(host.recipe, read_policy(path, str(path)).snapshot)
        return teams

    def _note_initial_weights(self) -> None:
        """A user's `learn` need not report its updates, but the weights show them."""
        for team, host in self.hosts.items():
            counts_updates = host.traits.rollout is not None or host.recipe.is_built_in()
            if host.traits.learns and not counts_updates and (snapshot := host.snapshot()):
                self.initial_hashes[team] = snapshot.sha256()

    def _diagnose(self, run: Run) -> None:
        """Find out why a team may have learned nothing, for the summary and for `conclude`."""
        params = self.params
        never_began = getattr(run.clock, params.unit) < params.train_after
        for team, host in self.hosts.items():
            lines = []
            if record := self.experience.get(team):
                lines += poor_experience(record, host.recipe, self.setup.options.max_steps)
            if self._made_no_update(team, run, never_began):
                lines.append(no_update(host.recipe, params.train_after if never_began else None))
            if lines:
                self.diagnoses[team] = lines
        if self.diagnoses:
            run.summary_extras["diagnoses"] = self.diagnoses

    def _made_no_update(self, team: str, run: Run, never_began: bool) -> bool:
        host = self.hosts[team]
        if host.metrics(Clock()).get("updates") != 0:
            return False
        if host.traits.tested_live:  # it may learn without a word, and its weights are not known
            return never_began and not host.traits.handles_tests
        initial_hash = self.initial_hashes.get(team)
        return initial_hash is None or initial_hash == run.weight_hashes.get(team)

    def conclude(self) -> float | None:
        """Warn of teams that may have learned nothing, and return the last test's objective."""
        for lines in self.diagnoses.values():
            for line in lines:
                log.warning("%s", line)
        info_names = set(self.remote_info_names)
        if self.tester:
            info_names |= self.tester.info_names
        for platform in self.platforms:
            info_names |= platform.episode_totals.info_names
        return self.objective.conclude(info_names, self.setup.options.verdict)
