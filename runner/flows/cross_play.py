"""Cross-play: one team is made up of the agents of two frozen players, for every ordered pair."""

import logging
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from runner.config.teams import matches_pattern
from runner.core.clock import Clock
from runner.core.errors import InputError, ParamError, suggest
from runner.core.spec import Spec
from runner.core.stored import stored
from runner.engine.hosts.frozen_team import FrozenTeam
from runner.engine.hosts.partners import check_separable
from runner.engine.hosts.recipe import PartnerPool, Recipe
from runner.engine.pools.match_flow import MatchFlow, MatchFlowParams
from runner.engine.pools.matches import Matches
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.populations.cross_play import MIN_PLAYERS_FOR_INTERVAL, Gap, cross_play_gap
from runner.populations.payoffs import Match, Profile
from runner.reporting.pair_table import PairTable
from runner.reporting.tables import format_number
from runner.storage.pools import Pool

MAX_NAMED_AGENTS = 2  # on an axis of the heat map

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CrossPlayParams(MatchFlowParams):
    """The keys of conf/flow/cross_play.yaml."""

    team: str | None
    row_agents: tuple[str, ...] | None


class MixedMatches(Matches):
    """Matches of one team, whose profile is the member in `row_seats` and the one in the others."""

    def __init__(
        self,
        setup: Setup,
        pool: Pool,
        params: CrossPlayParams,
        row_seats: tuple[int, ...],
        other_teams: dict[str, FrozenTeam],
    ) -> None:
        pools = {pool.team: pool}
        super().__init__(
            setup, pools, params.test_episodes, params.envs, params.workers, params.timeout
        )
        self.pool = pool
        self.row_seats = row_seats
        self.other_teams = other_teams

    def write(self, run: Run) -> None:
        self.write_pools(run)

    def _play_profiles(self, profiles: list[Profile]) -> list[Match]:
        matches = []
        self.steps = 0
        for row, column in profiles:
            teams = self.other_teams | {self.pool.team: self._mixed_team(row, column)}
            in_order = {name: teams[name] for name in self.setup.recipes}
            metrics = self.tester.metrics(in_order, Clock(budget=1.0))
            self.steps += self.tester.steps
            matches.append(Match.of([metrics[self.pool.team]]))
        return matches

    def _mixed_team(self, row: int, column: int) -> FrozenTeam:
        """On the diagonal, one policy plays all agents, as it was trained to."""
        pool = self.pool
        recipe = self.setup.recipes[pool.team]
        if row != column:
            members, names = (pool.members[column],), (pool.name(column),)
            partners = PartnerPool(members, names, self.row_seats, pool.test_mode)
            recipe = replace(recipe, partners=partners)
        return FrozenTeam.of(recipe, pool.members[row])


