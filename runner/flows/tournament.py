"""A round-robin tournament of frozen players, in which each plays from every seat."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean
from typing import NamedTuple

import numpy as np

from runner.config.ranges import FewOrZero
from runner.core.errors import InputError, ParamError
from runner.core.stored import stored
from runner.engine.pools.match_flow import MatchFlow, MatchFlowParams
from runner.engine.pools.matches import Matches
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.populations.payoffs import Profile
from runner.populations.ratings import elo
from runner.reporting.standings import Standings
from runner.storage.pools import Pool


@dataclass(frozen=True)
class TournamentParams(MatchFlowParams):
    """The keys of conf/flow/tournament.yaml."""

    actors: FewOrZero


class Pairing(NamedTuple):
    """A match in which `player` has `seat`, and `opponent` has all the other seats."""

    player: str
    opponent: str
    seat: int
    profile: Profile


@stored("tournament", matches="matches", rules="rules")
class Tournament(MatchFlow):
    """Plays every `Pairing` of the players that the config lists, and ranks them."""

    name = "tournament"

    def __init__(self, setup: Setup, params: TournamentParams) -> None:
        if len(setup.recipes) < 2:
            raise InputError(
                "A tournament needs several teams, and the game has one. Set env.teams."
            )
        self.setup = setup
        self.pools = {name: Pool(name, params.test_mode, setup.resumed) for name in setup.recipes}
        matches = Matches(
            setup, self.pools, params.test_episodes, params.envs, params.workers, params.timeout
        )
        super().__init__(matches, params)
        if not self._pairings():
            raise ParamError(
                "players", "should list two or more who can meet, as in [outputs/RUN,random]"
            )
        self.matches.start_workers(params.actors)

    def run(self, run: Run) -> None:
        pairings = self._pairings() + self._mirror_pairings()
        self._play_all([pairing.profile for pairing in pairings], run)
        standings = self._standings()
        standings.write(run.folder.path)
        run.summary_extras["players"] = standings.ratings
        run.terminal.show(*standings.tables())

    def _members_by_player(self) -> dict[str, list[int | None]]:
        """Each player's index in each team's pool; None for a team that it cannot play."""
        members: dict[str, list[int | None]] = {}
        for seat, pool in enumerate(self.pools.values()):
            for member in range(len(pool)):
                indices = members.setdefault(pool.name(member), [None] * len(self.pools))
                indices[seat] = member
        return members

    def _pairings(self) -> list[Pairing]:
        """Those of different players, by which they are ranked."""
        return self._seatings(permutations(self._members_by_player(), 2))

    def _mirror_pairings(self) -> list[Pairing]:
        """The diagonal: one match of each player against itself, seen from every seat."""
        return self._seatings((player, player) for player in self._members_by_player())

    def _seatings(self, pairs: Iterable[tuple[str, str]]) -> list[Pairing]:
        members = self._members_by_player()
        pairings = []
        for player, opponent in pairs:
            for seat, member in enumerate(members[player]):
                lineup = list(members[opponent])
                lineup[seat] = member
                profile = tuple(index for index in lineup if index is not None)
                if len(profile) == len(lineup):  # every seat is filled
                    pairings.append(Pairing(player, opponent, seat, profile))
        return pairings

    def _standings(self) -> Standings:
        pools = list(self.pools.values())
        pairings = self._pairings()
        rated = {each.profile: self.matches.payoffs.matches[each.profile] for each in pairings}
        ratings = elo(rated, lambda seat, member: pools[seat].name(member))
        head_to_head = self._mean_results(pairings)
        metrics = {}
        for name, members in self._members_by_player().items():
            returns = [means[0] for (player, _), means in head_to_head.items() if player == name]
            if not returns:
                continue
            metrics[name] = {"return": fmean(returns), "worst": min(returns), "elo": ratings[name]}
            snapshots = {
                pool.team: None if member is None else pool.members[member]
                for pool, member in zip(pools, members, strict=True)
            }
            if exact := self.setup.evaluate_exactly(snapshots):
                metrics[name]["nash_conv"] = exact.nash_conv
        ranking = sorted(metrics, key=lambda name: -metrics[name]["return"])
        cells = head_to_head | self._mean_results(self._mirror_pairings())
        return Standings({name: metrics[name] for name in ranking}, cells)

    def _mean_results(self, pairings: list[Pairing]) -> dict[tuple[str, str], list[float]]:
        """By player and opponent: the return, its margin and the win rate, averaged over seats."""
        by_seat: dict[tuple[str, str], list[tuple[float, ...]]] = {}
        for player, opponent, seat, profile in pairings:
            result = self.matches.payoffs.matches[profile].result(seat)
            by_seat.setdefault((player, opponent), []).append(result)
        # The seats' matches share their random streams, so averaging does not shrink the margins.
        return {pair: np.mean(results, 0).tolist() for pair, results in by_seat.items()}
