"""One learner's game copies, in which members of their pools play the other teams."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from runner.core.clock import Clock
from runner.core.protocols import Event
from runner.core.seeds import stream
from runner.core.stored import stored
from runner.core.trees import Array, Tree
from runner.data.episodes import ExtraMetrics
from runner.engine.hosts.frozen_team import FrozenTeam
from runner.engine.hosts.inline import InlineHost
from runner.engine.hosts.protocol import Host
from runner.engine.params import TrainingParams
from runner.engine.platform import Platform
from runner.engine.setup import Setup
from runner.games.wrappers.rotated import Rotated
from runner.populations.mixture import Mixture
from runner.state.capture import capture
from runner.state.restore import restore
from runner.state.snapshot import Snapshot
from runner.storage.pools import Pool


# `rng` comes after `platform`, because restoring a game may draw from it.
@stored(
    "league_games",
    opponents="opponents",
    platform="platform",
    clock="clock",
    earlier_updates="earlier_updates",
    rng="rng",
)
class LeagueGames(FrozenTeam):
    """One learner, its opponents, and the game copies in which it trains against them.

    It is also its team's `TeamHandle`: the run stores and tests the snapshot that `policy` returns.
    With `rotated`, the learner takes every seat in turn. `clock` counts only this learner's steps.
    """

    def __init__(
        self,
        setup: Setup,
        params: TrainingParams,
        learner: Host,
        pools: Mapping[str, Pool],
        policy: Callable[[], Snapshot],
        extra_metrics: ExtraMetrics,
        rotated: bool,
    ) -> None:
        super().__init__(learner.recipe, policy, learner.traits)
        self.setup = setup
        self.params = params
        self.learner = learner
        self.name = learner.recipe.name
        self.remote = learner.remote
        self.clock = Clock()
        self.earlier_updates = 0  # of the learners that this one has replaced
        self.rng = stream(setup.seed, "train", "game", self.name)
        self.game = game = setup.open_game(params.envs, self.rng, params.workers, params.timeout)
        if rotated:
            game = Rotated(game, params.envs, [recipe.spec for recipe in setup.recipes.values()])
        self.opponents = {
            team: self._start_opponent_mixture(team, pool)
            for team, pool in pools.items()
            if team != self.name
        }
        self.hosts: dict[str, Host] = {team: self.opponents.get(team, learner) for team in pools}
        self.platform = Platform(
            game,
            params.envs,
            setup.options,
            self.hosts,
            extra_metrics,
            timeout=params.timeout,
            aligned=params.align_episodes,
        )

    def _start_opponent_mixture(self, team: str, pool: Pool) -> InlineHost:
        """Start a mixture that plays `team` with the members of its pool."""
        team_recipe = self.setup.recipes[team]
        recipe = team_recipe.as_mixture(pool.test_mode, f"against {self.name}")
        recipe = replace(recipe, timeout=self.params.timeout)
        opponent = InlineHost.start(recipe, self.params.envs, test=False)
        opponent.team.members = pool.members
        if not team_recipe.is_built_in(*pool.members):  # a user's policy may watch other teams
            opponent.traits = opponent.traits._replace(watches=tuple(recipe.others))
        return opponent

    def mixture(self, team: str) -> Mixture:
        return self.opponents[team].team

    def set_opponent_probabilities(self, probabilities: Mapping[str, Array]) -> None:
        """Set the probability of meeting each member of each other team, for new episodes."""
        for team in self.opponents:
            self.mixture(team).probabilities = probabilities[team]

    def advance_clock(self, steps: int, episodes: int, progress: Callable[[int], float]) -> None:
        """Add to the clock. `progress` maps total steps to the spent fraction of the budget."""
        total_steps = self.clock.steps + steps
        self.clock = Clock(total_steps, self.clock.episodes + episodes, 0, progress(total_steps))

    def learner_snapshot(self) -> Snapshot:
        """A snapshot of the learner, after its pending updates."""
        self.learner.finish_learning()
        self.learner.answer()
        snapshot = self.learner.snapshot()
        assert snapshot is not None
        return snapshot

    def replace_learner(self, stage: str, warm_start: Snapshot | None) -> None:
        """Start a new learner, whose random streams are named after `stage`."""
        self.earlier_updates += int(self.learner.metrics(self.clock)["updates"])
        self.setup.release(self.learner)
        loaded = self.recipe.loaded
        if warm_start:
            loaded = replace(warm_start, test_mode=self.recipe.test_mode)
        recipe = replace(self.recipe, stage=(stage,), loaded=loaded)
        hosts = self.setup.start_teams(self.params.envs, self.params.timeout, recipes=[recipe])
        self.learner = self.hosts[self.name] = hosts[self.name]
        self.clock = Clock()
        self.platform.stopwatch.start()
        self.platform.reset(self.clock)

    def finish_learning(self) -> None:
        self.learner.finish_learning()

    def answer(self) -> Tree:
        return self.learner.answer()

    def notify(self, event: Event) -> None:
        self.learner.notify(replace(event, clock=self.clock))

    def metrics(self, clock: Clock) -> dict[str, float]:
        metrics = self.learner.metrics(self.clock)
        return metrics | {"updates": self.earlier_updates + metrics["updates"]}

    def capture(self, replays: bool) -> Any:
        return {"learner": self.learner.capture(replays), "games": capture(self)}

    def restore(self, data: Any) -> list[str]:
        lost = self.learner.restore(data["learner"])
        restore(self, data["games"], lost)
        return lost
