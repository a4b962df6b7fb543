"""Rates and coefficients that change as a run goes on. Each is a pure function of the clock."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le, MinLen

from runner.config.ranges import NonNegative, Positive
from runner.core.clock import Clock
from runner.core.errors import ParamError

Unit = Literal["budget", "steps", "episodes", "updates"]


class Schedule(ABC):
    """A value that changes during a run, such as a learning rate. Call it with the `Clock`.

    A parameter of this type takes a schedule or a plain number. For a new kind, derive a class that
    defines `__call__`, and name it as `{schedule: module:Class, ...}` with its parameters.
    """

    @abstractmethod
    def __call__(self, clock: Clock) -> float:
        """The value at that point of the run."""

    def extremes(self) -> list[float]:
        """Values between which all others lie, which are checked against the parameter's range.

        By default, it is only the first value.
        """
        return [self(Clock())]


Coefficient = Annotated[Schedule, Ge(0)]
Rate = Annotated[Schedule, Ge(0), Le(1)]


@dataclass(frozen=True)
class Constant(Schedule):
    value: float

    def __call__(self, clock: Clock) -> float:
        return self.value


@dataclass(frozen=True)
class Power(Schedule):
    """Another schedule, raised to a power."""

    base: Schedule
    exponent: float

    def __call__(self, clock: Clock) -> float:
        return self.base(clock) ** self.exponent


@dataclass(frozen=True)
class Ramp(Schedule):
    """Goes from `start` to `end` during the first `over` units, and stays there."""

    start: float
    end: float
    over: Positive = 1.0
    unit: Unit = "budget"

    def __post_init__(self) -> None:
        _check_span("over", self.over, self.unit)

    @abstractmethod
    def between(self, progress: float) -> float:
        """The value at `progress`, which goes from 0 at the start to 1 at the end."""

    def __call__(self, clock: Clock) -> float:
        progress = getattr(clock, self.unit) / self.over
        return self.end if progress >= 1 else self.between(progress)

    def extremes(self) -> list[float]:
        return [self.start, self.end]


class Linear(Ramp):
    def between(self, progress: float) -> float:
        return self.start + (self.end - self.start) * progress


class Cosine(Ramp):
    def between(self, progress: float) -> float:
        return self.start + (self.end - self.start) * (1 - math.cos(math.pi * progress)) / 2


class Exponential(Ramp):
    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("start", "end"):
            if getattr(self, name) <= 0:
                raise ParamError(name, "should be greater than 0 in an exponential schedule")

    def between(self, progress: float) -> float:
        return self.start * (self.end / self.start) ** progress


@dataclass(frozen=True)
class Piecewise(Schedule):
    """Linear interpolation between `(time, value)` points.

    Before the first and after the last, the value is `outside`, or else that of the nearest point.
    """

    points: Annotated[tuple[tuple[NonNegative, float], ...], MinLen(1)]
    outside: float | None = None
    unit: Unit = "budget"

    def __post_init__(self) -> None:
        times = [time for time, _ in self.points]
        if times != sorted(times):
            raise ParamError("points", "should be [time, value] pairs in order of time")
        if times[-1]:
            _check_span("points", times[-1], self.unit)

    def __call__(self, clock: Clock) -> float:
        times, values = zip(*self.points, strict=True)
        now = getattr(clock, self.unit)
        return float(np.interp(now, times, values, left=self.outside, right=self.outside))

    def extremes(self) -> list[float]:
        outside = [] if self.outside is None else [self.outside]
        return [value for _, value in self.points] + outside


def _check_span(name: str, span: float, unit: Unit) -> None:
    """Reject a span that does not suit its unit: changing only one would silently ruin a run."""
    if unit == "budget" and span > 1:
        raise ParamError(name, "should be a share of the budget, at most 1; or set unit=steps")
    if unit != "budget" and span <= 1:
        raise ParamError(name, f"should span more than 1 of the {unit}; or set unit=budget")


KINDS = {kind.__name__.lower(): kind for kind in (Constant, Linear, Cosine, Exponential, Piecewise)}
