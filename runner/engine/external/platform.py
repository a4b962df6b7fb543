"""The environment loop of `env=external`, in which each copy goes at its simulator's pace.

A tick has two halves. `send` asks the teams, and answers the simulators that await actions. `tick`
comes once any simulator has reported again. Copies whose simulators have not are `waiting`: nobody
acts there, as on another team's turn, so their decisions stay open until their rewards arrive.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runner.core.clock import Clock
from runner.core.trees import Array, Tree, count, some, take, tree_map, widen
from runner.core.view import Move, Outcome, View
from runner.data.episodes import Episodes
from runner.engine.platform import Platform
from runner.games.external.game import External
from runner.serving.inbox import Inbox, Request
from runner.serving.values import to_json


class ExternalPlatform(Platform):
    """The platform of a game that simulators play.

    Its `live` copies are those that hold an episode. `rows` has the copy of each episode.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        assert isinstance(self._inner, External)
        self.external = self._inner
        self.external.wanted_infos = set(self.episode_totals.info_totals)
        self.rows: dict[str, int] = {}
        self.live = np.zeros_like(self.live)
        self.parked = ~self.live  # only a simulator can begin an episode
        self.steps = 0  # that the last tick has played
        self.longest_episode = 0  # in steps, of the whole ones
        self.cut_off: list[Request] = []  # unanswered, as `env.max_steps` has ended their episodes
        self._unanswered: dict[int, Request] = {}  # by copy
        self._sent: Tree = None  # the actions of the tick that is under way
        self._max_tick = self._last_tick
        self._places = {  # of each agent: its group, and its column in the group's arrays
            agent: (group, index)
            for group in self.game.spec.groups
            for index, agent in enumerate(group.agents)
        }
        self._store_moves = self.recorder
        self._held_moves: dict[str, Tree] = {}
        self._answered = self.live.copy()  # the copies that the last `send` has answered
        if self.recorder:
            self.recorder = self._record_steps

    @property
    def has_free_copy(self) -> bool:
        return len(self.rows) < len(self.live)

    @property
    def has_reports(self) -> bool:
        return bool(self.external.reports)

    @property
    def is_under_way(self) -> bool:
        """Whether the teams have acted, and await the outcome."""
        return self._sent is not None

    def length_of(self, episode: str) -> int:
        """The steps of an episode so far."""
        return int(self.episode_totals.length[self.rows[episode]])

    def receive(self, request: Request) -> None:
        """Keep a request of one of its episodes for the next tick."""
        row = self.rows[request.episode]
        self.external.reports[row] = request.report
        if request.answer is not None:
            self._unanswered[row] = request

    def abandon(self, episode: str) -> None:
        """Have the next tick truncate an episode, without a step."""
        self.external.reports[self.rows[episode]] = None

    def begin(self, request: Request, clock: Clock) -> None:
        """Begin an episode in a free copy. No tick may be under way."""
        row = self.rows[request.episode] = int(self.live.argmin())
        self.receive(request)
        first = np.arange(len(self.live)) == row
        view = self._reset_copies(first, clock)
        self.live = self.live | first
        self.episode_totals.clear(first)
        if self._view is not None:
            first |= self._view.first
        live = self.live[:, None]
        self._set_view(view, view.acts & live, view.alive & live, first)

    def send(self, clock: Clock) -> None:
        """Begin a tick, unless one is under way or no episode is."""
        if self.is_under_way or not some(self.live):
            return
        assert self._view is not None
        self._sent = super()._ask_teams(self._view, clock)
        actions = self.game.spec.flat_actions(self._sent)
        self._take_reported(actions)
        self._answered = np.zeros_like(self.live)
        answers = []
        for row, request in self._unanswered.items():
            assert request.report is not None
            self._answered[row] = True
            by_agent = {}
            for agent in request.report.acting:
                group, index = self._places[agent]
                action = group.actions.unflatten(leaf[row, index] for leaf in actions[agent])
                by_agent[agent] = to_json(action)
            answers.append((request, by_agent))
        self._unanswered = {}
        Inbox.answer(answers)

    def tick(self, clock: Clock) -> Episodes | None:
        """End the tick with what has been reported. Abandoned episodes are not returned."""
        reports = self.external.reports
        has_stepped = np.zeros_like(self.live)
        has_stepped[[row for row, report in reports.items() if report is not None]] = True
        self.steps = count(has_stepped)
        self._last_tick = np.where(has_stepped, self._max_tick, np.inf)
        ended = super().tick(clock)
        if ended is None:
            return None
        self.rows = {episode: row for episode, row in self.rows.items() if self.live[row]}
        for row in ended.copy.tolist():
            if row in self._unanswered:
                self.cut_off.append(self._unanswered.pop(row))
        is_whole = has_stepped[ended.copy]
        if not some(is_whole):
            return None
        lengths = next(iter(ended.metrics.values()))["length"][is_whole]
        self.longest_episode = max(self.longest_episode, int(lengths.max()))
        return take(ended, is_whole)

    def after_restore(self) -> None:
        """The simulators of the checkpoint's episodes are gone: see `abandon_restored`."""

    def abandon_restored(self, clock: Clock) -> None:
        """Truncate the episodes that a checkpoint has left running."""
        if self._view is None or not some(self.live):
            return
        self._set_view(self._view, self._view.acts, self._view.alive, self._view.first)
        self.send(clock)
        self.external.reports = dict.fromkeys(np.flatnonzero(self.live).tolist())
        self.tick(clock)

    def _ask_teams(self, view: View, clock: Clock) -> Tree:
        """They have been asked in `send`."""
        actions, self._sent = self._sent, None
        return actions

    def _apply_endings(self, outcome: Outcome) -> tuple[Outcome, Array]:
        ended, cut = super()._apply_endings(outcome)
        ended.waiting = outcome.waiting
        return ended, cut

    def _take_reported(self, actions: Mapping[Any, list[Array]]) -> None:
        """Write the actions that simulators take themselves over the teams', and tell those."""
        agents = self.game.spec.agents
        reported = np.zeros((len(self.live), len(agents)), bool)
        for row, request in self._unanswered.items():
            assert request.report is not None
            for agent, values in request.report.actions.items():
                group, index = self._places[agent]
                reported[row, group.columns[index]] = True
                for array, value in zip(actions[agent], values, strict=True):
                    array[row, index] = value
        if not some(reported):
            return
        for name, host in self.hosts.items():
            subset = self.subsets[name]
            team_reported = reported[:, subset.columns]
            if host.traits.learns and not self.test and some(team_reported):
                host.overrule(subset.pick(self._sent), team_reported)

    def _record_steps(self, moves: Mapping[str, Move], live: Array) -> None:
        """Give the recorder whole steps: each outcome with the view and actions that led to it.

        It never learns of the end of an abandoned episode, and so leaves that out.
        """
        assert self._store_moves is not None
        steps = {}
        for team, (view, actions, outcome) in moves.items():
            now = view.obs, view.acts, view.alive, view.legal, view.state, view.first, actions
            held = tree_map(self._where_answered, now, self._held_moves.get(team, now))
            self._held_moves[team] = held
            assert outcome.waiting is not None
            has_stepped = ~outcome.waiting
            outcome = replace(outcome, done=outcome.done & has_stepped)
            steps[team] = Move(View(*held[:-1]), held[-1], outcome)
        if some(has_stepped):
            self._store_moves(steps, has_stepped)

    def _where_answered(self, new: Array, old: Array) -> Array:
        return np.where(widen(self._answered, new), new, old)
