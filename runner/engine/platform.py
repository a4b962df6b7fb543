"""The environment loop: gives each team its view, merges the actions, steps and resets."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runner.config.options import GameOptions
from runner.config.time_limit import time_limit
from runner.core.actions import InvalidActionError
from runner.core.agent_subset import AgentSubset
from runner.core.clock import Clock
from runner.core.errors import RunError
from runner.core.protocols import Game
from runner.core.stored import stored
from runner.core.trees import Array, Tree, every, some, take, tree_map
from runner.core.view import Move, Outcome, View
from runner.data.episodes import NO_EXTRA_METRICS, Episodes, EpisodeTotals, ExtraMetrics
from runner.engine.experience import ExperienceRecord
from runner.engine.game_checks import OutcomeChecker, check_values, check_view
from runner.engine.hosts.protocol import Host
from runner.engine.stopwatch import Stopwatch
from runner.games.adapters.batched_envs import BatchedEnvs
from runner.games.adapters.workers import Workers
from runner.games.shaping import Shaping
from runner.games.wrappers.rotated import Rotated
from runner.games.wrappers.signal import Signalled
from runner.parallel.watchdog import sign_of_life

log = logging.getLogger(__name__)


def innermost(game: Game) -> Game:
    """The game inside our own wrappers."""
    return innermost(game.inner) if isinstance(game, Rotated | Signalled) else game


@stored(
    "platform",
    game="game",
    episode_totals="episode_totals",
    live="live",
    has_cut="warned_of_cut",
    view="_view",
)
class Platform:
    """Plays the copies of one game, a tick at a time. Each team gets only its own agents' data.

    `live[E]` marks the copies that are playing. Those in `parked[E]` stay idle after their episode
    ends, until the next `reset`. If the platform is `aligned`, finished copies wait for the others,
    and all begin again together. The arrays that a team gets are copies of the game's.
    """

    def __init__(
        self,
        game: Game,
        copies: int,
        options: GameOptions,
        hosts: Mapping[str, Host],
        extra_metrics: ExtraMetrics = NO_EXTRA_METRICS,
        test: bool = False,
        timeout: float | None = None,
        recorder: Callable[[Mapping[str, Move], Array], None] | None = None,
        aligned: bool = False,
    ) -> None:
        self.recorder = recorder
        self._needs_state = bool(recorder) or any(
            host.traits.reads_state for host in hosts.values()
        )
        self._inner = inner = innermost(game)
        self._workers = inner if isinstance(inner, Workers) else None
        self.timeout = None if self._workers else timeout  # workers time themselves
        self.game = game
        self.options = options
        self.hosts = hosts
        self.test = test
        if isinstance(inner, BatchedEnvs | Workers) and not self._needs_state:
            inner.skip_state()
        shaping = getattr(inner, "shaping", None)  # a user's game may use the name for its own ends
        self._shaping = shaping if isinstance(shaping, Shaping) and not test else None
        self._watches = {name: () if test else host.traits.watches for name, host in hosts.items()}
        watched = {other for watches in self._watches.values() for other in watches}
        # The teams whose moves go to the recorder or to other teams.
        self._shown_teams = [name for name in hosts if recorder or name in watched]
        self._concluding_teams = [name for name in hosts if hosts[name].traits.concludes_ticks]
        self._checker = OutcomeChecker(game.spec)
        self.subsets = {name: AgentSubset(game.spec, host.spec) for name, host in hosts.items()}
        columns = {name: subset.columns for name, subset in self.subsets.items()}
        self.episode_totals = EpisodeTotals(
            copies, game.spec.agents, columns, options.verdict, extra_metrics
        )
        self.live = np.ones(copies, bool)
        self.parked = np.zeros(copies, bool)
        self.aligned = aligned
        self.stopwatch = Stopwatch()
        self._blank_actions = [
            group.actions.blank(copies, len(group.agents)) for group in game.spec.groups
        ]
        self._no_copies = np.zeros(copies, bool)
        self._last_tick = np.array(options.max_steps - 1 if options.max_steps else np.inf)
        self.warned_of_cut = False
        self._is_ending = False
        self._view: View | None = None
        self._team_views: dict[str, View] = {}
        self._records: dict[str, ExperienceRecord] = {}  # by team; only those not yet settled

    def keep_records(self, records: Mapping[str, ExperienceRecord]) -> None:
        """Add to these records from now on, for the teams that learn on this platform."""
        self._records = {
            name: records[name]
            for name, host in self.hosts.items()
            if name in records and host.traits.learns
        }

    def tick(self, clock: Clock) -> Episodes | None:
        """Play one tick in every live copy, and return the episodes that it ends."""
        sign_of_life()
        if self._view is None:
            self.reset(clock)
        assert self._view is not None
        if self._records:
            self._record_views()
        actions = self._ask_teams(self._view, clock)
        # Taken before the step, because a game may reuse its arrays.
        before = {}
        for name in self._shown_teams:
            before[name] = self.subsets[name].view(self._view), self.subsets[name].pick(actions)
        outcome, cut = self._apply_endings(self._call_game(clock, self.live, actions))
        self._check_values(outcome.view, outcome.view.alive, outcome.reward, clock)
        moves = {}
        for name, (view, team_actions) in before.items():
            moves[name] = Move(view, team_actions, self.subsets[name].outcome(outcome))
        if self.recorder:
            self.recorder(moves, self.live)
        self._tell_teams(self._shaped(outcome, clock) if self._shaping else outcome, moves)
        episodes = self.episode_totals.add(outcome, cut)
        if self._records:
            self._record_outcome(outcome, episodes)
        if not (self.game.spec.endless or self.warned_of_cut) and some(cut):
            self.warned_of_cut = True
            log.warning(
                "An episode was cut at env.max_steps=%s. The metric cut_rate says how many are.",
                self.options.max_steps,
            )
        self._prepare_next_tick(outcome, clock)
        for name in self._concluding_teams:
            view = self.subsets[name].view(self._view)  # arrays of its own, which it may change
            self.hosts[name].conclude_tick(view, episodes)
        self.stopwatch.lap("platform")
        return self._whole(episodes) if self._is_ending and episodes else episodes

    def end_after_next_tick(self) -> None:
        """Have the next tick truncate every episode, and return only those that end anyway."""
        self._is_ending = True
        self._last_tick = np.array(0)
        self.warned_of_cut = True
        self._records = {}

    def _whole(self, episodes: Episodes) -> Episodes:
        """The episodes without those that `end_after_next_tick` has cut short."""
        metrics = next(iter(episodes.metrics.values()))
        is_whole = ~metrics["cut_rate"] | (metrics["length"] == self.options.max_steps)
        return take(episodes, is_whole)

    def reset(self, clock: Clock, live: Array | None = None) -> None:
        """Begin a new episode in every copy. Only those in `live[E]` will play it."""
        rows = np.ones_like(self.live)
        self.live = rows if live is None else live
        self.parked = ~rows
        self.episode_totals.clear(rows)
        view = self._reset_copies(rows, clock)
        alive = view.alive & self.live[:, None]
        self._set_view(view, view.acts & alive, alive, rows)

    def after_restore(self) -> None:
        """Prepare to resume, once the stored parts are restored."""
        if not getattr(self._inner, "replayed", True):
            log.warning(
                "The game does not repeat from its seed and actions, so its episodes begin anew "
                "and the run will differ from an unbroken one."
            )
            self._view = None
        if self._view is not None:
            self._set_view(self._view, self._view.acts, self._view.alive, self._view.first)

    def _ask_teams(self, view: View, clock: Clock) -> Tree:
        """Get each team's actions, check them, and combine them into those of the whole game."""
        lap = self.stopwatch.lap
        for name, host in self.hosts.items():
            host.ask(self._team_views[name], clock)
            lap("waiting" if host.remote else "acting")
        answers = {}
        for name, host in self.hosts.items():
            answers[name] = host.answer()
            if host.remote:
                lap("waiting")
        merged = []
        for blank in self._blank_actions:
            merged.append(tree_map(np.ndarray.copy, blank))
        for name, actions in answers.items():
            try:
                self.subsets[name].put_actions(actions, view, merged)
            except InvalidActionError as error:
                raise RunError(f"Team {name} at step {clock.steps:,}: {error}.") from None
        return self.game.spec.join(merged)

    def _shaped(self, outcome: Outcome, clock: Clock) -> Outcome:
        """The outcome that teams learn from. Returns and recordings keep the game's own reward."""
        assert self._shaping is not None
        name, weight = self._shaping
        bonus = np.where(self.live[:, None], np.nan_to_num(outcome.info[name]), 0.0)
        return replace(outcome, reward=outcome.reward + weight(clock) * bonus)

    def _tell_teams(self, outcome: Outcome, moves: Mapping[str, Move]) -> None:
        """Give each team its part of the outcome, with the moves of the teams that it watches."""
        lap = self.stopwatch.lap
        for name, host in self.hosts.items():
            team_outcome = self.subsets[name].outcome(outcome)
            if watches := self._watches[name]:
                team_outcome.others = {other: moves[other] for other in watches}
            self._team_views[name] = team_outcome.view
            lap("platform")
            host.observe(team_outcome)
            lap("learning" if host.traits.learns and not host.remote else "platform")

    def _record_views(self) -> None:
        for name, record in self._records.items():
            record.add_view(self._team_views[name], self.hosts[name].spec)

    def _record_outcome(self, outcome: Outcome, episodes: Episodes | None) -> None:
        for name, record in list(self._records.items()):
            if not record.has_reward:
                record.add_rewards(outcome.reward[:, self.subsets[name].columns])
            if episodes is not None:
                record.add_episodes(episodes.metrics[name], outcome, self.game.spec)
            if record.is_settled:
                del self._records[name]

    def _apply_endings(self, outcome: Outcome) -> tuple[Outcome, Array]:
        """Apply `env.max_steps`, end every agent of a finished copy, and mask the idle copies.

        Returns the new outcome, and `cut[E]`: the copies whose episodes the time limit ended.
        """
        view = outcome.view
        reward = np.asarray(outcome.reward, float)
        done = outcome.done
        terminated = outcome.terminated
        truncated = outcome.truncated
        alive = view.alive
        cut = self.episode_totals.length >= self._last_tick
        if some(cut) or some(done) or some(terminated) or not every(self.live):
            live = self.live[:, None]
            cut &= self.live & ~done
            done = (done | cut) & self.live
            terminated = terminated & live
            truncated = (truncated & live) | (done[:, None] & ~terminated)
            alive = alive & live & ~terminated
            reward = np.where(live, reward, 0.0)
        state = view.state if self._needs_state else None
        first = self._no_copies
        view = View(view.obs, view.acts & alive, alive, view.legal, state, first, self.test)
        return Outcome(view, reward, terminated, truncated, done, outcome.info), cut

    def _prepare_next_tick(self, outcome: Outcome, clock: Clock) -> None:
        """Reset or park the finished copies, and set the view that the teams act on next."""
        view = self._view = outcome.view
        if not (some(outcome.done) or some(outcome.truncated)):
            return
        self.live = self.live & ~(outcome.done & (self.parked | self.aligned))
        first = outcome.done & self.live
        if self.aligned and not some(self.live):
            self.live = first = ~self.live
            self.episode_totals.clear(first)
        alive = view.alive & ~outcome.truncated
        acts = view.acts & alive
        if some(first):
            view = self._reset_copies(first, clock)
            acts = np.where(first[:, None], view.acts, acts)
            alive = np.where(first[:, None], view.alive, alive)
        self._set_view(view, acts, alive, first)

    def _reset_copies(self, rows: Array, clock: Clock) -> View:
        view = self._call_game(clock, rows)
        if not self._needs_state:
            view = View(view.obs, view.acts, view.alive, view.legal)
        self._check_values(view, view.alive & rows[:, None], None, clock)
        return view

    def _call_game(self, clock: Clock, rows: Array, actions: Tree = None) -> Any:
        """Step the copies in `rows[E]`, or without `actions` reset them, and check the result.

        Any error gets the number of the step.
        """
        game = self.game
        self.stopwatch.lap("platform")
        try:
            result: Any
            if self.timeout is None and actions is not None:  # even no limit takes time to set
                result = game.step(actions, rows)
            else:
                with time_limit(self.timeout):
                    result = game.reset(rows) if actions is None else game.step(actions, rows)
            self.stopwatch.lap("games", self._workers.waited if self._workers else 0.0)
            if actions is None:
                check_view(result, game.spec, len(rows))
            else:
                self._checker.check(result, rows)
            return result
        except RunError as error:
            raise RunError(f"Step {clock.steps:,}: {error}") from None
        except Exception as error:
            error.add_note(f"In the game, at step {clock.steps:,}.")
            raise

    def _set_view(self, view: View, acts: Array, alive: Array, first: Array) -> None:
        self._view = view = View(view.obs, acts, alive, view.legal, view.state, first, self.test)
        self._team_views = {name: subset.view(view) for name, subset in self.subsets.items()}

    def _check_values(self, view: View, alive: Array, reward: Array | None, clock: Clock) -> None:
        try:
            check_values(view, alive, reward, self.game.spec, self._describe_agent)
        except RunError as error:
            raise RunError(f"Step {clock.steps:,}: {error}") from None

    def _describe_agent(self, column: int) -> str:
        team = next(name for name, subset in self.subsets.items() if column in subset.columns)
        return f"{self.game.spec.agents[column]!r} (team {team})"
