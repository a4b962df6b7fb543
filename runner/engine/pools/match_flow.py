"""The base of tournaments and cross-play: flows whose whole work is to play matches."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from runner.config.params import Entry
from runner.config.ranges import FewOrZero, Many, MatchSize, Positive
from runner.core.clock import Clock
from runner.core.errors import InputError
from runner.core.protocols import TestMode
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.interrupts import deferred_interrupts
from runner.engine.pools.matches import Matches
from runner.engine.run import Run
from runner.populations.payoffs import Profile

CHECKPOINT_SECONDS = 30.0
MATCHES_PER_ACTOR = 4  # between two checks for a signal or a due checkpoint


@dataclass(frozen=True)
class MatchFlowParams:
    """The keys that every `MatchFlow` has."""

    players: tuple[Entry, ...]
    test_episodes: MatchSize
    test_mode: TestMode
    envs: Many
    workers: FewOrZero
    timeout: Positive | None


class MatchFlow:
    """A flow of matches between the frozen `flow.players`, in which no team learns.

    A subclass declares `matches` and `rules` with `@stored`, and its `run` calls `_play_all`.
    """

    name: str  # of the flow, for messages

    def __init__(self, matches: Matches, params: MatchFlowParams) -> None:
        self.hosts: dict[str, TeamHandle] = {}
        self.matches = matches
        self.matches.add_players(params.players, "flow.players")
        self._configured_rules = params.test_episodes, params.test_mode
        self.rules = self._configured_rules  # a resume restores those that it began with

    def after_restore(self, run: Run) -> None:
        """Refuse other rules, since the matches that were played are not played again."""
        if self.rules != self._configured_rules:
            raise InputError(
                "flow.test_episodes and flow.test_mode cannot be changed in a resumed "
                f"{self.name}. Start a new one."
            )

    def conclude(self) -> None:
        """It has no objective."""

    def _play_all(self, profiles: Sequence[Profile], run: Run) -> None:
        """Play the matches that are still missing, with checkpoints between them."""
        matches = self.matches
        profiles = list(dict.fromkeys(profiles))
        batch_size = MATCHES_PER_ACTOR * matches.actors or 1
        matches.tester.stopwatch = run.stopwatch
        run.stopwatch.start()
        next_checkpoint = -math.inf
        with deferred_interrupts() as signals:
            for start in range(0, len(profiles), batch_size):
                if signals or time.monotonic() >= next_checkpoint:
                    self._checkpoint(run)
                    next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
                if signals:
                    raise KeyboardInterrupt
                matches.payoffs.fill(profiles[start : start + batch_size])
                played = len(matches.payoffs.matches)
                run.clock = Clock(run.clock.steps + matches.steps, played * matches.tester.episodes)
                if matches.actors:
                    run.stopwatch.lap("waiting")
                run.show_progress(played / len(profiles))
            self._checkpoint(run)

    def _checkpoint(self, run: Run) -> None:
        self.matches.write(run)
        run.checkpoint(self, keep=2, replays=False)
