"""Policy-space response oracles (Lanctot et al. 2017).

In each round, every learning team trains a response to the others' mixtures, and adds it to its
pool. The new entries of the payoff table are played, and a solver gives the next mixtures.
"""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Le

from runner.config.needs import Need, Needs
from runner.config.params import Entry, build, resolve_entry, show
from runner.config.ranges import MAX_MEMBERS, Count, Fraction
from runner.core.clock import Trigger
from runner.core.errors import InputError, ParamError, RunError
from runner.core.stored import stored
from runner.core.trees import Array
from runner.engine.hosts.recipe import Recipe
from runner.engine.pools.league import League, LeagueParams
from runner.engine.pools.league_games import LeagueGames
from runner.engine.pools.players import SCRIPTED
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.parallel import watchdog
from runner.populations.mixture import mixture_snapshot
from runner.populations.solvers import expected_payoffs
from runner.reporting.tables import write_csv
from runner.state.snapshot import Snapshot

AUTO_CHECKS = 10  # of an oracle's return, with flow.oracle_check_every=auto
SUPPORT_THRESHOLD = 1e-3  # a member with a higher probability counts toward a mixture's support

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PSROParams(LeagueParams):
    """The keys of conf/flow/psro.yaml."""

    rounds: Annotated[Count, Le(MAX_MEMBERS)]
    min_gain: float
    patience: Count | None
    solver: Entry
    uniform_share: Fraction
    warm_start: bool
    oracle_steps: Count
    oracle_target: float | None
    oracle_patience: Count | None
    oracle_check_every: Count | Literal["auto"]

    NEEDS: ClassVar[Needs] = (
        Need("min_gain", "a flow.patience", lambda params, _: params.patience),
        Need(
            "oracle_check_every",
            "flow.oracle_target or flow.oracle_patience",
            lambda params, _: params.oracle_target is not None or params.oracle_patience,
        ),
    )

    @property
    def goal(self) -> tuple[float | None, ...]:
        return *super().goal, self.rounds, self.min_gain, self.patience

    def oracle_progress(self, steps: int) -> float:
        """The fraction of its budget that an oracle has spent after `steps`."""
        return min(steps / self.oracle_steps, 1.0)

    def check_budget(self) -> None:
        """`rounds` is always a budget."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.actors and (self.train_after, self.train_every, self.unit) != (0, 1, "steps"):
            raise ParamError(
                "actors", "trains oracles apart, so it takes no train_after, train_every or unit"
            )


@stored("early_stopping", checks="checks", best="best_return", idle="checks_since_best")
class EarlyStopping:
    """Decides when one oracle has trained enough, from its return at regular checks."""

    def __init__(self, params: PSROParams) -> None:
        self.params = params
        every = params.oracle_check_every
        if every == "auto":
            every = math.ceil(params.oracle_steps / AUTO_CHECKS)
        is_enabled = params.oracle_target is not None or params.oracle_patience is not None
        self.checks = Trigger(every, every if is_enabled else 0)
        self.best_return: float | None = None
        self.checks_since_best = 0

    def should_stop(self, mean_return: float) -> bool:
        """Record the return at a check, and say whether the oracle stops."""
        if self.best_return is None or mean_return > self.best_return:
            self.best_return = mean_return
            self.checks_since_best = 0
        else:
            self.checks_since_best += 1
        target = self.params.oracle_target
        reached_target = target is not None and mean_return >= target
        return reached_target or self.checks_since_best == self.params.oracle_patience


@stored(
    "psro",
    solver="solver",
    meta_strategies="meta_strategies",
    rounds="rounds",
    gains="gains",
    training="training_teams",
    early_stopping="early_stopping",
)
class PSRO(League[PSROParams]):
    """A team's oracle is its learner in one round. The run stores and tests the mixtures."""

    def __init__(self, setup: Setup, params: PSROParams) -> None:
        factory, section = resolve_entry(params.solver, "flow.solver", "algorithm")
        self.solver: Any = build(factory, section)
        if not hasattr(self.solver, "solve"):
            raise InputError(f"flow.solver={show(params.solver)} needs a method solve(payoffs).")
        # Each team's distribution over its pool. Empty until the first table is solved.
        self.meta_strategies: dict[str, Array] = {}
        super().__init__(setup, params, shared=False, metric="nash_conv")

    def _prepare(self) -> None:
        self._disable_nash_conv_if_inexact()
        teams = len(self.pools)
        try:  # so that a solver that cannot take this number of teams refuses it now
            self._call_solver(np.zeros((teams,) + (1,) * teams))
        except RunError as error:
            raise InputError(str(error)) from None
        self.rounds = 0  # that are complete
        self.gains: list[float] = []  # of each round
        self.training_teams: list[str] = []  # whose oracles have not stopped in this round
        self.early_stopping = {team: EarlyStopping(self.params) for team in self.league_games}

    def _disable_nash_conv_if_inexact(self) -> None:
        """NashConv needs exact probabilities from every policy that a mixture can come to hold."""
        exploitability = self.setup.exploitability
        policies = [(team, member) for team, pool in self.pools.items() for member in pool.members]
        policies += [(team, games.learner_snapshot()) for team, games in self.league_games.items()]
        if exploitability is None:
            return
        if any(exploitability.plan(team, policy) is None for team, policy in policies):
            self.setup.exploitability = None

    def run(self, run: Run) -> None:
        run.summary_extras["rounds"] = self.rounds
        if not self.meta_strategies:
            self._update_meta_strategies(run)
            self._test(run, 0)
        self._write_mixtures(run)
        super().run(run)

    def _how_to_continue(self, run: Run) -> str:
        changes = []
        if self._has_stalled():
            changes.append("add flow.patience=null, as it had stopped gaining")
        if self.rounds >= self.params.rounds:
            changes.append("raise flow.rounds")
        if changes:
            return f"To continue, {', and '.join(changes)}."
        return super()._how_to_continue(run)

    def conclude(self) -> float | None:
        if self.training_teams:
            log.warning(
                "The run has ended within round %s, whose oracles are not in the mixtures. Resume "
                "it with a larger budget, or lower flow.oracle_steps.",
                self.rounds + 1,
            )
        return super().conclude()

    def _initial_member(self, recipe: Recipe, untrained: Snapshot) -> tuple[Snapshot, str]:
        if recipe.loaded is not None:
            return untrained, "loaded"
        return Snapshot(SCRIPTED["random"], {}, {}, "sample", untrained.groups), "random"

    def _policy(self, team: str) -> Snapshot:
        pool = self.pools[team]
        uniform = np.full(len(pool), 1 / len(pool))
        return mixture_snapshot(
            pool.members, self.meta_strategies.get(team, uniform), pool.test_mode
        )

    def _learner_progress(self, run: Run, steps: int) -> float:
        return self.params.oracle_progress(steps)

    def _progress(self, run: Run) -> float:
        if self._has_stalled():
            return 1.0
        round_progress = 0.0
        if self.training_teams:
            oracle_progress = [
                games.clock.budget if team in self.training_teams else 1
                for team, games in self.league_games.items()
            ]
            round_progress = fmean(oracle_progress)
        progress_in_rounds = (self.rounds + round_progress) / self.params.rounds
        return min(max(super()._progress(run), progress_in_rounds), 1.0)

    def _has_stalled(self) -> bool:
        """Whether none of the last `patience` rounds has gained more than `min_gain`."""
        patience = self.params.patience
        if not patience or self.rounds < patience:
            return False
        return max(self.gains[-patience:]) <= self.params.min_gain

    def _advance(self, run: Run) -> None:
        if not self.training_teams:
            self._begin_round()
        league_games = [self.league_games[team] for team in self.training_teams]
        if self.params.actors:
            self._train_on_actors(league_games, run)
        else:
            self._train(league_games, run)
        self.training_teams = [team for team in self.training_teams if not self._oracle_stops(team)]
        if not self.training_teams:
            self._end_round(run)

    def _train_on_actors(self, league_games: list[LeagueGames], run: Run) -> None:
        """Send each oracle's state to `MatchWorker.train`, and restore the state that returns."""
        run.stopwatch.start()
        params = self.params
        steps_left_each = ((params.steps or math.inf) - run.clock.steps) / len(league_games)
        calls = []
        for games in league_games:
            next_check = self.early_stopping[games.name].checks.next
            until = min(params.oracle_steps, next_check, games.clock.steps + steps_left_each)
            state = games.capture(replays=True)
            calls.append(("train", params, games.learner.recipe, self.pools, state, until))
        assert self.matches.match_workers is not None
        results = self.matches.match_workers.map(calls)
        for games, (state, episode_metrics, experience) in zip(league_games, results, strict=True):
            before = games.clock
            games.restore(state)
            games.platform.after_restore()
            self.episode_metrics[games.name].take(episode_metrics)
            self._merge_experience(games.name, experience)
            steps = run.clock.steps + games.clock.steps - before.steps
            episodes = run.clock.episodes + games.clock.episodes - before.episodes
            run.clock = self.horizon.clock(steps, episodes, run.seconds)
        run.stopwatch.lap("waiting")

    def _begin_round(self) -> None:
        params = self.params
        probabilities = {
            team: (1 - params.uniform_share) * strategy + params.uniform_share / len(strategy)
            for team, strategy in self.meta_strategies.items()
        }
        for team, games in self.league_games.items():
            if self.rounds:
                warm_start = self.pools[team].members[-1] if params.warm_start else None
                games.replace_learner(f"round {self.rounds + 1}", warm_start)
            games.set_opponent_probabilities(probabilities)
            self.early_stopping[team] = EarlyStopping(params)
        self.training_teams = list(self.league_games)

    def _oracle_stops(self, team: str) -> bool:
        """Whether the oracle has spent its budget, or stops early after a match at a check."""
        games = self.league_games[team]
        early_stopping = self.early_stopping[team]
        if games.clock.budget >= 1:
            return True
        if not early_stopping.checks.due(games.clock.steps):
            return False
        oracle = self.pools[team].as_member(games.learner_snapshot())
        lineup = [oracle if other == team else self._policy(other) for other in self.pools]
        (match,) = self.matches.play([lineup])
        seat = list(self.pools).index(team)
        return early_stopping.should_stop(float(match.returns[seat]))

    def _end_round(self, run: Run) -> None:
        """Add the oracles to the pools, solve the larger table, and test the new mixtures."""
        self._finish_learning(run, list(self.league_games.values()))
        self.rounds += 1
        for team, games in self.league_games.items():
            self.pools[team].add(
                games.learner_snapshot(),
                f"round {self.rounds}",
                steps=run.clock.steps,
                oracle_steps=games.clock.steps,
            )
        previous_strategies = self.meta_strategies
        table = self._update_meta_strategies(run)
        self.gains.append(self._gain(table, previous_strategies))

        metrics = {"psro/rounds": float(self.rounds), "psro/gain": self.gains[-1]}
        for team, strategy in self.meta_strategies.items():
            metrics[f"psro/{team}/support"] = float((strategy > SUPPORT_THRESHOLD).sum())
        run.record(metrics)
        run.summary_extras["rounds"] = self.rounds
        self._log(run)
        self._test(run, self._progress(run))
        if self._has_stalled():
            run.terminal.say(f"No response has gained in {self.params.patience} rounds.")

    def _gain(self, table: Array, previous_strategies: Mapping[str, Array]) -> float:
        """How much more the new responses get than their teams' previous mixtures, in total.

        Both play against the other teams' previous mixtures.
        """
        strategies = []
        for team in self.pools:
            new_members = 1 if team in self.league_games else 0
            strategies.append(np.pad(previous_strategies[team], (0, new_members)))
        gains = []
        for seat, team in enumerate(self.pools):
            if team in self.league_games:
                member_returns = expected_payoffs(table, seat, strategies)
                gains.append(member_returns[-1] - member_returns @ strategies[seat])
        return float(sum(gains))

    def _update_meta_strategies(self, run: Run) -> Array:
        """Complete and solve the payoff table `[teams, *pool sizes]`, and return it."""
        table = self.matches.payoffs.table([len(pool) for pool in self.pools.values()])
        self.meta_strategies = dict(zip(self.pools, self._call_solver(table), strict=True))
        self.matches.write(run)
        self._write_mixtures(run)
        return table

    def _write_mixtures(self, run: Run) -> None:
        rows = [
            (team, member, self.pools[team].name(member), probability)
            for team, strategy in self.meta_strategies.items()
            for member, probability in enumerate(strategy)
        ]
        write_csv(run.folder.path / "mixtures.csv", [("team", "member", "name", "chance"), *rows])

    def _call_solver(self, table: Array) -> list[Array]:
        """The solver's distribution over each team's members, checked and normalised."""
        with watchdog.patience():
            solution = self.solver.solve(table.copy())
        try:
            strategies = [np.asarray(strategy, float) for strategy in solution]
        except (TypeError, ValueError):
            strategies = []
        shapes = [strategy.shape for strategy in strategies]
        expected_shapes = [(members,) for members in table.shape[1:]]
        if shapes != expected_shapes or not all(map(_is_distribution, strategies)):
            raise RunError(
                f"flow.solver={show(self.params.solver)} gave {solution!r}. It should give a list "
                "with a distribution over each team's members."
            )
        return [strategy.clip(0) / strategy.clip(0).sum() for strategy in strategies]


def _is_distribution(probabilities: Array) -> bool:
    return bool(probabilities.min() > -1e-9 and abs(probabilities.sum() - 1) < 1e-4)
