"""The Ray actor of a distributed run: it plays some game copies with copies of the policies."""

from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple

from runner.core.clock import Clock
from runner.core.context import Role
from runner.core.seeds import stream
from runner.core.stored import stored
from runner.data.episodes import RunningMeans
from runner.data.fragments import Collector, PackedDecisions
from runner.engine.experience import ExperienceRecord
from runner.engine.hosts.global_generators import GlobalGenerators
from runner.engine.hosts.inline import InlineHost
from runner.engine.params import TrainingParams
from runner.engine.platform import Platform
from runner.engine.setup import Setup
from runner.parallel.torch_setup import set_up
from runner.state.capture import capture
from runner.state.restore import restore


class Fragment(NamedTuple):
    """The experience that an actor sends at once."""

    decisions: dict[str, dict[int, list[PackedDecisions | None]]]  # by team; see `Collector.drain`
    updates: dict[str, int]  # by team: the update count of the weights that acted
    metrics: dict[str, RunningMeans]  # by team
    ticks: int
    steps: int
    episodes: int
    seconds: float
    info_names: set[str]  # of the infos that the game has reported
    experience: dict[str, ExperienceRecord]  # by learning team
    masked_agents: dict[str, set[int]]  # by learning team; see `Snapshot.masked_agents`


# `rng` comes after `platform`, because restoring a game may draw from it.
@stored(
    "rollout_actor",
    teams="teams",
    platform="platform",
    rng="rng",
    global_generators="global_generators",
)
class RolloutActor:
    """The object in one Ray actor. `flows/distributed.py` calls its methods by name."""

    def __init__(
        self,
        setup: Setup,
        params: TrainingParams,
        index: int,
        copies: int,
        learners: list[str],
        epsilon_exponent: float,
    ) -> None:
        set_up(setup.process_settings._replace(torch_threads=1, kernel_threads=1))
        self.setup = setup
        self.params = params
        self.index = index
        self.copies = copies
        self.collectors = {team: Collector() for team in learners}
        self.experience = {team: ExperienceRecord() for team in learners}  # the flow stores it
        self.epsilon_exponent = epsilon_exponent
        self.versions: dict[str, int] = {}  # of the weights that each team has loaded
        self.platform: Any = None

    def hello(self) -> None:
        """Answer the worker pool's first call. `_build` waits until the run's step is known."""

    def _build(self, steps: int) -> None:
        """Build the teams and the game.

        Their random streams are named after the run's step, so that the replacement of a lost
        actor does not repeat its episodes.
        """
        setup = self.setup
        params = self.params
        stage = f"actor {self.index} from {steps}"
        self.teams = {}
        for team, recipe in setup.recipes.items():
            role = Role(self.collectors.get(team), self.epsilon_exponent)
            recipe = replace(
                recipe, device="cpu", stage=(stage,), timeout=params.timeout, role=role
            )
            self.teams[team] = InlineHost.start(recipe, self.copies, test=False)
        self.rng = stream(setup.seed, "train", "game", stage)
        self.global_generators = GlobalGenerators(setup.seed, "train", stage)
        game = setup.open_game(self.copies, self.rng)
        extra_metrics = params.extra_metrics(setup.spec)
        self.platform = Platform(
            game,
            self.copies,
            setup.options,
            self.teams,
            extra_metrics,
            timeout=params.timeout,
            aligned=params.align_episodes,
        )
        self.platform.keep_records(self.experience)

    def collect(self, ticks: int, clock: Clock, published: Mapping[str, Any]) -> Fragment:
        """Play `ticks`. `published` has each learner's latest weights, in Ray's object store."""
        if self.platform is None:
            self._build(clock.steps)
        started = perf_counter()
        self._load_new_weights(published)
        steps = 0
        episodes = 0
        metrics = {team: RunningMeans() for team in self.teams}
        with self.global_generators:
            for _ in range(ticks):
                steps += int(self.platform.live.sum())
                ended = self.platform.tick(clock)
                if ended is not None:
                    episodes += len(ended.copy)
                    for team, means in metrics.items():
                        means.add_all(ended.metrics[team])
        for team, host in self.teams.items():
            metrics[team].take(host.metric_means)
        return Fragment(
            decisions={team: collector.drain() for team, collector in self.collectors.items()},
            updates={team: collector.updates for team, collector in self.collectors.items()},
            metrics=metrics,
            ticks=ticks,
            steps=steps,
            episodes=episodes,
            seconds=perf_counter() - started,
            info_names=self.platform.episode_totals.info_names,
            experience={team: record.drain() for team, record in self.experience.items()},
            masked_agents={team: set(self.teams[team].masked_agents) for team in self.collectors},
        )

    def _load_new_weights(self, published: Mapping[str, Any]) -> None:
        for team, reference in published.items():
            if reference.version > self.versions.get(team, -1):
                policy_weights = reference.get()
                self.teams[team].refresh(policy_weights)
                self.versions[team] = reference.version
                self.collectors[team].updates = policy_weights.updates

    def capture(self) -> Any:
        return None if self.platform is None else capture(self)

    def restore(self, steps: int, data: Any) -> list[str]:
        """Start at the run's `steps`, from captured `data` if any. Returns the lost parts."""
        lost: list[str] = []
        self._build(steps)
        if data is not None:
            restore(self, data, lost)
            self.platform.after_restore()
        return lost

    def close(self) -> None:
        if self.platform:
            for host in self.teams.values():
                host.close()
        self.setup.close()
