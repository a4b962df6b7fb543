"""What follows a test: the objective, the target, the teams' events and users' callbacks."""

import inspect
import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from runner.core.clock import Clock
from runner.core.errors import InputError, ParamError, RunError, TargetMissedError, suggest
from runner.core.imports import is_reference, resolve
from runner.core.options import GameOptions
from runner.core.params import Entry, build, named_in, show
from runner.core.protocols import Event
from runner.core.ranges import Count, Positive, Whole
from runner.core.spec import Spec
from runner.data.episodes import FIGURES, InfoFigure
from runner.flows.run import Run
from runner.flows.testing import Results
from runner.hosts.protocol import Host

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JudgingParams:
    envs: Count
    workers: Whole
    timeout: Positive | None
    record: bool
    infos: tuple[str, ...]
    callbacks: tuple[Entry, ...]
    objective: str | None
    direction: Literal["max", "min"]
    target: float | None
    require_target: bool

    def __post_init__(self) -> None:
        if self.require_target and self.target is None:
            raise ParamError("require_target", "needs a target. Set flow.target")

    def info_figures(self, game: Spec) -> list[InfoFigure]:
        return [InfoFigure.parse(text) for text in dict.fromkeys([*game.infos, *self.infos])]


@dataclass
class FinishedTest:
    """What a callback's `on_test` is given."""

    results: Results
    clock: Clock
    folder: Path
    logged: dict[str, float] = field(default_factory=dict)
    stopped: bool = False

    def log(self, name: str, value: float) -> None:
        """Add a point to the curve `test/name`."""
        self.logged[f"test/{name}"] = float(value)

    def stop(self) -> None:
        """End the run after this test."""
        self.stopped = True


class Judge:
    kept = ("callbacks", "_records", "value", "best", "stop")

    def __init__(
        self, params: JudgingParams, hosts: Mapping[str, Host], infos: Sequence[InfoFigure]
    ) -> None:
        self.params, self.hosts = params, hosts
        learners = [name for name, host in hosts.items() if host.traits.learns]
        self.objective = params.objective or f"{(learners or list(hosts))[0]}/return"
        self._function = None
        if is_reference(self.objective):
            self._function = resolve(self.objective, "flow.objective")
            try:
                inspect.signature(self._function).bind({})
            except TypeError:
                raise ParamError("objective", "should take one argument, the results") from None
        else:
            names = [*FIGURES, *(figure.tag for figure in infos)]
            known = [f"{team}/{name}" for team in hosts for name in names]
            if self.objective not in known:
                raise InputError(
                    f"flow.objective={self.objective} is neither a figure of the tests nor a "
                    f"module:function. {suggest(self.objective, known)}"
                )
        self.callbacks = [_callback(entry, index) for index, entry in enumerate(params.callbacks)]
        self._sign = 1 if params.direction == "max" else -1
        self._records: dict[str, float] = {}
        self.value: float | None = None  # of the objective in the last test
        self.best: float | None = None
        self.stop = False

    def review(self, results: Results, run: Run) -> list[str]:
        """Record a test and tell everyone of it. Returns the teams that have never done better.

        The objective judges the team that it names, or all if it is a function. Any other team
        is judged by its own return.
        """
        self.value = value = self._evaluate(results)
        figures = {f"test/{t}/{name}": v for t in results for name, v in results[t].items()}
        improved = []
        for team, host in self.hosts.items():
            host.notify(Event("test", run.clock, dict(results[team])))
            score: float | None = results[team]["return"]
            if self._function or self.objective.startswith(f"{team}/"):
                score = None if value is None else self._sign * value
            if score is not None and (team not in self._records or score > self._records[team]):
                self._records[team] = score
                improved.append(team)
        if value is not None:
            figures["test/objective"] = value
            if self.best is None or self._sign * value > self._sign * self.best:
                self.best = value
            if self._meets_target(value):
                self.stop = True
                run.terminal.say(f"Target reached: {self.objective} is {value:.6g}.")
        run.tests, run.objective = (
            results,
            {"name": self.objective, "last": value, "best": self.best},
        )
        for callback in self.callbacks:
            test = FinishedTest(deepcopy(results), run.clock, run.folder.path)
            callback.on_test(test)
            figures |= test.logged
            if test.stopped:
                self.stop = True
                run.terminal.say(f"Stopped by the callback {type(callback).__name__}.")
        run.record(figures)
        return improved

    def conclude(self, offered: set[str], verdict: str) -> float | None:
        """The objective, for a sweeper. `offered` are the infos that the game has given."""
        asked = {InfoFigure.parse(text).name: "flow.infos" for text in self.params.infos}
        asked |= {} if verdict == GameOptions.verdict else {verdict: "env.verdict"}
        for name, key in asked.items():
            if name not in offered:
                hint = suggest(name, offered) or "It gave none."
                log.warning("%s: the game gave no number %s. %s", key, name, hint)
        if self.params.require_target and not self._meets_target(self.best):
            best = "never measured" if self.best is None else f"{self.best:.6g} at best"
            raise TargetMissedError(
                f"flow.target={self.params.target:g} was missed: {self.objective} was {best}."
            )
        return self.value

    def _meets_target(self, value: float | None) -> bool:
        target = self.params.target
        return value is not None and target is not None and self._sign * (value - target) >= 0

    def _evaluate(self, results: Results) -> float | None:
        if self._function is None:
            team, _, name = self.objective.partition("/")
            return results[team].get(name)  # an info may be missing from a whole test
        value = self._function(deepcopy(results))
        if not isinstance(value, Real) or not abs(float(value)) < float("inf"):
            raise RunError(f"flow.objective={self.objective} gave {value!r}, not a finite number.")
        return float(value)


def _callback(entry: Entry, index: int) -> Any:
    factory, params = named_in(entry, f"flow.callbacks.{index}", "callback")
    callback = build(factory, params)
    if not hasattr(callback, "on_test"):
        raise InputError(f"{params.key}={show(entry)} needs a method on_test(self, test).")
    return callback
