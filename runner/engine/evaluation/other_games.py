"""`flow.test_on`: tests of the run's teams on its game with some keys changed.

Their metrics join those of the usual test, as `test_on/NAME/METRIC`. So they become curves, reach
callbacks and can be the objective, with no code of their own.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from runner.config.changes import changed_by
from runner.core.clock import Clock
from runner.core.errors import InputError
from runner.data.episodes import TEST_ON, ExtraMetrics
from runner.engine.evaluation.objective import metric_names
from runner.engine.evaluation.testing import Results, Tester, means_of
from runner.engine.hosts.frozen_team import FrozenTeam
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.params import FlowParams
from runner.engine.setup import Setup
from runner.state.snapshot import Snapshot


@dataclass(frozen=True)
class _OtherGame:
    setup: Setup
    extra_metrics: ExtraMetrics
    tester: Tester

    def frozen_teams(self, policies: Mapping[str, Snapshot]) -> dict[str, TeamHandle]:
        return {team: FrozenTeam.of(self.setup.recipes[team], policies[team]) for team in policies}


class OtherGames:
    """A tester for each game of `flow.test_on`. Each has the random streams of the usual test."""

    def __init__(
        self,
        setup: Setup,
        params: FlowParams,
        hosts: Mapping[str, TeamHandle],
        episodes: int,
        fixed_teams: Iterable[str] = (),
    ) -> None:
        """It refuses a game that the policies of `hosts` cannot play.

        The `fixed_teams` play all its tests as they are now, whoever takes their place later.
        """
        policies = {team: _policy(host) for team, host in hosts.items() if params.test_on}
        self._fixed = {team: policies[team] for team in fixed_teams if team in policies}
        self.games: dict[str, _OtherGame] = {}
        for name, keys in (params.test_on or {}).items():
            _check_entry(name, keys, setup)
            key = f"flow.test_on.{name}"
            with changed_by(key):
                other = setup.variant({"env": keys}, key)
                extra_metrics = params.extra_metrics(other.spec)
                tester = Tester(
                    other, {}, episodes, params.envs, extra_metrics, params.workers, params.timeout
                )
                game = self.games[name] = _OtherGame(other, extra_metrics, tester)
                for frozen_team in game.frozen_teams(policies).values():
                    frozen_team.test_copy(1).close()
            for team, policy in policies.items():
                if mapping := policy.describe_transfer(other.recipes[team].spec):
                    setup.listed_transfers.append(f"Transfer to {team} in {key}: {mapping}")

    def metric_names(self) -> list[str]:
        """Those that can be the objective, as `TEAM/test_on/NAME/METRIC`."""
        names = []
        for name, game in self.games.items():
            for team, recipe in game.setup.recipes.items():
                metrics = metric_names(game.extra_metrics, recipe.spec)
                names += [f"{team}/{TEST_ON}/{name}/{metric}" for metric in metrics]
        return names

    def add_results(
        self, results: Results, hosts: Mapping[str, TeamHandle], clock: Clock, new_episodes: int = 0
    ) -> None:
        """Test `hosts` on each game, and add their means to `results`.

        `Tester.metrics` describes `new_episodes`.
        """
        if not self.games:
            return
        policies = {team: self._fixed.get(team) or _policy(hosts[team]) for team in hosts}
        for name, game in self.games.items():
            teams = game.frozen_teams(policies)
            metrics = game.tester.metrics(teams, clock, new_episodes=new_episodes)
            exact = None if new_episodes else game.setup.evaluate_exactly(policies)
            for team, means in means_of(metrics).items():
                if exact:
                    means |= exact.metrics(team)
                for metric, mean in means.items():
                    results[team][f"{TEST_ON}/{name}/{metric}"] = mean


def _check_entry(name: str, keys: Mapping[str, Any], setup: Setup) -> None:
    if not re.fullmatch(r"\w[\w-]*", name):  # it is a part of tags and of dotted keys
        raise InputError(
            f"flow.test_on: a test cannot be called {name!r}. Use letters, digits, _ and -."
        )
    for key in keys:
        first = key.partition(".")[0]
        if first in ("env", *setup.recipes) and first not in setup.config["env"]:
            raise InputError(
                f"flow.test_on.{name} has {key}, but takes only the game's own keys, without "
                "env., as in flow.test_on={big: {agents: 20}}."
            )


def _policy(host: TeamHandle) -> Snapshot:
    policy = host.snapshot()
    if policy is None:
        raise InputError(
            f"flow.test_on needs frozen teams, and team {host.recipe.name} gives no snapshot. Give "
            "it weights and load_weights, or drop flow.test_on."
        )
    return policy
