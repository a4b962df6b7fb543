"""A flow's pools, and the payoff table of the matches between their members."""

from collections.abc import Mapping, Sequence
from typing import Any

from runner.config.params import Entry
from runner.core.stored import stored
from runner.engine.match_worker import play, start_match_workers
from runner.engine.players import describe_transfers, find_players
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.engine.testing import Tester
from runner.populations.payoffs import Match, Payoffs, Profile
from runner.reporting.tables import margin, write_csv
from runner.state.snapshot import Snapshot
from runner.storage.pools import Pool


@stored("matches", pools="pools", payoffs="payoffs")
class Matches:
    """Plays matches between members of the pools, here or on Ray, and keeps their payoffs.

    `pools` has a pool for each team, in the game's order; teams may share one. Every match starts
    from the random streams of a test, so its result depends on its players alone.
    """

    def __init__(self, setup: Setup, pools: Mapping[str, Pool], tester: Tester) -> None:
        self.setup = setup
        self.pools = pools
        self.tester = tester
        self.payoffs = Payoffs(self._play_profiles)
        self.match_workers: Any = None  # a `WorkerPool`, if Ray actors play the matches
        self.steps = 0  # of the last call of `play`

    def start_workers(self, actors: int) -> None:
        """Start the Ray actors, if any. Call it after `add_players`, so their files go along."""
        self.match_workers = start_match_workers(self.tester, actors) if actors else None

    def add_players(self, entries: Sequence[Entry], key: str) -> None:
        """Add the players that the config lists. A resumed run loads its stored copies of them."""
        if self.setup.resumed and self.setup.resumed.checkpoints.exist():
            for pool in self._distinct_pools():
                pool.restore_listed()
                self.setup.listed_policies += pool.members
            return
        players = find_players(entries, self.setup.recipes, key)
        self.setup.listed_transfers += describe_transfers(players, self.setup.recipes)
        for name, seats in players:
            # A pool that serves several seats gets each of the player's different policies once.
            distinct = {
                (self.pools[team], snapshot.sha256()): snapshot for team, snapshot in seats.items()
            }
            for (pool, _), snapshot in distinct.items():
                pool.add(snapshot, name, source=snapshot.source)
                self.setup.listed_policies.append(snapshot)

    def play(self, lineups: Sequence[Sequence[Snapshot]]) -> list[Match]:
        """Play a match for each line-up, which has a policy for each team."""
        if self.match_workers is None:
            results = [play(self.tester, lineup) for lineup in lineups]
        else:
            results = self.match_workers.map([("play", lineup) for lineup in lineups])
        self.steps = sum(result.steps for result in results)
        return [Match.of(list(result.metrics.values())) for result in results]

    def write(self, run: Run) -> None:
        """Write the pools' new members, and matches.csv."""
        for pool in self._distinct_pools():
            pool.write(run.folder, run.origin_of(pool.team, self.setup.recipes[pool.team].spec))
        columns = "member", "name", "return", "margin", "win_rate"
        header = ["episodes", *(f"{team}/{column}" for team in self.pools for column in columns)]
        rows = []
        for profile, match in sorted(self.payoffs.matches.items()):
            row: list[object] = [match.episodes]
            for seat, (pool, member) in enumerate(zip(self.pools.values(), profile, strict=True)):
                error = margin(match.variances[seat], match.episodes)
                row += [member, pool.name(member), match.returns[seat], error, match.wins[seat]]
            rows.append(row)
        write_csv(run.folder.path / "matches.csv", [header, *rows])

    def _distinct_pools(self) -> list[Pool]:
        return list(dict.fromkeys(self.pools.values()))

    def _play_profiles(self, profiles: list[Profile]) -> list[Match]:
        lineups = []
        for profile in profiles:
            seats = zip(self.pools.values(), profile, strict=True)
            lineups.append([pool.members[member] for pool, member in seats])
        return self.play(lineups)
