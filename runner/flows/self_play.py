"""Self-play: a learner trains against snapshots of itself, or of the other seats' learners."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from runner.config.needs import Need, Needs
from runner.config.ranges import MAX_MEMBERS, Count, Few, Fraction
from runner.core.errors import ParamError
from runner.core.stored import stored
from runner.core.trees import Array
from runner.data.episodes import Episodes
from runner.engine.budget import Cadence
from runner.engine.evaluation.testing import Results
from runner.engine.hosts.recipe import Recipe
from runner.engine.params import TESTS
from runner.engine.pools.league import League, LeagueParams
from runner.engine.pools.league_games import LeagueGames
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.populations.payoffs import Profile
from runner.populations.ratings import elo
from runner.state.snapshot import Snapshot

AUTO_SNAPSHOTS = 50  # in a run, with flow.snapshot_every=auto


@dataclass(frozen=True)
class SelfPlayParams(LeagueParams):
    """The keys of conf/flow/self_play.yaml."""

    symmetric: Literal["auto"] | bool
    opponents: Literal["latest", "uniform", "hardest"]
    latest_share: Fraction
    snapshot_every: Count | Literal["auto"]
    rivals: Few

    NEEDS: ClassVar[Needs] = (
        Need(
            "latest_share",
            "flow.opponents=uniform or hardest",
            lambda params, _: params.opponents != "latest",
        ),
        Need("rivals match_episodes match_envs", TESTS, lambda params, _: params.test_episodes),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.snapshot_every == "auto":
            return
        interval = self.snapshot_every
        if self.unit == "steps":  # there is at most one snapshot in a tick
            interval = max(interval, self.envs)
        budget = getattr(self, self.unit) or 0
        if budget > MAX_MEMBERS * interval:
            raise ParamError("snapshot_every", f"would make over {MAX_MEMBERS:,} members. Raise it")


def pfsp_weights(lost: Array, played: Array) -> Array:
    """The weights of prioritised fictitious self-play (Vinyals et al. 2019).

    Each is the square of the fraction of games that were lost, after adding one drawn game.
    """
    return ((lost + 0.5) / (played + 1)) ** 2


@stored("self_play", records="game_counts", rated="rated_profiles")
class SelfPlay(League[SelfPlayParams]):
    """Adds a snapshot of each learner to its pool at intervals, and rates the snapshots by Elo."""

    def __init__(self, setup: Setup, params: SelfPlayParams) -> None:
        self.shared = _is_shared(setup, params.symmetric)
        super().__init__(setup, params, self.shared, metric="elo")

    def _prepare(self) -> None:
        params = self.params
        self.snapshot_cadence = Cadence(0, params.snapshot_every, params.unit, AUTO_SNAPSHOTS)
        # By learner and other team, `[2, members]`: games lost and played. A draw is half lost.
        self.game_counts = {
            learner: {team: np.zeros((2, 0)) for team in games.opponents}
            for learner, games in self.league_games.items()
        }
        self.rated_profiles = [self._latest_profile()]
        self._update_opponent_probabilities()

    def run(self, run: Run) -> None:
        self._snapshot_due(run)  # skip the one that is due now: the pools already hold it
        super().run(run)

    def _initial_member(self, recipe: Recipe, untrained: Snapshot) -> tuple[Snapshot, str]:
        return untrained, "step 0"

    def _policy(self, team: str) -> Snapshot:
        pool = self.pools[team]
        games = self.league_games.get(pool.team)
        return games.learner_snapshot() if games else pool.members[-1]

    def _learner_progress(self, run: Run, steps: int) -> float:
        return run.clock.budget

    def _advance(self, run: Run) -> None:
        league_games = list(self.league_games.values())
        ended = self._train(league_games, run)
        if self.params.opponents == "hardest":
            for games, episodes in zip(league_games, ended, strict=True):
                if episodes is not None:
                    self._count_games(games, episodes)
        if self._snapshot_due(run):
            self._add_snapshots(run)

    def _snapshot_due(self, run: Run) -> bool:
        """Time counts only if it is the sole budget, so that a run can be reproduced."""
        progress = self.params.clock(run.clock.steps, run.clock.episodes, run.seconds).budget
        return self.snapshot_cadence.due(run.clock, progress) or progress >= 1

    def _add_snapshots(self, run: Run) -> None:
        self._finish_learning(run, list(self.league_games.values()))
        steps = run.clock.steps
        for team, games in self.league_games.items():
            self.pools[team].add(games.learner_snapshot(), f"step {steps}", steps=steps)
        self.matches.write(run)
        self._update_opponent_probabilities()

    def _count_games(self, games: LeagueGames, episodes: Episodes) -> None:
        """Add these episodes to the games lost and played against each member."""
        learner_won = episodes.metrics[games.name]["win_rate"]
        for team, (lost, played) in self.game_counts[games.name].items():
            members = games.mixture(team).drawn[episodes.copy]
            opponent_won = episodes.metrics[team]["win_rate"]
            np.add.at(lost, members, (1.0 + opponent_won - learner_won) / 2)
            np.add.at(played, members, 1)

    def _update_opponent_probabilities(self) -> None:
        """Set the probability of meeting each member. Older games count for half from now on.

        `Mixture` draws an opponent by these at the start of each episode.
        """
        latest_share = 1.0 if self.params.opponents == "latest" else self.params.latest_share
        for learner, games in self.league_games.items():
            game_counts = self.game_counts[learner]
            probabilities = {}
            for team, counts in game_counts.items():
                new_members = len(self.pools[team]) - counts.shape[1]
                counts = np.pad(counts, [(0, 0), (0, new_members)])
                lost, played = counts
                weights = pfsp_weights(lost, played)  # all equal, unless flow.opponents=hardest
                probabilities[team] = (1 - latest_share) * weights / weights.sum()
                probabilities[team][-1] += latest_share
                game_counts[team] = counts / 2
            games.set_opponent_probabilities(probabilities)

    def _latest_profile(self) -> Profile:
        return tuple(len(pool) - 1 for pool in self.pools.values())

    def _test_results(self, run: Run) -> Results:
        """Add each team's Elo to the test: its latest member's rating, less its initial one's."""
        latest = self._latest_profile()
        if latest not in self.rated_profiles:
            self._play_rating_matches(latest)
            self.matches.write(run)
        ratings = elo(self.matches.payoffs.matches, self._player_id)
        results = super()._test_results(run)
        initial = self.rated_profiles[0]
        for seat, team in enumerate(self.pools):
            latest_rating = ratings.get(self._player_id(seat, latest[seat]), 0)
            initial_rating = ratings.get(self._player_id(seat, initial[seat]), 0)
            # Adding 0.0 turns -0.0 into 0.0.
            results[team]["elo"] = round(latest_rating - initial_rating, 2) + 0.0
        return results

    def _play_rating_matches(self, latest: Profile) -> None:
        """Play each latest member against `flow.rivals` rated profiles, evenly spaced in age."""
        payoffs = self.matches.payoffs
        newest = len(self.rated_profiles) - 1
        for index in np.linspace(newest, 0, self.params.rivals).round().astype(int):
            opponents = self.rated_profiles[index]
            profiles = [
                (*opponents[:seat], member, *opponents[seat + 1 :])
                for seat, member in enumerate(latest)
            ]
            payoffs.fill(profiles)
        self.rated_profiles.append(latest)
        if not self.shared:
            payoffs.fill([self.rated_profiles[0], latest])

    def _player_id(self, seat: int, member: int) -> Hashable:
        """Who gets the rating. A member of a shared pool is the same player in every seat."""
        return member if self.shared else (seat, member)


def _is_shared(setup: Setup, symmetric: str | bool) -> bool:
    """Whether one learner is to serve all seats."""
    first, *others = [_team_signature(recipe) for recipe in setup.recipes.values()]
    alike = all(signature == first for signature in others)
    if symmetric is True and not alike:
        raise ParamError(
            "symmetric",
            "needs teams of equal sizes, spaces, settings and loaded policies. Set it to auto",
        )
    return symmetric is True or (symmetric == "auto" and alike and setup.spec.symmetric)


def _team_signature(recipe: Recipe) -> tuple[object, ...]:
    """What must be equal for teams to share a learner. Agents' ids and hosts may differ."""
    groups = [group | {"agents": len(group["agents"])} for group in recipe.spec.describe()]
    options = replace(recipe.options, host="inline")
    loaded_hash = recipe.loaded.sha256() if recipe.loaded else None
    return groups, options, dict(recipe.params.values), loaded_hash
