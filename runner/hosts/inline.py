"""Runs a team in the process that runs the flow."""

import inspect
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from runner.algorithms.hmp import HMP
from runner.algorithms.learning import NeuralTeam
from runner.core.capture import capture, restore
from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.errors import InputError, RunError, RunnerError, suggest
from runner.core.imports import anchored, with_files_anchored
from runner.core.limits import UNGUARDED, time_limit
from runner.core.params import Section, build, schedules_in, show
from runner.core.protocols import Event
from runner.core.snapshot import PolicyTeam, Snapshot
from runner.core.trees import Tree, flattened
from runner.core.view import Outcome, View
from runner.data.episodes import Means
from runner.data.fragments import Packed
from runner.hosts.protocol import Offer, Traits
from runner.hosts.recipe import Recipe
from runner.hosts.shared_streams import SharedStreams


class InlineHost:
    """Calls whichever of the optional methods the team has, and keeps its clock and figures."""

    kept = ("rng", "team", "updates", "means", "_streams")
    remote = False

    def __init__(self, recipe: Recipe, context: Context, team: Any, streams: SharedStreams) -> None:
        self.recipe, self.context, self.team, self.spec = recipe, context, team, recipe.spec
        self.rng, self.updates = context.rng, 0
        self.traits = _traits(recipe, context, team)
        self.means = Means()
        self._schedules = schedules_in(recipe.params)
        self._answer: Tree = None
        # Only users' classes draw from the shared generators, and to swap them takes time.
        self._streams = None if recipe.is_built_in() else streams

    @classmethod
    def start(cls, recipe: Recipe, copies: int, test: bool) -> "InlineHost":
        """Build the team, and give it the policy that is to be loaded."""
        factory, params, loaded = recipe.factory, recipe.params, recipe.loaded
        context, streams = (
            recipe.context(copies, test),
            SharedStreams(recipe.seed, "team", recipe.name, *recipe.stage),
        )
        source = f"{params.key_of('algorithm')}={recipe.options.algorithm}"
        if hasattr(factory, "interact_with_env"):
            factory = partial(HMP, wraps=recipe.options.algorithm)
        elif inspect.isclass(factory) and not hasattr(factory, "act"):
            raise InputError(f"{source} is not a team: it needs a method act(self, view).")
        with streams:
            team = build(factory, params, context=context, loaded=loaded)
        if hasattr(team, "weights") != hasattr(team, "load_weights"):
            raise InputError(f"{source} has only one of weights and load_weights. Give it both.")
        if loaded is not None and not hasattr(team, "snapshot"):
            if not hasattr(team, "load_weights"):
                raise InputError(
                    f"{loaded.source}: {source} has no load_weights to take it with. To play a "
                    f"stored policy as it is, use team@{recipe.name}=saved."
                )
            _check_structure(getattr(team, "structure", ()), params, loaded)
            loaded.load_into(team, recipe.spec)
        return cls(recipe, context, team, streams)

    def ask(self, view: View, clock: Clock) -> None:
        self._set(clock)
        self._answer = self._call("act", view)

    def answer(self) -> Tree:
        return self._answer

    def observe(self, outcome: Outcome) -> None:
        # A team that is tested live must not take a test for experience.
        if not (self.traits.learns and outcome.view.test) or isinstance(self.team, HMP):
            self._call("observe", outcome)

    def learn(self, clock: Clock) -> None:
        if not self.traits.learns:
            return
        self._set(clock)
        updates = self._call("learn", self.context.clock)
        if updates is None or (isinstance(updates, list) and not updates):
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
                self.means.add(name, value)

    def absorb(self, packed: Mapping[int, Sequence[Packed | None]], ticks: float) -> None:
        for source, ledgers in packed.items():  # the team's own moves, then those that it watched
            self._call("absorb", [own and own.unpacked() for own in ledgers], ticks * (not source))

    def offer(self, known: int | None) -> None:
        weights = None if known == self.updates else self._call("acting_weights")
        self._answer = Offer(self.updates, weights)

    def refresh(self, offer: Offer) -> None:
        self.updates = offer.updates
        self._call("refresh", offer.weights)

    def rejoin(self) -> None:
        """It was restored to an earlier time than the run's, and owes nothing for the gap."""
        self._call("rejoin")

    def finish_learning(self) -> None:
        self._call("finish_learning")

    def notify(self, event: Event) -> None:
        self._set(event.clock)
        self._call("on_event", replace(event, clock=self.context.clock))

    def figures(self, clock: Clock) -> dict[str, float]:
        self._set(clock)
        figures = self.means.drain()
        figures |= {name: at(self.context.clock) for name, at in self._schedules.items()}
        figures |= getattr(self.team, "counts", {})
        return figures | ({"updates": self.updates} if self.traits.learns else {})

    def snapshot(self) -> Snapshot | None:
        recipe, team = self.recipe, self.team
        if hasattr(team, "snapshot"):
            return replace(team.snapshot(), test_mode=recipe.test_mode)
        if isinstance(team, HMP) or (self.traits.learns and not self.traits.has_weights):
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

    def twin(self, copies: int) -> "InlineHost":
        if self.traits.tested_live:
            return self
        context = self.recipe.context(copies, test=True)
        streams = SharedStreams(self.recipe.seed, "test", self.recipe.name)
        if hasattr(self.team, "policy"):
            team: Any = PolicyTeam(context, self._call("policy"))
        else:
            snapshot = self.snapshot()
            assert snapshot is not None
            with streams:
                team = snapshot.restore(context)
        twin = InlineHost(self.recipe, context, team, streams)
        twin.updates = self.updates
        twin.traits = twin.traits._replace(reads_state=self.traits.reads_state)
        return twin

    def capture(self, replays: bool) -> Any:
        return capture(self, replays)

    def restore(self, data: Any) -> list[str]:
        lost: list[str] = []
        restore(self, data, lost)
        return [path.removeprefix(".team.") for path in lost]

    def close(self) -> None:
        self._call("close")

    def _set(self, clock: Clock) -> None:
        self.context.clock = Clock(clock.steps, clock.episodes, self.updates, clock.budget)

    def _call(self, method: str, *arguments: object) -> Any:
        if (call := getattr(self.team, method, None)) is None:
            return None
        try:
            with self._streams or UNGUARDED, time_limit(self.recipe.timeout):
                result = call(*arguments)
        except RunnerError:
            raise
        except Exception as error:
            steps = self.context.clock.steps
            error.add_note(f"In {method} of team {self.recipe.name}, at step {steps:,}.")
            raise
        while self.context.logged:
            self.means.add(*self.context.logged.pop())
        return result


