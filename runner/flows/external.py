"""`flow=train_test` with `env=external`: the teams play and learn as simulators report.

Nothing here waits for one simulator. So a test does not pause the training: it takes some of the
episodes that begin, and is reviewed once they have ended.
"""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

from runner.config.imports import refuse_missing_extra
from runner.core.errors import ParamError
from runner.core.seeds import stream
from runner.core.stored import stored
from runner.engine.evaluation.testing import means_of
from runner.engine.external.platform import ExternalPlatform
from runner.engine.external.testing import ExternalTest
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.interrupts import deferred_interrupts
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.flows.train_test import TrainTest, TrainTestParams
from runner.parallel.watchdog import sign_of_life
from runner.serving.episodes import FINISHED, STOPPED, Episodes
from runner.serving.inbox import Inbox, Request
from runner.serving.reports import ReportReader
from runner.serving.settings import Settings, listen
from runner.storage.policies import write_policy

if TYPE_CHECKING:
    from runner.serving.server import Server

WAKE_SECONDS = 0.1  # without a request, the flow still looks for Ctrl-C and its budget this often
# The keys of the flow that cannot work, each with the reason.
UNFIT_KEYS = {
    "actors": "the simulators take the actors' place",
    "workers": "the simulators take the workers' place",
    "align_episodes": "each simulator goes at its own pace",
    "video": "simulators send no pictures",
    "partners": "its tests would need simulators for each partner",
    "test_on": "the run cannot change the simulators' game",
    "stages": "the run cannot change the simulators' game",
}

log = logging.getLogger(__name__)


