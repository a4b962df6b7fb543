"""Plays test episodes with frozen teams, on game copies and random streams of their own."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from runner.core.clock import Clock
from runner.core.seeds import stream
from runner.core.stopwatch import Stopwatch
from runner.data.episodes import InfoFigure, Means
from runner.flows.arena import Arena
from runner.hosts.protocol import Host
from runner.hosts.shared_streams import SharedStreams
from runner.platform import Platform
from runner.storage.recorder import Recorder

Results: TypeAlias = dict[str, dict[str, float]]  # by team and figure


class Tester:
    """Every test starts from the same streams, so two tests differ only by their policies."""

    def __init__(
        self,
        arena: Arena,
        hosts: Mapping[str, Host],
        episodes: int,
        copies: int,
        infos: Sequence[InfoFigure],
        workers: int,
        timeout: float | None,
    ) -> None:
        self.arena, self.hosts, self.episodes, self.infos = arena, hosts, episodes, infos
        live = any(host.traits.tested_live for host in hosts.values())
        self.copies = copies if live else min(copies, episodes)
        self.offered: set[str] = set()  # the infos that the game has given
        self._rng = stream(arena.seed, "test", "game")
        self._game = arena.open_game(self.copies, self._rng, workers, timeout)
        self.timeout = timeout
        self.recorder: Recorder | None = None
        self.stopwatch = Stopwatch()
        self._start = self._rng.bit_generator.state

    def play(self, clock: Clock, report: Callable[[int, int], None] | None = None) -> Results:
        """`report` is told the steps and the episodes played so far, after each tick."""
        with SharedStreams(self.arena.seed, "test"):
            self._rng.bit_generator.state = self._start
            twins = {name: host.twin(self.copies) for name, host in self.hosts.items()}
            given = self._game, self.copies, self.arena.options, twins, self.infos
            platform = Platform(*given, True, self.timeout, self.recorder)
            platform.stopwatch = self.stopwatch
            self.stopwatch.start()
            # Each copy owes a fixed number. To take the first that finish would favour short ones.
            owed = np.bincount(np.arange(self.episodes) % self.copies, minlength=self.copies)
            means, steps = {name: Means() for name in twins}, 0
            platform.reset(clock, live=owed > 0)
            while owed.any():
                platform.parked = owed <= 1
                steps += int(platform.live.sum())
                if (episodes := platform.tick(clock)) is not None:
                    owed[episodes.copy] -= 1
                    for team, figures in episodes.figures.items():
                        means[team].add_all(figures)
                if report:
                    report(steps, self.episodes - int(owed.sum()))
        self.offered |= platform.tally.offered
        return {team: {"episodes": self.episodes} | means[team].drain() for team in twins}
