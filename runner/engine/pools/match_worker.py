"""The Ray actor that plays matches and tests of frozen policies, and trains PSRO's oracles.

It keeps no state between calls, so any actor can take any call, and a lost call can be repeated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from runner.core.clock import Clock
from runner.core.trees import Array
from runner.data.episodes import ExtraMetrics, RunningMeans
from runner.engine.evaluation.testing import Tester
from runner.engine.experience import ExperienceRecord
from runner.engine.hosts.frozen_team import FrozenTeam
from runner.engine.hosts.global_generators import GlobalGenerators
from runner.engine.hosts.inline import InlineHost
from runner.engine.hosts.recipe import Recipe
from runner.engine.pools.league_games import LeagueGames
from runner.engine.setup import Setup
from runner.parallel.torch_setup import set_up
from runner.state.snapshot import Snapshot
from runner.storage.pools import Pool

if TYPE_CHECKING:
    from runner.parallel.cluster.worker_pool import WorkerPool

REPORT_SECONDS = 20.0  # after which an oracle's training returns, so that the run can save or stop


class MatchResult(NamedTuple):
    metrics: dict[str, dict[str, Array]]  # as `Tester.metrics` returns them
    steps: int
    info_names: set[str]  # of the infos that the game has reported


def play(
    tester: Tester, snapshots: Sequence[Snapshot], new_episodes: int = 0, stream_name: str = ""
) -> MatchResult:
    """Test these policies, one for each team. `Tester.metrics` describes the other arguments."""
    teams = {}
    for (name, recipe), snapshot in zip(tester.setup.recipes.items(), snapshots, strict=True):
        teams[name] = FrozenTeam.of(recipe, snapshot)
    metrics = tester.metrics(
        teams, Clock(budget=1.0), new_episodes=new_episodes, stream_name=stream_name
    )
    return MatchResult(metrics, tester.steps, tester.info_names)


def start_match_workers(tester: Tester, count: int) -> "WorkerPool":
    """Start `count` Ray actors that each have a tester like this one."""
    make_worker = partial(
        MatchWorker,
        tester.setup,
        tester.episodes,
        tester.copies,
        tester.extra_metrics,
        tester.timeout,
    )
    return tester.setup.start_worker_pool([make_worker] * count)


class MatchWorker:
    """The object in one Ray actor. Flows call its methods by name, through a `WorkerPool`."""

    def __init__(
        self,
        setup: Setup,
        episodes: int,
        copies: int,
        extra_metrics: ExtraMetrics,
        timeout: float | None,
    ) -> None:
        set_up(setup.process_settings._replace(kernel_threads=1))
        setup.recipes = {
            name: replace(recipe, device="cpu") for name, recipe in setup.recipes.items()
        }
        self.setup = setup
        self.tester = Tester(setup, {}, episodes, copies, extra_metrics, workers=0, timeout=timeout)

    def hello(self) -> None:
        """Answer the worker pool's first call, which waits for the constructor."""

    def play(
        self, snapshots: Sequence[Snapshot], new_episodes: int = 0, stream_name: str = ""
    ) -> MatchResult:
        return play(self.tester, snapshots, new_episodes, stream_name)

    def train(
        self, params: Any, recipe: Recipe, pools: Mapping[str, Pool], state: Any, until: int
    ) -> tuple[Any, RunningMeans, ExperienceRecord]:
        """Train a PSRO oracle from the captured `state` of its league games, up to step `until`.

        Returns the new state, the mean metrics of the episodes that ended, and what the oracle met.
        """
        params = replace(params, workers=0)
        learner = InlineHost.start(replace(recipe, device="cpu"), params.envs, test=False)
        games: LeagueGames = LeagueGames(
            self.setup,
            params,
            learner,
            pools,
            policy=lambda: games.learner_snapshot(),
            extra_metrics=params.extra_metrics(self.setup.spec),
            rotated=False,
        )
        games.restore(state)
        games.platform.after_restore()
        experience = ExperienceRecord()
        games.platform.keep_records({recipe.name: experience})

        episode_metrics = RunningMeans()
        deadline = perf_counter() + REPORT_SECONDS
        stage = (*recipe.stage, str(games.clock.steps))
        with GlobalGenerators(self.setup.seed, "train", recipe.name, *stage):
            while games.clock.steps < until and perf_counter() < deadline:
                steps = int(games.platform.live.sum())
                episodes = 0
                ended = games.platform.tick(games.clock)
                if ended is not None:
                    episode_metrics.add_all(ended.metrics[recipe.name])
                    episodes = len(ended.copy)
                games.advance_clock(steps, episodes, params.oracle_progress)
                learner.learn(games.clock)

        learner.finish_learning()
        state = games.capture(replays=True)
        learner.close()
        self.setup.release(games.game)
        return state, episode_metrics, experience

    def close(self) -> None:
        self.setup.close()