@stored("cross_play", matches="matches", rules="rules")
class CrossPlay(MatchFlow):
    """Plays a match for each ordered pair of the players, and reports the cross-play gap."""

    name = "cross-play"

    def __init__(self, setup: Setup, params: CrossPlayParams) -> None:
        self.recipe = recipe = _mixed_recipe(setup, params.team)
        self.row_seats = _row_seats(recipe.spec, params.row_agents)
        self.other_teams = {
            name: _fixed_team(setup, other)
            for name, other in setup.recipes.items()
            if name != recipe.name
        }
        self.pool = Pool(recipe.name, params.test_mode, setup.resumed)
        matches = MixedMatches(setup, self.pool, params, self.row_seats, self.other_teams)
        super().__init__(matches, params)
        self._check_players()

    def _check_players(self) -> None:
        if len(self.pool) < 2:
            raise ParamError(
                "players", "should list two or more, as in [outputs/RUN,outputs/OTHER]"
            )
        names_by_hash: dict[str, str] = {}
        for index, member in enumerate(self.pool.members):
            host = FrozenTeam.of(self.recipe, member).test_copy(1)
            check_separable(host.team, member.source)
            host.close()
            name = self.pool.name(index)
            twin = names_by_hash.setdefault(member.sha256(), name)
            if member.weights and twin != name:
                log.warning("%s has the weights of %s, so they are not independent.", name, twin)

    def run(self, run: Run) -> None:
        self._introduce(run)
        profiles = list(product(range(len(self.pool)), repeat=2))
        self._play_all(profiles, run)
        pairs = self._pair_table()
        gap = cross_play_gap(pairs.returns())
        run.summary_extras["cross_play"] = self._summary(pairs, gap)
        self._report(pairs, gap, run)

    def _agents(self, of_row: bool) -> list[str]:
        agents = enumerate(self.recipe.spec.agents)
        return [str(agent) for seat, agent in agents if (seat in self.row_seats) == of_row]

    def _introduce(self, run: Run) -> None:
        row_agents = ", ".join(self._agents(of_row=True))
        column_agents = ", ".join(self._agents(of_row=False))
        run.terminal.say(
            f"In team {self.recipe.name}, a row's player plays {row_agents}, "
            f"and a column's {column_agents}."
        )
        for name, team in self.other_teams.items():
            for line in team.recipe.describe_loaded() or [f"Team {name} is {team.traits.label}."]:
                run.terminal.say(line)

    def _pair_table(self) -> PairTable:
        names = [self.pool.name(member) for member in range(len(self.pool))]
        cells = {}
        for (row, column), match in sorted(self.matches.payoffs.matches.items()):
            cells[names[row], names[column]] = match.result(0)
        return PairTable(names, cells)

    def _summary(self, pairs: PairTable, gap: Gap) -> dict[str, Any]:
        return {
            "team": self.recipe.name,
            "row_agents": self._agents(of_row=True),
            "players": list(pairs.players),
            "returns": pairs.returns().tolist(),
            "self_play_return": gap.self_play,
            "cross_play_return": gap.cross_play,
            "gap": gap.gap,
            "interval": gap.interval,
            "method": "95%, by the jackknife over players, with Student's t",
        }

    def _report(self, pairs: PairTable, gap: Gap, run: Run) -> None:
        if gap.interval is None:
            interval = f"an interval takes {MIN_PLAYERS_FOR_INTERVAL} players"
            method = ""
        else:
            low, high = map(format_number, gap.interval)
            interval = f"95% interval {low} to {high}"
            method = f", by the jackknife over {len(self.pool)} players"
        self_play, cross_play = format_number(gap.self_play), format_number(gap.cross_play)
        means = f"self-play {self_play}, cross-play {cross_play}"
        pairs.write_csv(run.folder.path / "cross_play.csv", column_role="partner")
        pairs.draw(
            run.folder.path / "cross_play.png",
            "the team's return",
            title=f"{means}\ngap {format_number(gap.gap)} ({interval})",
            ylabel=f"plays {_in_short(self._agents(of_row=True))}",
            xlabel=f"plays {_in_short(self._agents(of_row=False))}",
        )
        if pairs.fits_terminal:
            caption = "Returns with 95% intervals, also in cross_play.csv and cross_play.png:"
            run.terminal.show(caption, pairs.table("with", named=True))
        else:
            run.terminal.say("The table is in cross_play.csv and cross_play.png.")
        run.terminal.say(f"Mean return: {means}.")
        run.terminal.say(f"Cross-play gap: {format_number(gap.gap)} ({interval}{method}).")


def _mixed_recipe(setup: Setup, team: str | None) -> Recipe:
    """The recipe of the team that the players make up."""
    large = [name for name, recipe in setup.recipes.items() if len(recipe.spec.agents) > 1]
    if not large:
        raise InputError(
            "Cross-play needs a team of several agents, and the game has none. Agents that were "
            "trained as teams of their own meet in flow=tournament."
        )
    if team is not None and team not in large:
        raise ParamError(
            "team", f"is no team of several agents. {suggest(team, large).rstrip('.')}"
        )
    recipe = setup.recipes[team or large[0]]
    key = recipe.params.key_of("load")
    loading_teams = [each for each in setup.recipes.values() if each.params.key_of("load") == key]
    if recipe.loaded is not None and len(loading_teams) == 1:
        raise InputError(
            f"{key} has no effect: flow.players play team {recipe.name}. List the policy among "
            "them, or set flow.team."
        )
    return recipe


def _row_seats(spec: Spec, patterns: tuple[str, ...] | None) -> tuple[int, ...]:
    """The columns of the agents that a row's player plays."""
    agents = [str(agent) for agent in spec.agents]
    if patterns is None:
        return tuple(range(len(agents) // 2))
    seats: set[int] = set()
    for pattern in patterns:
        matching = {seat for seat, agent in enumerate(agents) if matches_pattern(agent, pattern)}
        if not matching:
            raise ParamError("row_agents", f"has '{pattern}', which is none of {', '.join(agents)}")
        seats |= matching
    if len(seats) in (0, len(agents)):
        raise ParamError("row_agents", f"should name some of {', '.join(agents)}, but not all")
    return tuple(sorted(seats))


def _fixed_team(setup: Setup, recipe: Recipe) -> FrozenTeam:
    """Another team, frozen as the config describes it. It is the same in all matches."""
    name = recipe.name
    host = setup.start_teams(1, None, test=True, recipes=[recipe])[name]
    snapshot = host.snapshot()
    setup.release(host)
    if snapshot is None or (snapshot.weights and recipe.loaded is None):
        raise InputError(
            f"Cross-play needs a fixed policy for team {name}. Add team@{name}=scripted, "
            f"team@{name}=random, or team@{name}=saved {name}.load=RUN."
        )
    return FrozenTeam(recipe, lambda: snapshot, host.traits)


def _in_short(agents: list[str]) -> str:
    more = len(agents) - 1
    return ", ".join(agents) if len(agents) <= MAX_NAMED_AGENTS else f"{agents[0]} and {more} more"
