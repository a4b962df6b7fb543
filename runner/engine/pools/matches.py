"""A flow's pools, and the payoff table of the matches between their members."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from runner.config.params import Entry
from runner.core.stored import stored
from runner.data.episodes import NO_EXTRA_METRICS
from runner.engine.evaluation.testing import Tester
from runner.engine.pools.match_worker import play, start_match_workers
from runner.engine.pools.players import add_players, restore_players
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.populations.payoffs import Match, Payoffs, Profile
from runner.reporting.tables import write_csv
from runner.state.snapshot import Snapshot
from runner.storage.pools import Pool

if TYPE_CHECKING:
    from runner.parallel.cluster.worker_pool import WorkerPool


@stored("matches", pools="pools", payoffs="payoffs")
class Matches:
    """Plays matches between members of the pools, here or on Ray, and keeps their payoffs.

    `pools` has a pool for each team, in the game's order; teams may share one. Every match starts
    from the random streams of a test, so its result depends on its players alone.
    """

    def __init__(
        self,
        setup: Setup,
        pools: Mapping[str, Pool],
        episodes: int,
        copies: int,
        workers: int,
        timeout: float | None,
    ) -> None:
        self.setup = setup
        self.pools = pools
        self.tester = Tester(setup, {}, episodes, copies, NO_EXTRA_METRICS, workers, timeout)
        self.payoffs = Payoffs(self._play_profiles)
        self.match_workers: WorkerPool | None = None  # if Ray actors play the matches
        self.actors = 0
        self.steps = 0  # of the last call of `play`

    def start_workers(self, actors: int) -> None:
        """Start the Ray actors, if any. Call it after `add_players`, so their files go along."""
        self.actors = actors
        self.match_workers = start_match_workers(self.tester, actors) if actors else None

    def add_players(self, entries: Sequence[Entry], key: str) -> None:
        """Add the players that the config lists. A resumed run loads its stored copies of them."""
        if self.setup.resumed and self.setup.resumed.checkpoints.exist():
            restore_players(self.setup, self._distinct_pools())
        else:
            add_players(self.setup, self.pools, entries, key)

    def play(self, lineups: Sequence[Sequence[Snapshot]]) -> list[Match]:
        """Play a match for each line-up, which has a policy for each team."""
        if self.match_workers is None:
            results = [play(self.tester, lineup) for lineup in lineups]
        else:
            results = self.match_workers.map([("play", lineup) for lineup in lineups])
        self.steps = sum(result.steps for result in results)
        return [Match.of(list(result.metrics.values())) for result in results]

    def write_pools(self, run: Run) -> None:
        """Write the pools' new members."""
        for pool in self._distinct_pools():
            pool.write(run.folder, run.origin_of(pool.team, self.setup.recipes[pool.team].spec))

    def write(self, run: Run) -> None:
        """Write the pools' new members, and matches.csv."""
        self.write_pools(run)
        columns = "member", "name", "return", "margin", "win_rate"
        header = ["episodes", *(f"{team}/{column}" for team in self.pools for column in columns)]
        rows = []
        for profile, match in sorted(self.payoffs.matches.items()):
            row: list[object] = [match.episodes]
            for seat, (pool, member) in enumerate(zip(self.pools.values(), profile, strict=True)):
                row += [member, pool.name(member), *match.result(seat)]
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
