"""A test under `env=external`: frozen teams play the next episodes that simulators begin."""

from collections.abc import Mapping

import numpy as np

from runner.core.clock import Clock
from runner.core.trees import Array, Tree, tree_map
from runner.engine.external_platform import ExternalPlatform
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.testing import Tester
from runner.serving.inbox import Request


class ExternalTest:
    """It takes the first `episodes` that begin, since the first that end would be the short ones.

    An episode that is abandoned, or in which a simulator takes over from a learner, is replaced.
    """

    def __init__(
        self, tester: Tester, teams: Mapping[str, TeamHandle], episodes: int, clock: Clock
    ) -> None:
        self.episodes = episodes
        self.clock = clock  # at which the teams were frozen
        self.snapshots = {name: team.snapshot() for name, team in teams.items()}
        self.platform = ExternalPlatform(
            tester.game,
            tester.copies,
            tester.setup.options,
            {name: team.test_copy(tester.copies) for name, team in teams.items()},
            tester.extra_metrics,
            test=True,
        )
        self.finished = 0
        self.spoiled = 0  # episodes in which a simulator has taken over
        self._metrics: list[Tree] = []
        self._learners = {
            agent
            for host in tester.hosts.values()
            if host.traits.learns
            for agent in host.spec.agents
        }

    @property
    def is_complete(self) -> bool:
        return self.finished >= self.episodes

    def wants(self, request: Request) -> bool:
        """Whether an episode that begins with this request is to be played here."""
        is_short = self.finished + len(self.platform.rows) < self.episodes
        # Where simulators take over in most episodes, more tries would only cost training data.
        is_hopeless = self.spoiled > self.episodes
        fits = request.is_first and not self.is_spoiled_by(request)
        return fits and is_short and self.platform.has_room and not is_hopeless

    def is_spoiled_by(self, request: Request) -> bool:
        return request.report is not None and not self._learners.isdisjoint(request.report.actions)

    def tick(self) -> None:
        if (ended := self.platform.tick(self.clock)) is not None:
            self.finished += len(ended.copy)
            self._metrics.append(ended.metrics)

    def metrics(self) -> dict[str, dict[str, Array]]:
        """By team and name, with a value for each episode."""
        return tree_map(lambda *arrays: np.concatenate(arrays), *self._metrics)
