"""Runs a team in the process that runs the flow."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from runner.config.imports import anchored, is_built_in, with_files_anchored
from runner.config.params import schedules_in
from runner.config.time_limit import NO_TIME_LIMIT, time_limit
from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.errors import InputError, RunError, RunnerError
from runner.core.protocols import Event
from runner.core.stored import stored
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View
from runner.data.episodes import Episodes, RunningMeans
from runner.data.fragments import PackedDecisions
from runner.engine.hosts.building import build_team, traits_of
from runner.engine.hosts.game_change import needs_successor, transfer_learner
from runner.engine.hosts.global_generators import GlobalGenerators
from runner.engine.hosts.partners import Partners, check_separable
from runner.engine.hosts.protocol import PolicyWeights
from runner.engine.hosts.recipe import Recipe
from runner.engine.masks import maskable_agents, restricted_agents
from runner.learn.subclasses import awaits_rollout, built_in_player, changes_only_updates
from runner.state.capture import capture
from runner.state.restore import restore
from runner.state.snapshot import PolicyTeam, Snapshot


@stored(
    "host",
    rng="rng",
    team="team",
    updates="updates",
    metrics="metric_means",
    masked_agents="masked_agents",
    global_generators="_global_generators",
    partners="partners",
)
class InlineHost:
    """The `Host` that calls a team directly.

    It skips the optional methods that the team lacks, and keeps the team's clock and metrics.
    """

    remote = False

    def __init__(
        self, recipe: Recipe, context: Context, team: Any, global_generators: GlobalGenerators
    ) -> None:
        self.recipe = recipe
        self.context = context
        self.team = team
        self.spec = recipe.spec
        self.rng = context.rng
        self.updates = 0
        self.traits = traits_of(recipe, context, team)
        self.metric_means = RunningMeans()
        self.masked_agents: set[int] = set()  # see `Snapshot.masked_agents`
        self._not_yet_masked = maskable_agents(self.spec) if self.traits.learns else set()
        self._schedules = schedules_in(recipe.params)
        self.partners: Partners | None = None
        self._answer: Tree = None
        self._run_clock: Clock | None = None  # from which the team's clock was made
        # Only users' code draws from the global generators, and a swap takes half a tick's time.
        self._global_generators = None if recipe.is_built_in() else global_generators
        names_no_users_code = is_built_in(dict(recipe.params.values))
        self._has_built_in_ticks = names_no_users_code and changes_only_updates(team)

    @classmethod
    def start(cls, recipe: Recipe, copies: int, test: bool) -> "InlineHost":
        context = recipe.context(copies, test)
        global_generators = GlobalGenerators(recipe.seed, "team", recipe.name, *recipe.stage)
        team = build_team(recipe, context, global_generators)
        host = cls(recipe, context, team, global_generators)
        host._start_partners(test)
        return host

    def _start_partners(self, test: bool) -> None:
        recipe = self.recipe
        if recipe.partners is None:
            return
        check_separable(self.team, f"Team {recipe.name}")
        if self.traits.tested_live:
            raise InputError(
                f"Team {recipe.name} cannot be frozen, so it cannot be tested beside partners. "
                "Give it weights and load_weights, or drop flow.partners."
            )
        mixture = InlineHost.start(recipe.of_partners(), self.context.copies, test)
        if not mixture.recipe.is_built_in(*recipe.partners.members):
            stream = "test" if test else "team", recipe.name, *mixture.recipe.stage
            mixture._global_generators = GlobalGenerators(recipe.seed, *stream)
        self.partners = Partners(recipe, recipe.partners, mixture)
        watches = tuple(dict.fromkeys([*self.traits.watches, *mixture.team.watches]))
        reads_state = self.traits.reads_state or self.partners.may_read_state
        self.traits = self.traits._replace(watches=watches, reads_state=reads_state)

    def ask(self, view: View, clock: Clock) -> None:
        self._set_clock(clock)
        if self._not_yet_masked:
            self.note_masks(restricted_agents(view, self.spec))
        if self.partners is None:
            self._answer = self._call("act", view)
        else:
            own_actions = self._call("act", self.partners.begin_tick(view))
            self._answer = self.partners.complete(own_actions, view, clock)

    def answer(self) -> Tree:
        return self._answer

    def overrule(self, actions: Tree, reported: Array) -> None:
        self._call("overrule", actions, reported)

    def observe(self, outcome: Outcome) -> None:
        if self.partners is not None:
            outcome = self.partners.observe(outcome)
        # A team that is tested live must not learn from a test's outcomes.
        if not (self.traits.learns and outcome.view.test) or self.traits.handles_tests:
            self._call("observe", outcome)

    def conclude_tick(self, view: View, episodes: Episodes | None) -> None:
        self._call("conclude_tick", view, episodes)

    def learn(self, clock: Clock) -> None:
        if not self.traits.learns:
            return
        self._set_clock(clock)
        updates = self._call("learn", self.context.clock)
        if updates is None or (isinstance(updates, list) and not updates):
            return
        where = f"Team {self.recipe.name} at step {clock.steps:,}"
        for metrics in updates if isinstance(updates, list | tuple) else [updates]:
            self.updates += 1
            try:
                numbers = {name: _number(value) for name, value in metrics.items()}
            except (AttributeError, TypeError, ValueError, RuntimeError):
                raise RunError(
                    f"{where}: learn gave {metrics!r}. Return a dict of numbers, a list of such "
                    "dicts, or None."
                ) from None
            for name, value in numbers.items():
                if not math.isfinite(value):
                    raise RunError(
                        f"{where}: its {name} is {value}, so learning has broken down. A lower lr, "
                        "or smaller rewards and observations, may help."
                    )
                self.metric_means.add(name, value)

    def absorb(self, packed: Mapping[int, Sequence[PackedDecisions | None]], ticks: float) -> None:
        # Source 0 is the team's own decisions. The others, which it watched, add no ticks.
        for source, ledgers in packed.items():
            decisions = [ledger.unpacked() if ledger else None for ledger in ledgers]
            self._call("add", decisions, ticks if source == 0 else 0.0)

    def note_masks(self, agents: set[int]) -> None:
        self.masked_agents |= agents
        self._not_yet_masked -= agents

    def request_weights(self, known_updates: int | None) -> None:
        weights = None if known_updates == self.updates else self._call("acting_weights")
        self._answer = PolicyWeights(self.updates, weights)

    def refresh(self, policy_weights: PolicyWeights) -> None:
        """Act with a learner's published weights from now on."""
        self.updates = policy_weights.updates
        self._call("refresh", policy_weights.weights)

    def rejoin(self) -> None:
        """Tell a team that was restored to an earlier step to skip the updates of the gap."""
        self._call("rejoin")

    def finish_learning(self) -> None:
        self._call("finish_learning")

    def notify(self, event: Event) -> None:
        self._set_clock(event.clock)
        self._call("on_event", replace(event, clock=self.context.clock))

    def metrics(self, clock: Clock) -> dict[str, float]:
        self._set_clock(clock)
        metrics = self.metric_means.drain()
        metrics |= {
            name: schedule(self.context.clock) for name, schedule in self._schedules.items()
        }
        metrics |= getattr(self.team, "counts", {})
        if self.traits.learns:
            metrics["updates"] = self.updates
        return metrics

    def snapshot(self) -> Snapshot | None:
        recipe = self.recipe
        team = self.team
        if hasattr(team, "snapshot"):
            return replace(team.snapshot(), test_mode=recipe.test_mode)
        if self.traits.handles_tests or (self.traits.learns and not self.traits.has_weights):
            return None
        raw_weights = self._call("weights") if hasattr(team, "weights") else {}
        if not isinstance(raw_weights, Mapping):
            raise RunError(f"Team {recipe.name}: its weights must be a dict of arrays, by name.")
        weights = {name: np.array(value) for name, value in raw_weights.items()}
        for name, array in weights.items():
            if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
                raise RunError(
                    f"Team {recipe.name} at step {self.context.clock.steps:,}: its weight {name} "
                    "is not an array of finite numbers."
                )
        algorithm, params = self._stored_as
        return Snapshot(
            anchored(algorithm),
            with_files_anchored(params),
            weights,
            recipe.test_mode,
            self.spec.describe(),
            masked_agents=self._trained_with_masks(),
        )

    def _trained_with_masks(self) -> tuple[int, ...]:
        """Until its first update, a team has the policy that it loaded."""
        loaded = self.recipe.loaded
        inherited = loaded.masked_agents if loaded and not self.updates else ()
        if loaded and inherited and not loaded.is_for(self.spec):  # its columns are another team's
            inherited = tuple(range(len(self.spec.agents)))
        return tuple(sorted({*self.masked_agents, *inherited}))

    @cached_property
    def _stored_as(self) -> tuple[str, Mapping[str, Any]]:
        """The class and the parameters that play the team's policy."""
        as_configured = self.recipe.options.algorithm, self.recipe.params.values
        return built_in_player(self.team, self.recipe.params) or as_configured

    def test_copy(self, copies: int) -> "InlineHost":
        if self.traits.tested_live:
            return self
        context = self.recipe.context(copies, test=True)
        global_generators = GlobalGenerators(self.recipe.seed, "test", self.recipe.name)
        if hasattr(self.team, "policy"):
            team: Any = PolicyTeam(context, self._call("policy"))
        else:
            snapshot = self.snapshot()
            assert snapshot is not None
            with global_generators:
                team = snapshot.restore(context)
        frozen_copy = InlineHost(self.recipe, context, team, global_generators)
        frozen_copy._start_partners(test=True)
        frozen_copy.updates = self.updates
        frozen_copy.traits = frozen_copy.traits._replace(reads_state=self.traits.reads_state)
        return frozen_copy

    def change_game(self, recipe: Recipe, is_trial: bool = False) -> list[str]:
        if not needs_successor(self, recipe):
            self._play_on(recipe, is_trial)
            return []
        successor = InlineHost.start(recipe, self.context.copies, test=False)
        with closing(InlineHost.start(self.recipe, self.context.copies, test=False)) as untrained:
            lines = transfer_learner(self, untrained, successor)
        if is_trial:
            successor.close()
        else:
            self._become(successor)
        return lines

    def _play_on(self, recipe: Recipe, is_trial: bool) -> None:
        """The team stays as it is. Its partners are built anew, as a script is of one game."""
        if is_trial:
            if recipe.partners is not None:
                InlineHost.start(recipe, 1, test=True).close()
            return
        earlier_partners = self.partners
        self.recipe = recipe
        self.context.others = recipe.others
        self._start_partners(test=False)
        if self.partners and earlier_partners:
            self.partners.continue_draws_of(earlier_partners)

    def _become(self, successor: "InlineHost") -> None:
        """Host the successor's team, which goes on with this one's counts and random streams."""
        self.close()
        successor.rng.bit_generator.state = self.rng.bit_generator.state
        successor.updates = self.updates
        successor.metric_means = self.metric_means
        successor._global_generators = self._global_generators
        if successor.partners and self.partners:
            successor.partners.continue_draws_of(self.partners)
        if self.masked_agents:  # the columns are those of other agents
            successor.note_masks(maskable_agents(successor.spec))
        vars(self).update(vars(successor))

    def capture(self, replays: bool) -> Any:
        return capture(self, replays)

    def restore(self, data: Any) -> list[str]:
        lost: list[str] = []
        restore(self, data, lost)
        return [path.removeprefix(".team.") for path in lost]

    def close(self) -> None:
        self._call("close")

    def _set_clock(self, clock: Clock) -> None:
        # A team learns after one tick, and acts on the next, at the same time on the run's clock.
        if clock is not self._run_clock or self.updates != self.context.clock.updates:
            self._run_clock = clock
            self.context.clock = Clock(clock.steps, clock.episodes, self.updates, clock.budget)

    def _call(self, method: str, *arguments: object) -> Any:
        """Call a method of the team, if it has it, and collect the metrics that it logged."""
        call = getattr(self.team, method, None)
        if call is None:
            return None
        generators = None if self._is_built_in_call(method) else self._global_generators
        try:
            if generators is None and self.recipe.timeout is None:
                result = call(*arguments)
            else:
                with generators or NO_TIME_LIMIT, time_limit(self.recipe.timeout):
                    result = call(*arguments)
        except RunnerError:
            raise
        except Exception as error:
            steps = self.context.clock.steps
            error.add_note(f"In {method} of team {self.recipe.name}, at step {steps:,}.")
            raise
        while self.context.logged:
            self.metric_means.add(*self.context.logged.pop())
        return result

    def _is_built_in_call(self, method: str) -> bool:
        """Whether a user's subclass is sure to run none of its own code in this call."""
        if not self._has_built_in_ticks:
            return False
        return method in ("act", "observe") or (method == "learn" and awaits_rollout(self.team))


def _number(value: Any) -> float:
    return float(value.item() if hasattr(value, "item") else value)  # a loss may have a gradient
