"""Stands between a game and its teams: splits by team, merges the actions, resets the copies."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from runner.core.actions import InvalidActionError
from runner.core.checks import check_outcome, check_view
from runner.core.clock import Clock
from runner.core.errors import RunError
from runner.core.limits import time_limit
from runner.core.options import GameOptions
from runner.core.protocols import Game
from runner.core.share import Share
from runner.core.trees import Array, Tree, tree_leaves, widen
from runner.core.view import Move, Outcome, View
from runner.data.episodes import Episodes, InfoFigure, Tally
from runner.games.workers import Workers
from runner.hosts.protocol import Host

log = logging.getLogger(__name__)


class Platform:
    """Plays the copies of one game, a tick at a time. A team gets copies of its own arrays only.

    Copies that are `parked` when their episode ends stay idle until the next `reset`. If the
    platform is `aligned`, finished copies wait for the others, and all begin again together.
    """

    kept = ("game", "tally", "live", "_has_cut", "_view")

    def __init__(
        self,
        game: Game,
        copies: int,
        options: GameOptions,
        hosts: Mapping[str, Host],
        infos: Sequence[InfoFigure] = (),
        test: bool = False,
        timeout: float | None = None,
    ) -> None:
        self.timeout = None if isinstance(game, Workers) else timeout  # workers time themselves
        self.game, self.options, self.hosts, self.test = game, options, hosts, test
        self.shares = {name: Share(game.spec, host.spec) for name, host in hosts.items()}
        columns = {name: share.columns for name, share in self.shares.items()}
        self.tally = Tally(copies, columns, options.verdict, infos)
        self.live = np.ones(copies, bool)
        self.parked = np.zeros(copies, bool)
        self.aligned = False
        self.recorder: Callable[[Mapping[str, Move], Array], None] | None = None
        self._watches = {name: () if test else host.traits.watches for name, host in hosts.items()}
        self._watched = {other for watches in self._watches.values() for other in watches}
        self._has_cut = False
        self._view: View | None = None
        self._views: dict[str, View] = {}

    def tick(self, clock: Clock) -> Episodes | None:
        """Play one tick in every live copy, and return the episodes that it ends."""
        if self._view is None:
            self.reset(clock)
        assert self._view is not None
        for name, host in self.hosts.items():
            host.ask(self._views[name], clock)
        actions = self._merge({name: host.answer() for name, host in self.hosts.items()}, clock)
        # Taken before the step, because a game may reuse its arrays.
        seen = {
            name: (share.view(self._view), share.actions(actions))
            for name, share in self.shares.items()
            if self.recorder or name in self._watched
        }
        with _in_game(clock), time_limit(self.timeout):
            outcome = check_outcome(self.game.step(actions, self.live), self.game.spec, self.live)
        outcome, cut = self._settle(outcome)
        self._check_numbers(outcome.view, outcome.view.alive, outcome.reward, clock)
        moves = {name: Move(*own, self.shares[name].outcome(outcome)) for name, own in seen.items()}
        if self.recorder:
            self.recorder(moves, self.live)
        for name, host in self.hosts.items():
            own = self.shares[name].outcome(outcome)
            if watches := self._watches[name]:
                own = replace(own, others={other: moves[other] for other in watches})
            self._views[name] = own.view
            host.observe(own)
        episodes = self.tally.add(outcome, cut)
        if not (self.game.spec.endless or self._has_cut) and cut.any():
            self._has_cut = True
            log.warning(
                "An episode was cut at env.max_steps=%s. The figure cut_rate says how many are.",
                self.options.max_steps,
            )
        self._advance(outcome, clock)
        return episodes

    def reset(self, clock: Clock, live: Array | None = None) -> None:
        """Begin a new episode in every copy. Only those in `live[E]` will play it."""
        every = np.ones_like(self.live)
        self.live, self.parked = every if live is None else live, ~every
        self.tally.clear(every)
        view = self._restart(every, clock)
        alive = view.alive & self.live[:, None]
        self._show(replace(view, acts=view.acts & alive, alive=alive), every)

    def carry_on(self) -> None:
        """Call this after the kept attributes were restored."""
        if not getattr(self.game, "replayed", True):
            log.warning(
                "The game does not repeat from its seed and actions, so its episodes begin anew "
                "and the run will differ from an unbroken one."
            )
            self._view = None
        if self._view is not None:
            self._show(self._view, self._view.first)

    def _merge(self, answers: Mapping[str, Tree], clock: Clock) -> Tree:
        assert self._view is not None
        spec, copies = self.game.spec, len(self.live)
        merged = [group.actions.blank(copies, len(group.agents)) for group in spec.groups]
        for name, actions in answers.items():
            try:
                self.shares[name].put_actions(actions, self._view, merged)
            except InvalidActionError as error:
                raise RunError(f"Team {name} at step {clock.steps:,}: {error}.") from None
        return spec.join(merged)

    def _settle(self, outcome: Outcome) -> tuple[Outcome, Array]:
        """Apply `env.max_steps`, end every agent of a finished copy, and mute the idle copies."""
        live, limit = self.live[:, None], self.options.max_steps or np.inf
        cut = self.live & ~outcome.done & (self.tally.length + 1 >= limit)
        done = (outcome.done | cut) & self.live
        terminated = outcome.terminated & live
        truncated = (outcome.truncated & live) | (done[:, None] & ~terminated)
        alive = outcome.view.alive & live & ~terminated
        acts, first = outcome.view.acts & alive, np.zeros_like(done)
        view = replace(outcome.view, acts=acts, alive=alive, first=first, test=self.test)
        reward = np.where(live, outcome.reward, 0.0)
        return Outcome(view, reward, terminated, truncated, done, outcome.info), cut

    def _advance(self, outcome: Outcome, clock: Clock) -> None:
        """Go from the view before any reset to the one that the teams act on."""
        view = self._view = outcome.view
        if not (outcome.done.any() or outcome.truncated.any()):
            return
        self.live = self.live & ~(outcome.done & (self.parked | self.aligned))
        first = outcome.done & self.live
        if self.aligned and not self.live.any():
            self.live = first = ~self.live
            self.tally.clear(first)
        alive = view.alive & ~outcome.truncated
        acts = view.acts & alive
        if first.any():
            view = self._restart(first, clock)
            acts = np.where(first[:, None], view.acts, acts)
            alive = np.where(first[:, None], view.alive, alive)
        self._show(replace(view, acts=acts, alive=alive), first)

    def _restart(self, rows: Array, clock: Clock) -> View:
        with _in_game(clock), time_limit(self.timeout):
            view = check_view(self.game.reset(rows), self.game.spec, len(rows))
        self._check_numbers(view, view.alive & rows[:, None], None, clock)
        return view

    def _show(self, view: View, first: Array) -> None:
        self._view = view = replace(view, first=first, test=self.test)
        self._views = {name: share.view(view) for name, share in self.shares.items()}

    def _check_numbers(self, view: View, alive: Array, reward: Array | None, clock: Clock) -> None:
        """NaN would spread through a learner's weights. Where nobody is `alive`, it becomes 0."""
        spec = self.game.spec
        found: list[tuple[str, Sequence[int], Array | None]]
        found = [("reward", range(len(spec.agents)), reward)]
        for group, obs in zip(spec.groups, spec.split(view.obs), strict=True):
            found += [("observation", group.columns, array) for array in tree_leaves(obs)]
        found += [("state", (), array) for array in tree_leaves(view.state)]
        for what, columns, array in found:
            if array is None or array.dtype.kind != "f" or np.isfinite(array).all():
                continue
            wrong = ~np.isfinite(array)
            if what != "reward":
                counts = widen(alive[:, columns] if columns else alive.sum(1) > 0, array)
                if not (wrong & counts).any():
                    array[wrong] = 0
                    continue
                wrong &= counts
            where = np.argwhere(wrong)[0]
            whose = ""
            if columns:
                column = columns[where[1]]
                team = next(name for name, s in self.shares.items() if column in s.columns)
                whose = f" of {spec.agents[column]!r} (team {team})"
            raise RunError(
                f"Step {clock.steps:,}: the game gave {array[tuple(where)]} in the {what}{whose}."
            )


@contextmanager
def _in_game(clock: Clock) -> Iterator[None]:
    """Say at which step a game broke the rules, or raised."""
    try:
        yield
    except RunError as error:
        raise RunError(f"Step {clock.steps:,}: {error}") from None
    except Exception as error:
        error.add_note(f"In the game, at step {clock.steps:,}.")
        raise