def _check_structure(names: Iterable[str], params: Section, loaded: Snapshot) -> None:
    """The named parameters must be as they were when the weights were learned."""
    now = flattened(with_files_anchored(params.values))
    inner = "learner." * ("learner.algorithm" in now)  # a policy may move into a wrapper, or out
    for name, stored in flattened(loaded.params).items():
        name = name.removeprefix("learner.")
        path = name if name.startswith("model.") else inner + name
        if now.get(path) != stored and any(f"{name}.".startswith(f"{own}.") for own in names):
            key = params.key_of(path)
            raise InputError(
                f"{key}={show(now.get(path))} does not fit the weights of {loaded.source}. "
                f"Set {key}={show(stored)}, as when they were learned."
            )


def _traits(recipe: Recipe, context: Context, team: Any) -> Traits:
    module, _, name = anchored(recipe.options.algorithm).rpartition("->")
    label = (
        getattr(team, "label", name) if module.startswith("runner.") else recipe.options.algorithm
    )
    learns, has_weights = context.learn and hasattr(team, "learn"), hasattr(team, "weights")
    live = isinstance(team, HMP) or (learns and not (has_weights or hasattr(team, "policy")))
    frozen = hasattr(team, "learn") and not learns
    watches = tuple(getattr(team, "watches", ()))
    if unknown := [name for name in watches if name not in context.others]:
        raise InputError(
            f"Team {recipe.name} watches {unknown[0]}, which is not another team of this game. "
            f"{suggest(str(unknown[0]), context.others)}"
        )
    state = getattr(team, "reads_state", True)
    rollout = team.rollout if isinstance(team, NeuralTeam) else None
    return Traits(label + " (frozen)" * frozen, learns, has_weights, live, watches, state, rollout)
