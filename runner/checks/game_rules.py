"""The rules of a game that would take too long to check on every tick of a run.

Shapes are left to `engine/game_checks.py`, and must have been checked before.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from runner.core.errors import RunError
from runner.core.misfits import NUMBER_KINDS, describe_misfit, first
from runner.core.spaces import Layout, Leaf
from runner.core.spec import Group, Spec
from runner.core.trees import Array, Tree, widen
from runner.core.view import Outcome, View
from runner.engine.game_checks import check_values


def check_view_values(view: View, spec: Spec, rows: Array, terminated: Array) -> None:
    """Check the view of the copies in `rows[E]`, after a tick that has `terminated[E, A]`."""
    in_play = rows[:, None] & ~terminated
    alive = view.alive & in_play
    if agent := _first_agent(view.acts & ~view.alive & in_play, spec):
        raise RunError(f"{agent} acts but is not alive. Clear `acts` wherever `alive` is clear.")
    check_values(view, alive, None, spec, lambda column: repr(spec.agents[column]))

    for group, obs in zip(spec.groups, spec.split(view.obs), strict=True):
        for leaf, values in _leaves(group.observations, obs, "observation"):
            # Learners make a one-hot of every discrete observation, even of a dead agent's.
            in_use = rows[:, None] if leaf.discrete else alive[:, group.index]
            if index := _first_outside(leaf, values, in_use):
                name = f"observation{leaf.label} of {group.agents[index[1]]!r}"
                raise _outside_space(name, leaf, values[index], index[2:])

    if spec.state_space is not None:
        if view.state is None:
            raise RunError("the spec has a state_space, but the view has no `state`. Give it one.")
        for leaf, values in _leaves(Layout(spec.state_space), view.state, "state"):
            in_use = rows if leaf.discrete else alive.sum(1) > 0
            if index := _first_outside(leaf, values, in_use):
                raise _outside_space(f"state{leaf.label}", leaf, values[index], index[1:])

    if spec.masked:
        for group, legal in zip(spec.groups, spec.split(view.legal), strict=True):
            if legal is not None:
                _check_masks(group, legal, (view.acts & alive)[:, group.index])


def check_outcome_values(outcome: Outcome, spec: Spec, rows: Array) -> None:
    """Check the outcome of the copies in `rows[E]`."""
    _check_numeric("reward", outcome.reward)
    for name, values in outcome.info.items():
        _check_numeric(f"info[{name!r}]", values)
    reward = np.where(rows[:, None], outcome.reward, 0.0)
    alive = outcome.view.alive & rows[:, None] & ~outcome.terminated
    check_values(outcome.view, alive, reward, spec, lambda column: repr(spec.agents[column]))
    check_view_values(outcome.view, spec, rows, outcome.terminated)


class EpisodeRules:
    """Follows each copy's episode, and checks who acts in it and how its agents leave it."""

    def __init__(self, spec: Spec, copies: int) -> None:
        self.spec = spec
        self.terminated = np.zeros((copies, len(spec.agents)), bool)  # so far in the episode
        self.truncated = self.terminated.copy()

    def after_reset(self, view: View, rows: Array) -> None:
        self.terminated[rows] = False
        self.truncated[rows] = False
        if (rows & ~view.acts.any(1)).any():
            raise RunError("nobody acts after a reset. Set `acts` for the agents who move first.")

    def after_step(self, outcome: Outcome, rows: Array) -> None:
        spec = self.spec
        staying = outcome.view.alive & ~outcome.terminated & ~outcome.truncated
        gone = self.terminated & rows[:, None]
        if agent := _first_agent(gone & staying, spec):
            raise RunError(
                f"{agent} was terminated, but is alive again. Keep `alive` clear until the next "
                "reset. If it can come back, only clear `alive`, and do not terminate it."
            )
        if agent := _first_agent(gone & (outcome.reward != 0), spec):
            raise RunError(
                f"{agent} gets a reward after it was terminated, which no learner will see. Make "
                "it 0, or clear `alive` at the death and set `terminated` with the last reward."
            )
        self.terminated |= outcome.terminated
        self.truncated |= outcome.truncated

        done = rows & outcome.done
        if agent := _first_agent(done[:, None] & staying & ~self.truncated, spec):
            raise RunError(
                f"the episode is done, but {agent} is neither terminated nor truncated. Set "
                "`terminated` if the game is over, or `truncated` if it was only stopped."
            )
        running = rows & ~outcome.done
        if (running & (self.terminated | self.truncated).all(1)).any():
            raise RunError(
                "every agent is terminated or truncated, but the episode is not done. Set `done`."
            )
        if (running & ~(outcome.view.acts & staying).any(1)).any():
            raise RunError(
                "nobody acts in an episode that is not done. Set `acts` for the agents who move "
                "next, or set `done`."
            )


def _check_masks(group: Group, legal: Tree, acts: Array) -> None:
    codec = group.actions
    for leaf, mask in zip(codec.leaves, codec.flatten(legal), strict=True):
        if not leaf.discrete:
            continue
        if mask.dtype != bool:
            raise RunError(f"legal{leaf.label} must be of type bool, not {mask.dtype}.")
        starts = np.cumsum(leaf.choices) - leaf.choices
        has_choice = np.logical_or.reduceat(mask, starts, axis=-1).all(-1)
        if index := _first(acts & ~has_choice):
            raise RunError(
                f"{group.agents[index[1]]!r} acts, but its mask legal{leaf.label} allows no "
                "action. Allow one, such as a pass, or clear its `acts`."
            )


def _leaves(layout: Layout, tree: Tree, name: str) -> Iterator[tuple[Leaf, Array]]:
    for leaf, values in zip(layout.leaves, layout.flatten(tree), strict=True):
        _check_numeric(f"{name}{leaf.label}", values)
        yield leaf, values


def _check_numeric(name: str, values: Array) -> None:
    if not isinstance(values, np.ndarray):
        raise RunError(f"the {name} is a {type(values).__name__}, not a numpy array.")
    if values.dtype.kind not in NUMBER_KINDS:
        raise RunError(f"the {name} is of type {values.dtype}. Give an array of numbers.")


def _first_outside(leaf: Leaf, values: Array, in_use: Array) -> tuple[int, ...] | None:
    """The index of the first value that is in use and not in the leaf's space."""
    if leaf.dtype.kind == "f":
        values = values.astype(leaf.dtype)  # 0.1 must pass a bound that is 0.1 in float32
    inside = (values >= leaf.low) & (values <= leaf.high)
    if leaf.dtype.kind != "f" and values.dtype.kind == "f":
        inside &= values == np.rint(values)
    return _first(~inside & widen(in_use, values))


def _outside_space(name: str, leaf: Leaf, value: Any, element: tuple[int, ...]) -> RunError:
    return RunError(f"the {describe_misfit(name, leaf, value, element)}")


def _first(flags: Array) -> tuple[int, ...] | None:
    return first(flags) if flags.any() else None


def _first_agent(flags: Array, spec: Spec) -> str | None:
    """The name of the first agent that is flagged in `flags[E, A]`."""
    index = _first(flags)
    return repr(spec.agents[index[1]]) if index else None
