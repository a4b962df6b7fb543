"""Runs a team in the process that runs the flow."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.errors import InputError, RunError, RunnerError
from runner.core.imports import anchored, with_files_anchored
from runner.core.params import build, schedules_in, show
from runner.core.protocols import Event
from runner.core.snapshot import PolicyTeam, Snapshot
from runner.core.trees import Tree
from runner.core.view import Outcome, View
from runner.data.episodes import Means
from runner.hosts.recipe import Recipe


class InlineHost:
    """Calls whichever of the optional methods the team has, and keeps its clock and figures."""

    def __init__(self, recipe: Recipe, context: Context, team: Any) -> None:
        self.recipe, self.context, self.team, self.spec = recipe, context, team, recipe.spec
        self.learns = context.learn and hasattr(team, "learn")
        self.updates = 0
        self._means = Means()
        self._schedules = schedules_in(recipe.params)
        self._actions: Tree = None

    @classmethod
    def start(cls, recipe: Recipe, context: Context) -> "InlineHost":
        """Build the team, and give it the policy that is to be loaded."""
        factory, params, loaded = recipe.factory, recipe.params, recipe.loaded
        source = f"{params.key_of('algorithm')}={recipe.options.algorithm}"
        if inspect.isclass(factory) and not hasattr(factory, "act"):
            raise InputError(f"{source} is not a team: it needs a method act(self, view).")
        team = build(factory, params, context=context, loaded=loaded)
        if hasattr(team, "weights") != hasattr(team, "load_weights"):
            raise InputError(f"{source} has only one of weights and load_weights. Give it both.")
        if loaded is not None and not hasattr(team, "snapshot"):
            if not hasattr(team, "load_weights"):
                raise InputError(
                    f"{loaded.source}: {source} has no load_weights to take it with. To play a "
                    f"stored policy as it is, use team@{recipe.name}=saved."
                )
            for name in getattr(team, "structure", ()):
                given, stored = (
                    with_files_anchored(params.values).get(name),
                    loaded.params.get(name),
                )
                if loaded.algorithm == anchored(recipe.options.algorithm) and given != stored:
                    key = params.key_of(name)
                    raise InputError(
                        f"{key}={show(given)} does not fit the weights of {loaded.source}. "
                        f"Set {key}={show(stored)}, as when they were learned."
                    )
            loaded.load_into(team, recipe.spec)
        return cls(recipe, context, team)

    def ask(self, view: View, clock: Clock) -> None:
        self._set(clock)
        self._actions = self._call("act", view)

    def answer(self) -> Tree:
        return self._actions

    def observe(self, outcome: Outcome) -> None:
        # A team that is tested live must not take a test for experience.
        if not (self.learns and outcome.view.test):
            self._call("observe", outcome)

    def learn(self, clock: Clock) -> None:
        if not self.learns:
            return
        self._set(clock)
        updates = self._call("learn", self.context.clock)
        if updates is None:
            return
        who = f"Team {self.recipe.name} at step {clock.steps:,}"
        for figures in updates if isinstance(updates, list | tuple) else [updates]:
            self.updates += 1
            try:
                numbers = {name: float(value) for name, value in figures.items()}
            except (AttributeError, TypeError, ValueError):
                raise RunError(
                    f"{who}: learn gave {figures!r}. Return a dict of numbers, a list of such "
                    "dicts, or None."
                ) from None
            for name, value in numbers.items():
                if not math.isfinite(value):
                    raise RunError(
                        f"{who}: its {name} is {value}, so learning has broken down. A lower lr, "
                        "or smaller rewards and observations, may help."
                    )
                self._means.add(name, value)

    def notify(self, event: Event) -> None:
        self._set(event.clock)
        self._call("on_event", replace(event, clock=self.context.clock))

    def figures(self, clock: Clock) -> dict[str, float]:
        self._set(clock)
        figures = self._means.drain()
        figures |= {name: at(self.context.clock) for name, at in self._schedules.items()}
        return figures | ({"updates": self.updates} if self.learns else {})

    def snapshot(self) -> Snapshot | None:
        recipe, team = self.recipe, self.team
        if hasattr(team, "snapshot"):
            return replace(team.snapshot(), test_mode=recipe.test_mode)
        if self.learns and not hasattr(team, "weights"):
            return None
        given = self._call("weights") if hasattr(team, "weights") else {}
        if not isinstance(given, Mapping):
            raise RunError(f"Team {recipe.name}: its weights must be a dict of arrays, by name.")
        weights = {name: np.array(value) for name, value in given.items()}
        for name, array in weights.items():
            if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
                raise RunError(
                    f"Team {recipe.name} at step {self.context.clock.steps:,}: its weight {name} "
                    "is not an array of finite numbers."
                )
        algorithm, groups = anchored(recipe.options.algorithm), self.spec.describe()
        params = with_files_anchored(recipe.params.values)
        return Snapshot(algorithm, params, weights, recipe.test_mode, groups)

    @property
    def tested_live(self) -> bool:
        """Whether there is no way to freeze the team."""
        return self.learns and not (hasattr(self.team, "policy") or hasattr(self.team, "weights"))

    def twin(self, copies: int) -> "InlineHost":
        """A frozen twin of the team, to play a test."""
        if self.tested_live:
            return self
        context = self.recipe.context(copies, test=True)
        if hasattr(self.team, "policy"):
            team: Any = PolicyTeam(context, self._call("policy"))
        else:
            snapshot = self.snapshot()
            assert snapshot is not None
            team = snapshot.restore(context)
        twin = InlineHost(self.recipe, context, team)
        twin.updates = self.updates
        return twin

    def _set(self, clock: Clock) -> None:
        self.context.clock = Clock(clock.steps, clock.episodes, self.updates, clock.budget)

    def _call(self, method: str, *arguments: object) -> Any:
        if not hasattr(self.team, method):
            return None
        try:
            result = getattr(self.team, method)(*arguments)
        except RunnerError:
            raise
        except Exception as error:
            steps = self.context.clock.steps
            error.add_note(f"In {method} of team {self.recipe.name}, at step {steps:,}.")
            raise
        while self.context.logged:
            self._means.add(*self.context.logged.pop())
        return result
