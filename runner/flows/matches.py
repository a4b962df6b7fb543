"""The pools of a flow, and the table of what their members score against each other."""

from collections.abc import Iterable, Mapping, Sequence

from runner.core.clock import Clock
from runner.core.params import Entry
from runner.core.snapshot import Snapshot
from runner.flows.arena import Arena
from runner.flows.players import find_players
from runner.flows.run import Run
from runner.flows.testing import Tester
from runner.hosts.stand_in import StandIn
from runner.populations.payoffs import Match, Payoffs, Profile
from runner.reporting.tables import margin, write_csv
from runner.storage.pools import Pool


class Matches:
    """`pools` has one for each team, in the game's order; teams may share one.

    Every match is played from the streams of a test, so it depends on its players alone.
    """

    kept = ("pools", "payoffs")

    def __init__(self, arena: Arena, pools: Mapping[str, Pool], tester: Tester) -> None:
        self.arena, self.pools, self.tester = arena, pools, tester
        self.payoffs = Payoffs(self._play_profile)

    def admit(self, entries: Sequence[Entry], key: str) -> None:
        """Add the players that the config lists. A resumed run has its own copies of them."""
        if self.arena.resumed and self.arena.resumed.checkpoints.exist():
            for pool in dict.fromkeys(self.pools.values()):
                pool.recall_listed()
            return
        for name, seats in find_players(entries, self.arena.recipes, key):
            # A pool that serves several seats gets each of the player's different policies.
            joining = {(self.pools[team], own.sha256()): own for team, own in seats.items()}
            for (pool, _), snapshot in joining.items():
                pool.add(snapshot, name, source=snapshot.source)

    def play(self, snapshots: Iterable[Snapshot]) -> Match:
        pairs = zip(self.arena.recipes.items(), snapshots, strict=True)
        teams = {name: StandIn.of(recipe, own) for (name, recipe), own in pairs}
        return Match.of(list(self.tester.figures(teams, Clock(budget=1.0)).values()))

    def store(self, run: Run) -> None:
        """Write the new members, and the table."""
        for pool in dict.fromkeys(self.pools.values()):
            pool.write(run.folder, run.origin_of(pool.team, self.arena.recipes[pool.team].spec))
        columns = "member", "name", "return", "margin", "win_rate"
        rows: list[list[object]] = []
        for profile, match in sorted(self.payoffs.matches.items()):
            rows.append([match.episodes])
            for seat, (pool, member) in enumerate(zip(self.pools.values(), profile, strict=True)):
                spread = margin(match.variances[seat], match.episodes)
                rows[-1] += member, pool.name(member), match.returns[seat], spread, match.wins[seat]
        heading = ["episodes", *(f"{team}/{name}" for team in self.pools for name in columns)]
        write_csv(run.folder.path / "matches.csv", [heading, *rows])

    def _play_profile(self, profile: Profile) -> Match:
        return self.play(p.members[i] for p, i in zip(self.pools.values(), profile, strict=True))