@stored("external", abandoned="abandoned")
class ExternalTraining(TrainTest):
    """`platform` plays the training episodes, and `test` those of the test that is running."""

    platform_class = ExternalPlatform
    platform: ExternalPlatform

    def __init__(self, setup: Setup, params: TrainTestParams) -> None:
        for key, reason in UNFIT_KEYS.items():
            if getattr(params, key):
                raise ParamError(key, f"cannot go with env=external, as {reason}. Drop it")
        super().__init__(setup, params)
        self._check_teams()
        self.abandoned = 0  # episodes so far
        self.test: ExternalTest | None = None
        self._test_game = setup.open_game(params.envs, stream(setup.seed, "test", "game"))
        self.inbox = Inbox(self._agents_that_must_choose())
        self.server = setup.keep(self._open_server())
        self._arrivals: list[Request] = []  # of episodes that have no copy yet
        self._is_training = True  # false once only tests are left
        self._had_ended = False  # before this command

    def _check_teams(self) -> None:
        if self.params.envs == 1:  # then no copy ever waits for another
            return
        for name, host in self.teams.items():
            is_users_learner = host.traits.rollout is None and not host.recipe.is_built_in()
            if host.traits.learns and is_users_learner and not self.setup.spec.turn_based:
                log.warning(
                    "Team %s must handle turns: a reward comes some ticks after its action, and "
                    "view.acts is false until then. If it does not, set flow.envs=1.",
                    name,
                )
            if host.traits.concludes_ticks:
                reason = "is written for HMP, and so takes each reward for that of its last action"
                fix = "Set it to 1"
            elif host.traits.tested_live and self.tester:
                reason = "cannot be frozen, and so cannot be tested while it trains"
                fix = "Set it to 1, or set flow.test_episodes=0"
            else:
                continue
            raise ParamError(
                "envs", f"lets several simulators play at once, but team {name} {reason}. {fix}"
            )

    def _agents_that_must_choose(self) -> dict[str, str]:
        return {
            str(agent): f"cannot be reported: team {name} ({host.traits.label}) learns on-policy, "
            "from its own choices alone. Leave it out, train a learner from replay, such as dqn or "
            "sac, or record with team=random flow.record=true."
            for name, host in self.teams.items()
            if not host.traits.can_be_overruled
            for agent in host.spec.agents
        }

    def _open_server(self) -> "Server":
        try:
            from runner.serving.server import Server  # only now, as it needs an extra
        except ImportError as error:
            refuse_missing_extra(error, "env=external")
            raise
        game = self.platform.external
        settings = Settings(
            host=game.params.host,
            port=game.params.port,
            max_body=game.params.max_body,
            max_episodes=self.params.envs,
            idle_timeout=game.params.idle_timeout,
            key_of=lambda name: "flow.envs" if name == "max_episodes" else f"env.{name}",
        )
        episodes = Episodes(ReportReader(game.spec), self.inbox, settings)
        return Server(game.spec, episodes, listen(settings), "marl-run env=external")

    def run(self, run: Run) -> None:
        self._had_ended = self.ended
        if not self.ended:
            run.summary_extras["url"] = self.server.url
            run.summarize("running")
            run.terminal.say(f"Waiting for simulators at {self.server.url}")
            self.platform.abandon_restored(run.clock)
        self.server.serve_in_thread()
        try:
            super().run(run)
            self.server.turn_away(FINISHED)
        finally:
            self.server.turn_away(STOPPED)

    def _flow_metrics(self) -> dict[str, float]:
        return {
            "simulators/open_episodes": len(self.server.episodes.open),
            "simulators/abandoned_episodes": self.abandoned,
        }

    def _advance(self, run: Run) -> None:
        """Answer the simulators that await actions, and take in what any of them reports next."""
        sign_of_life()
        run.stopwatch.start()
        self._admit_arrivals(run)
        self.platform.send(run.clock)
        if self.test:
            self.test.platform.send(self.test.clock)
        run.stopwatch.lap("acting")
        requests = self.inbox.take(WAKE_SECONDS)
        run.stopwatch.lap("waiting")
        if not requests:
            self.server.check_alive()
        for request in requests:
            self._route(request)
        if self.test and self.test.platform.has_reports:
            self.test.tick()
            self._take_cut_off(self.test.platform)
        if self.platform.has_reports:
            self._train(run)
        if self.test and self.test.is_complete:
            if self._is_training:
                self._review(self._finish_test(), run)
        elif self.test and (reason := self.test.reason_to_drop(is_last=not self._is_training)):
            self._drop_test(reason)

    def _route(self, request: Request) -> None:
        test = self.test
        if request.report is None:
            self.abandoned += 1
            log.info("An episode has been abandoned by its simulator.")
        if test:
            test.note_request(request)
        if request.episode in self.platform.rows:
            self.platform.receive(request)
        elif test and request.episode in test.platform.rows:
            if test.is_spoiled_by(request):  # the rest of it is an episode of its own
                test.platform.abandon(request.episode)
                self._arrivals.append(request)
            else:
                test.platform.receive(request)
        elif request.answer is not None:
            self._arrivals.append(request)

    def _admit_arrivals(self, run: Run) -> None:
        """Give each new episode a copy: one of the test's, or one of the training's."""
        arrivals, self._arrivals = self._arrivals, []
        for request in arrivals:
            if self.test and self._goes_to_test(request, self.test):
                self.test.begin(request)
            elif self._is_training and self.platform.has_free_copy:
                if self.platform.is_under_way:
                    self.platform.tick(run.clock)
                self.platform.begin(request, run.clock)
            else:
                self._arrivals.append(request)

    def _goes_to_test(self, request: Request, test: ExternalTest) -> bool:
        """After the training, all do but one that begins with reported actions: that waits."""
        is_spare = not self._is_training and (test.is_full or not request.is_first)
        return test.platform.has_free_copy and (test.wants(request) or is_spare)

    def _take_cut_off(self, platform: ExternalPlatform) -> None:
        """An episode that `env.max_steps` has cut goes on as a new one."""
        self._arrivals += [request._replace(is_first=True) for request in platform.cut_off]
        platform.cut_off.clear()

    def _train(self, run: Run) -> None:
        ended = self.platform.tick(run.clock)
        self._take_cut_off(self.platform)
        if not self._is_training:  # these episodes only go on to free their simulators for a test
            return
        episodes = run.clock.episodes
        if ended is not None:
            episodes += len(ended.copy)
            for team, means in self.episode_metrics.items():
                means.add_all(ended.metrics[team])
        run.clock = self.horizon.clock(run.clock.steps + self.platform.steps, episodes, run.seconds)
        self._learn_if_due(run, self.teams.values())

    def _test(self, run: Run, progress: float) -> None:
        """Begin a test. The last one is played to its end, and the others beside the training."""
        run.store_policies()
        # Simulators' steps are too costly to spend on a test of untrained teams.
        if self.tester is None or not run.clock.steps:
            return
        if progress < 1:
            self._begin_test(run)
        elif test := self._test_to_end(self.hosts, self.params.test_episodes, run):
            self._review(test, run)

    def _begin_test(self, run: Run) -> None:
        if self.test and (self.test.counted or self.test.finished):  # the last one is under way
            return
        if self.test:
            self._drop_test("no simulator has begun an episode for it until the next was due")
        self.test = self._new_test(self.hosts, self.params.test_episodes, run)

    def _new_test(self, teams: Mapping[str, TeamHandle], episodes: int, run: Run) -> ExternalTest:
        copies = self.params.envs
        frozen = {name: team.test_copy(copies) for name, team in teams.items()}
        extra_metrics = self.params.extra_metrics(self.setup.spec)
        platform = ExternalPlatform(
            self._test_game, copies, self.setup.options, frozen, extra_metrics, test=True
        )
        return ExternalTest(platform, self.platform, teams, episodes, run.clock)

    def _test_to_end(
        self, teams: Mapping[str, TeamHandle], episodes: int, run: Run
    ) -> ExternalTest | None:
        """Play a test after the training. None if it is dropped."""
        self._is_training = False
        if self.test:  # its episodes go on in the new test, and do not count
            self._finish_test()
        self.test = self._new_test(teams, episodes, run)
        run.terminal.say(f"Training is done. Waiting for {episodes:,} test episodes.")
        with deferred_interrupts() as signals:
            while self.test and not self.test.is_complete:
                if signals:
                    self._checkpoint(run)
                    raise KeyboardInterrupt
                self._advance(run)
        return self._finish_test() if self.test else None

    def _finish_test(self) -> ExternalTest:
        assert self.test is not None and self.tester is not None
        test, self.test = self.test, None
        test.platform.send(test.clock)  # so that it leaves no request unanswered
        self.tester.info_names |= test.platform.episode_totals.info_names
        return test

    def _drop_test(self, reason: str) -> None:
        test = self._finish_test()
        log.warning(
            "A test was dropped after %s of %s episodes, as %s. To train without tests, set "
            "flow.test_episodes=0.",
            test.finished,
            test.episodes,
            reason,
        )

    def _review(self, test: ExternalTest, run: Run) -> None:
        """Record a complete test. The best policies are those that it has played."""
        metrics = test.metrics()
        for team in self.objective.review(means_of(metrics), run):
            if (snapshot := test.snapshots[team]) is not None:
                origin = run.origin_of(team, self.hosts[team].spec) | {"steps": test.clock.steps}
                write_policy(run.folder.policy(team, "best"), snapshot, origin)
        run.curves.add_episodes(run.clock.steps, "last", metrics)
        run.summarize("running")
        run.show_progress(self._progress(run), now=True)

    def _test_best(self, run: Run) -> None:
        """Only on request: with `flow.best_episodes=auto`, simulators are let go."""
        episodes = self.params.best_episodes
        if self.tester is None or episodes == "auto" or not episodes or self._had_ended:
            return
        teams = self._best_teams(run)
        if teams is None:
            return
        if test := self._test_to_end(teams, episodes, run):
            run.curves.add_episodes(run.clock.steps, "best", test.metrics())
            run.summary_extras["best_test"] = means_of(test.metrics())
