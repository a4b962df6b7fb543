"""Evaluates each test: the objective, the target, the best policies and users' callbacks."""

import logging
import math
from collections.abc import Iterable, Mapping
from copy import deepcopy
from numbers import Real
from typing import Any

from runner.config.imports import is_reference, resolve
from runner.config.options import GameOptions
from runner.config.params import Entry, build, resolve_entry, show
from runner.core.annotations import signature
from runner.core.callback import FinishedTest
from runner.core.errors import InputError, ParamError, RunError, TargetMissedError, suggest
from runner.core.protocols import Event
from runner.core.spec import Spec
from runner.core.stored import stored
from runner.data.episodes import (
    AGENT_RETURN,
    METRICS,
    TEST_ON,
    ExtraMetrics,
    InfoMetric,
    agent_return_tag,
)
from runner.engine.evaluation.testing import Results
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.params import FlowParams
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.populations.exploitability import EXACT_METRICS, BestResponseValues

NASH_CONV = "nash_conv"

log = logging.getLogger(__name__)


@stored(
    "objective",
    callbacks="callbacks",
    best_scores="_best_scores",
    value="value",
    best="best",
    stop="stop",
)
class Objective:
    """The number that rates a test. It picks the best policies, and can end the run at a target.

    `name` is `flow.objective`: a metric such as "red/return", or a user's function. By default it
    is the flow's `metric` for the first team that learns. Where that is NashConv and NashConv
    cannot be computed, it is the return.
    """

    def __init__(
        self,
        params: FlowParams,
        hosts: Mapping[str, TeamHandle],
        setup: Setup,
        metric: str,
        other_games_metrics: Iterable[str] = (),
    ) -> None:
        self.params = params
        self.hosts = hosts
        self.setup = setup
        self.target = params.target
        self._other_games_metrics = list(other_games_metrics)
        self.team_metric = "return" if metric == NASH_CONV else metric
        _team, *path = (params.objective or "").split("/")
        self.is_on_other_game = path[:1] == [TEST_ON]
        if self.is_on_other_game:
            path = path[2:]  # what follows test_on/NAME
        # An agent's id is any text, so it may look like a function or like an exact metric.
        names_agent = path[:1] == [AGENT_RETURN]
        last_part = (params.objective or metric).rpartition("/")[2]
        may_be_exact = not (names_agent or self.is_on_other_game)
        wants_exact = may_be_exact and last_part in (NASH_CONV, *EXACT_METRICS)
        is_exact = self._is_exact = wants_exact and self._exact_values() is not None
        self.name = params.objective or self._default_name(is_exact)

        self._function: Any = None
        if is_reference(self.name) and not names_agent:
            self._function = _objective_function(self.name)
        elif names_agent and not params.agent_returns:
            raise ParamError("objective", "is not measured. Add flow.agent_returns=true")
        elif wants_exact and params.objective and not is_exact:
            raise ParamError(
                "objective",
                "needs a matrix game or a small OpenSpiel one, and policies that give their "
                "probabilities. Name another metric",
            )
        else:
            self.check_name(setup)

        self.callbacks = [_callback(entry, index) for index, entry in enumerate(params.callbacks)]
        self.direction: str = params.direction
        if self.direction == "auto":
            self.direction = "min" if self.name == NASH_CONV else "max"
        self._sign = 1 if self.direction == "max" else -1
        self._best_scores: dict[str, float] = {}  # by team; higher is better
        self.value: float | None = None  # in the last test
        self.best: float | None = None
        self.stop = False  # whether the target or a callback has ended the run

    def _default_name(self, is_exact: bool) -> str:
        if is_exact:
            return NASH_CONV
        learners = [team for team, host in self.hosts.items() if host.traits.learns]
        first_team = (learners or list(self.hosts))[0]
        return f"{first_team}/{self.team_metric}"

    def check_name(self, setup: Setup) -> None:
        """Refuse a metric that the tests of that game do not measure."""
        if self._function:
            return
        is_exact = self._is_exact and setup.exploitability is not None
        extra_metrics = self.params.extra_metrics(setup.spec)
        known = list(self._other_games_metrics)
        for team in self.hosts:
            metrics = {self.team_metric, *metric_names(extra_metrics, setup.recipes[team].spec)}
            if is_exact:
                metrics.update(EXACT_METRICS)
            known += [f"{team}/{metric}" for metric in metrics]
        if is_exact:
            known.append(NASH_CONV)
        if self.name not in known:
            raise InputError(
                f"flow.objective={self.name} is neither a metric of the tests nor a "
                f"module:function. {suggest(self.name, known)}"
            )

    def review(self, results: Results, run: Run) -> list[str]:
        """Record a test, and report it to the teams and the callbacks.

        Returns the teams for which it is the best test so far. It adds the exact metrics to
        `results`, if the game has them.
        """
        metrics = {}
        if exact := self._exact_values():
            metrics[f"test/{NASH_CONV}"] = run.summary_extras[NASH_CONV] = exact.nash_conv
            for team, means in results.items():
                means |= exact.metrics(team)
        for team, means in results.items():
            metrics |= {f"test/{team}/{name}": mean for name, mean in means.items()}
        if self._function:
            self.value = self._call_function(results)
        else:
            self.value = metrics.get(f"test/{self.name}")  # an info may be missing from a test

        improved_teams = []
        for team, host in self.hosts.items():
            host.notify(Event("test", run.clock, dict(results[team])))
            score = self._score(team, results)
            if score is not None and self._is_best(team, score):
                self._best_scores[team] = score
                improved_teams.append(team)

        if self.value is not None:
            metrics["test/objective"] = self.value
            if self.best is None or self._sign * self.value > self._sign * self.best:
                self.best = self.value
            if self.meets(self.target):
                self.stop = True
                run.terminal.say(f"Target reached: {self.name} is {self.value:.6g}.")
        run.test_results = results
        run.objective = {
            "name": self.name,
            "direction": self.direction,
            "last": self.value,
            "best": self.best,
        }
        metrics |= self._run_callbacks(results, metrics, run)
        run.record(metrics)
        return improved_teams

    def _score(self, team: str, results: Results) -> float | None:
        """What picks a team's best policy. Higher is better.

        The objective scores the team that it names, or all teams if it names none. Any other team
        is scored by its own `team_metric`.
        """
        if self._function or self.name.partition("/")[0] in (team, NASH_CONV):
            return None if self.value is None else self._sign * self.value
        return results[team][self.team_metric]

    def _is_best(self, team: str, score: float) -> bool:
        best_score = self._best_scores.get(team, -math.inf)
        # A tie in Elo goes to the later policy: a rating stays the same between snapshots, and
        # where nobody's wins change.
        return score > best_score or (score == best_score and self.team_metric == "elo")

    def _run_callbacks(
        self, results: Results, metrics: Mapping[str, float], run: Run
    ) -> dict[str, float]:
        """Call each `on_test`, and return the metrics that they logged."""
        logged: dict[str, float] = {}
        if self.callbacks:
            run.store_policies()  # so that they find the policies that were tested
        for callback in self.callbacks:
            latest = {**run.metrics, **metrics, **logged}
            test = FinishedTest(deepcopy(results), run.clock, run.folder.path, metrics=latest)
            callback.on_test(test)
            logged |= test.logged
            if test.stopped:
                self.stop = True
                run.terminal.say(f"Stopped by the callback {type(callback).__name__}.")
        return logged

    def conclude(self, info_names: set[str], verdict: str) -> float | None:
        """Return the last value, for a sweeper, or raise if a required target was missed.

        `info_names` are the infos that the game has reported, and `verdict` is `env.verdict`.
        """
        self._warn_of_missing_infos(info_names, verdict)
        if self.params.require_target and not self._reaches(self.best, self.params.target):
            best = "never measured" if self.best is None else f"{self.best:.6g} at best"
            raise TargetMissedError(
                f"flow.target={self.params.target:g} was missed: {self.name} was {best}."
            )
        return self.value

    def _warn_of_missing_infos(self, info_names: set[str], verdict: str) -> None:
        requested_by = {}  # for each info, the setting that names it
        for text in self.setup.spec.infos:
            requested_by[InfoMetric.parse(text).name] = "Spec.infos"
        for text in self.params.infos:
            requested_by[InfoMetric.parse(text).name] = "flow.infos"
        if verdict != GameOptions.verdict:
            requested_by[verdict] = "env.verdict"
        for name, setting in requested_by.items():
            if name not in info_names:
                hint = suggest(name, info_names) or "It gave none."
                log.warning("%s: the game gave no number %s. %s", setting, name, hint)

    def meets(self, target: float | None) -> bool:
        """Whether the last test has reached that value."""
        return self._reaches(self.value, target)

    def forget_tests(self) -> None:
        """The tests so far were of another game, so the next is the best."""
        self._best_scores = {}
        self.value = self.best = None

    def _reaches(self, value: float | None, target: float | None) -> bool:
        return value is not None and target is not None and self._sign * (value - target) >= 0

    def _exact_values(self) -> BestResponseValues | None:
        if self.setup.exploitability is None:
            return None
        snapshots = {team: host.snapshot() for team, host in self.hosts.items()}
        return self.setup.evaluate_exactly(snapshots)

    def _call_function(self, results: Results) -> float:
        value = self._function(deepcopy(results))
        if not isinstance(value, Real) or not math.isfinite(value):
            raise RunError(f"flow.objective={self.name} gave {value!r}, not a finite number.")
        return float(value)


def metric_names(extra_metrics: ExtraMetrics, team: Spec) -> list[str]:
    """The metrics of a team's episodes."""
    names = [*METRICS, *(info.tag for info in extra_metrics.infos)]
    if extra_metrics.agent_returns:
        names += map(agent_return_tag, team.agents)
    return names


def _objective_function(reference: str) -> Any:
    function = resolve(reference, "flow.objective")
    try:
        signature(function).bind({})
    except TypeError:
        raise ParamError("objective", "should take one argument, the results") from None
    return function


def _callback(entry: Entry, index: int) -> Any:
    factory, params = resolve_entry(entry, f"flow.callbacks.{index}", "callback")
    callback = build(factory, params)
    if not hasattr(callback, "on_test"):
        raise InputError(f"{params.key}={show(entry)} needs a method on_test(self, test).")
    return callback
