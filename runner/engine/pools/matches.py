"""A flow's pools, and the payoff table of the matches between their members."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from runner.config.params import Entry
from runner.core.clock import Clock
from runner.core.errors import InputError
from runner.core.stored import stored
from runner.engine.evaluation.testing import Tester
from runner.engine.interrupts import deferred_interrupts
from runner.engine.pools.match_worker import play, start_match_workers
from runner.engine.pools.players import describe_transfers, find_players
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.populations.payoffs import Match, Payoffs, Profile
from runner.reporting.tables import margin, write_csv
from runner.state.snapshot import Snapshot
from runner.storage.pools import Pool

CHECKPOINT_SECONDS = 30.0
MATCHES_PER_ACTOR = 4  # between two checks for a signal or a due checkpoint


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
        self._actors = 0
        self.steps = 0  # of the last call of `play`

    def start_workers(self, actors: int) -> None:
        """Start the Ray actors, if any. Call it after `add_players`, so their files go along."""
        self._actors = actors
        self.match_workers = start_match_workers(self.tester, actors) if actors else None

    def add_players(self, entries: Sequence[Entry], key: str) -> None:
        """Add the players that the config lists. A resumed run loads its stored copies of them."""
        if self.setup.resumed and self.setup.resumed.checkpoints.exist():
            for pool in self._distinct_pools():
                pool.restore_listed()
                self.setup.listed_policies += pool.members
            return
        recipes = {team: self.setup.recipes[team] for team in self.pools}
        players = find_players(entries, recipes, key)
        self.setup.listed_transfers += describe_transfers(players, recipes)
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

    def play_all(self, profiles: Sequence[Profile], run: Run, flow: Any) -> None:
        """As the whole work of `flow`: play the missing matches, with checkpoints between them."""
        profiles = list(dict.fromkeys(profiles))
        batch_size = MATCHES_PER_ACTOR * self._actors or 1
        self.tester.stopwatch = run.stopwatch
        run.stopwatch.start()
        next_checkpoint = -math.inf
        with deferred_interrupts() as signals:
            for start in range(0, len(profiles), batch_size):
                if signals or time.monotonic() >= next_checkpoint:
                    self._checkpoint(run, flow)
                    next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
                if signals:
                    raise KeyboardInterrupt
                self.payoffs.fill(profiles[start : start + batch_size])
                episodes = len(self.payoffs.matches) * self.tester.episodes
                run.clock = Clock(run.clock.steps + self.steps, episodes)
                if self.match_workers:
                    run.stopwatch.lap("waiting")
                run.show_progress(len(self.payoffs.matches) / len(profiles))
            self._checkpoint(run, flow)

    def _checkpoint(self, run: Run, flow: Any) -> None:
        self.write(run)
        run.checkpoint(flow, keep=2, replays=False)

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


def refuse_new_rules(restored: object, configured: object, flow_name: str) -> None:
    """At a resume, since the matches that were played are not played again."""
    if restored != configured:
        raise InputError(
            f"flow.test_episodes and flow.test_mode cannot be changed in a resumed {flow_name}. "
            "Start a new one."
        )
