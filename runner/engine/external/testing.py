"""A test under `env=external`: frozen teams play the next episodes that simulators begin."""

import time
from collections.abc import Mapping

import numpy as np

from runner.core.clock import Clock
from runner.core.trees import Array, Tree, take
from runner.data.trajectories import concatenate
from runner.engine.external.platform import ExternalPlatform
from runner.engine.hosts.protocol import TeamHandle
from runner.serving.inbox import Request

# An episode seems endless beyond this many steps, and this many times the longest whole one.
ENDLESS_STEPS = 5000
ENDLESS_FACTOR = 10


class ExternalTest:
    """One test, which is played beside the training or after it.

    It counts the first `episodes` that begin, since the first that end would be the short ones.
    An episode that is abandoned, or in which a simulator takes over from a learner, is replaced.
    After the training, the test also plays episodes that do not count. To leave those unanswered
    would block a simulator that plays several in turn, and so the test's own.
    """

    def __init__(
        self,
        platform: ExternalPlatform,
        training: ExternalPlatform,
        teams: Mapping[str, TeamHandle],
        episodes: int,
        clock: Clock,
    ) -> None:
        """`platform` has the frozen copies of `teams`."""
        self.platform = platform
        self.episodes = episodes
        self.clock = clock  # at which the teams were frozen
        self.snapshots = {name: team.snapshot() for name, team in teams.items()}
        self.counted: set[str] = set()  # of the episodes that are being played
        self.finished = 0
        self._lost = 0  # episodes that had to be replaced
        self._metrics: list[Tree] = []
        self._training = training
        self._learners = {
            agent
            for host in training.hosts.values()
            if host.traits.learns
            for agent in host.spec.agents
        }
        self._request_at = time.monotonic()  # of the last request that the test was waiting for
        self._finished_at = self._request_at  # when `finished` last rose

    @property
    def is_complete(self) -> bool:
        return self.finished >= self.episodes

    @property
    def is_full(self) -> bool:
        """Whether all its episodes have begun."""
        return self.finished + len(self.counted) >= self.episodes

    def wants(self, request: Request) -> bool:
        """Whether an episode that begins with this request would count."""
        return request.is_first and not self.is_full and not self._has_learners_actions(request)

    def begin(self, request: Request) -> None:
        if self.platform.is_under_way:
            self.tick()
        if self.wants(request):
            self.counted.add(request.episode)
        self.platform.begin(request, self.clock)

    def note_request(self, request: Request) -> None:
        """Restart the time-out. While no episode counts, the test waits for any other to end."""
        if request.episode in self.counted or not self.counted:
            self._request_at = time.monotonic()

    def is_spoiled_by(self, request: Request) -> bool:
        return request.episode in self.counted and self._has_learners_actions(request)

    def tick(self) -> None:
        counted_rows = [self.platform.rows[episode] for episode in self.counted]
        ended = self.platform.tick(self.clock)
        self.counted &= self.platform.rows.keys()
        whole = 0
        if ended is not None:
            is_counted = np.isin(ended.copy, counted_rows)
            whole = int(is_counted.sum())
            if whole:
                self._metrics.append(take(ended.metrics, is_counted))
                self._finished_at = time.monotonic()
        self.finished += whole
        self._lost += len(counted_rows) - len(self.counted) - whole

    def metrics(self) -> dict[str, dict[str, Array]]:
        """By team and name, with a value for each episode."""
        return concatenate(self._metrics)

    def reason_to_drop(self, is_last: bool) -> str | None:
        """Why the test is to be given up, if it is. One that `is_last` holds up the run's end."""
        if self._lost > self.episodes:
            return "simulators keep abandoning its episodes, or reporting their own actions"
        now = time.monotonic()
        timeout = self.platform.external.params.idle_timeout
        if now - self._finished_at > timeout and self._awaits_endless_episode(is_last):
            return "an episode does not seem to end. Set env.max_steps, or raise env.idle_timeout"
        if self.platform.rows or self._training.rows:
            timeout *= 2  # a dead simulator's episode is first to be abandoned, and replaced
        if is_last and now - self._request_at > timeout:
            return "no simulator has let the policy play"
        return None

    def _awaits_endless_episode(self, is_last: bool) -> bool:
        if self.platform.options.max_steps:
            return False
        platforms = self.platform, self._training
        if self.counted:
            lengths = [self.platform.length_of(episode) for episode in self.counted]
        elif is_last:
            lengths = [each.length_of(episode) for each in platforms for episode in each.rows]
        else:
            return False
        longest = max(each.longest_episode for each in platforms)
        return max(lengths, default=0) > max(ENDLESS_STEPS, ENDLESS_FACTOR * longest)

    def _has_learners_actions(self, request: Request) -> bool:
        return request.report is not None and not self._learners.isdisjoint(request.report.actions)
