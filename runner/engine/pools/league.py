"""The base of self-play and PSRO: learners that train against pools of frozen policies."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from runner.config.params import Entry
from runner.config.ranges import Many, MatchSize
from runner.core.errors import InputError
from runner.core.stored import stored
from runner.data.episodes import Episodes
from runner.engine.hosts.frozen_team import FrozenTeam
from runner.engine.hosts.protocol import Host, TeamHandle
from runner.engine.hosts.recipe import Recipe
from runner.engine.params import TrainingParams
from runner.engine.pools.league_games import LeagueGames
from runner.engine.pools.matches import Matches
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.engine.training import TrainingFlow
from runner.state.snapshot import Snapshot
from runner.storage.pools import Pool


@dataclass(frozen=True)
class LeagueParams(TrainingParams):
    """The keys of conf/base/league.yaml."""

    members: tuple[Entry, ...]
    match_episodes: MatchSize
    match_envs: Many | None


P = TypeVar("P", bound=LeagueParams)


@stored("league", matches="matches")
class League(TrainingFlow[P]):
    """The base of a flow in which each learning team trains in its own `LeagueGames`.

    With `shared`, the first team's learner and pool serve all teams. A pool begins with the members
    that the config lists, followed by the one from `_initial_member`.
    """

    def __init__(self, setup: Setup, params: P, shared: bool, metric: str) -> None:
        self.setup = setup
        self.params = params
        recipes = list(setup.recipes.values())
        if len(recipes) < 2:
            raise InputError(
                "This flow needs several teams, and the game has one. Set env.teams, or use "
                "flow=train_test."
            )
        if shared:  # the game's state does not tell which seat the learner is in
            spec_without_state = replace(recipes[0].spec, state_space=None)
            recipes = [replace(recipes[0], spec=spec_without_state)]
        started = setup.start_teams(params.envs, params.timeout, recipes=recipes)
        if not any(host.traits.learns for host in started.values()):
            raise InputError("No team learns. Pick a learner, or compare with flow=tournament.")

        self.pools = self._make_pools(recipes)
        copies = params.match_envs or params.envs
        self.matches = Matches(
            setup, self.pools, params.match_episodes, copies, params.workers, params.timeout
        )
        self.matches.add_players(params.members, "flow.members")
        self._add_initial_members(started)

        handles = self._make_handles(started, shared)
        self.league_games = {
            team: handle for team, handle in handles.items() if isinstance(handle, LeagueGames)
        }
        self._prepare()
        super().__init__(setup, params, handles, metric)
        self.matches.start_workers(params.actors)
        self.platforms = [games.platform for games in self.league_games.values()]

    def _make_pools(self, recipes: Sequence[Recipe]) -> dict[str, Pool]:
        """A pool for every team. Those that are not in `recipes` share the first one's."""
        pools = {
            recipe.name: Pool(recipe.name, recipe.options.test_mode or "sample", self.setup.resumed)
            for recipe in recipes
        }
        first_pool = pools[recipes[0].name]
        return {team: pools.get(team, first_pool) for team in self.setup.recipes}

    def _add_initial_members(self, started: Mapping[str, Host]) -> None:
        """Add a member for each team. One that does not learn needs no host after that."""
        for team, host in started.items():
            untrained = _snapshot_of(host)
            if host.traits.learns:
                snapshot, name = self._initial_member(host.recipe, untrained)
                self.pools[team].add(snapshot, name, steps=0)
            else:
                self.pools[team].add(untrained, host.traits.label)
                self.setup.release(host)

    def _make_handles(self, started: Mapping[str, Host], shared: bool) -> dict[str, TeamHandle]:
        """`LeagueGames` for each team that learns, and a `FrozenTeam` for each of the others."""
        extra_metrics = self.params.extra_metrics(self.setup.spec)
        first_team = next(iter(started))
        handles: dict[str, TeamHandle] = {}
        for team, recipe in self.setup.recipes.items():
            policy = partial(self._policy, team)
            host = started.get(team)
            if host is None:  # the shared learner plays this team too
                traits = started[first_team].traits._replace(label=f"as {first_team}")
                handles[team] = FrozenTeam(recipe, policy, traits)
            elif host.traits.learns:
                handles[team] = LeagueGames(
                    self.setup, self.params, host, self.pools, policy, extra_metrics, rotated=shared
                )
            else:
                handles[team] = FrozenTeam(recipe, policy, host.traits)
        return handles

    @abstractmethod
    def _prepare(self) -> None:
        """Set up what depends on `pools` and `league_games`. It precedes the base's `__init__`."""

    @abstractmethod
    def _initial_member(self, recipe: Recipe, untrained: Snapshot) -> tuple[Snapshot, str]:
        """The first member that a learning team adds to its pool, and that member's name."""

    @abstractmethod
    def _policy(self, team: str) -> Snapshot:
        """The policy that is stored and tested for a team."""

    @abstractmethod
    def _learner_progress(self, run: Run, steps: int) -> float:
        """The fraction of its budget that a learner has spent after `steps`, for its schedules."""

    def run(self, run: Run) -> None:
        self.matches.write(run)
        super().run(run)

    def _train(self, league_games: Sequence[LeagueGames], run: Run) -> list[Episodes | None]:
        """Play a tick for each learner, and let them learn. Returns each one's ended episodes."""
        ended = []
        for games in league_games:
            before = run.clock
            ended.append(self._tick(games.platform, games.clock, run, [games.name]))
            games.advance_clock(
                steps=run.clock.steps - before.steps,
                episodes=run.clock.episodes - before.episodes,
                progress=partial(self._learner_progress, run),
            )
        if self.learn_cadence.due(run.clock, 0):
            for games in league_games:
                games.learner.learn(games.clock)
            run.stopwatch.lap("learning")
        return ended


def _snapshot_of(host: Host) -> Snapshot:
    snapshot = host.snapshot()
    if snapshot is None:
        recipe = host.recipe
        raise InputError(
            f"{recipe.params.key_of('algorithm')}={recipe.options.algorithm} cannot be frozen, so "
            "it cannot join a pool. Give it weights and load_weights, or use flow=train_test."
        )
    return snapshot
