"""Checks that a batched game's arrays have the shapes and the values that its spec promises."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from runner.core.errors import RunError
from runner.core.misfits import (
    NUMBER_KINDS,
    RoundingWatch,
    Sampler,
    describe_misfit,
    first,
    may_round,
    misfits,
    warn_of_undeclared,
)
from runner.core.spaces import Layout, Leaf, path_label
from runner.core.spec import Spec
from runner.core.trees import BRANCHES, Array, Tree, every, tree_leaves, widen
from runner.core.view import Outcome, View

AGENT_TURN = 64  # ticks for which the rounding of one agent of a group is watched


class OutcomeChecker:
    """Checks a game's outcomes. Only one whose form differs from the last is checked in full."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._accepted: list[Any] | None = None  # the form of the last outcome that passed
        self._may_round = False  # whether that form has finer numbers than the spaces declare
        self._sampler = Sampler()
        self._watches: dict[str, RoundingWatch] = {}

    def check(self, outcome: Outcome, live: Array) -> None:
        """As `check_outcome`, in a third of the time."""
        if not (isinstance(outcome, Outcome) and isinstance(outcome.view, View)):
            check_outcome(outcome, self.spec, live)  # which says what is wrong
        view = outcome.view
        by_agent = view.acts, view.alive, outcome.reward, outcome.terminated, outcome.truncated
        others = view.obs, view.legal, view.state, outcome.done, *outcome.info.values()
        form = _forms(by_agent + others)
        if form != self._accepted:
            check_outcome(outcome, self.spec, live)
            self._accepted = form
            _warn_of_undeclared(view, self.spec)
            parts = _parts(view, self.spec)
            self._may_round = any(may_round(leaf, values.dtype) for _, leaf, values, _ in parts)
        if self._may_round and self._sampler.is_due():
            self._watch_rounding(view, live)

    def _watch_rounding(self, view: View, live: Array) -> None:
        """Check a sample for values that a space would round: one copy's state and observations.

        Of each group it takes one agent at a time.
        """
        if any(watch.has_warned for watch in self._watches.values()):
            return
        turn = self._sampler.calls
        in_use = view.acts & live[:, None]
        for kind, leaf, values, columns in _parts(view, self.spec):
            if not may_round(leaf, values.dtype):
                continue
            name = f"{kind}{leaf.label}"
            rows = in_use.any(1)
            if columns:
                index = turn // AGENT_TURN % len(columns)
                name += f" of {self.spec.agents[columns[index]]!r}"
                rows = in_use[:, columns[index]]
                values = values[:, index]
            if rows.any():
                if name not in self._watches:
                    self._watches[name] = RoundingWatch(name, leaf)
                choices = np.flatnonzero(rows)
                self._watches[name].see(values[choices[turn % len(choices)]])


def _parts(view: View, spec: Spec) -> Iterator[tuple[str, Leaf, Array, Sequence[int]]]:
    """Each array of the observations and the state: its kind, leaf, values and agents' columns.

    The state has no columns.
    """
    for group, obs in zip(spec.groups, spec.split(view.obs), strict=True):
        layout = group.observations
        for leaf, values in zip(layout.leaves, layout.flatten(obs), strict=True):
            yield "observation", leaf, values, group.columns
    if view.state is not None and spec.state_space is not None:
        layout = spec._states
        for leaf, values in zip(layout.leaves, layout.flatten(view.state), strict=True):
            yield "state", leaf, values, ()


def _warn_of_undeclared(view: View, spec: Spec) -> None:
    for group, obs in zip(spec.groups, spec.split(view.obs), strict=True):
        warn_of_undeclared(f"observation of {group.agents[0]!r}", group.observation_space, obs)
    if spec.state_space is not None:
        warn_of_undeclared("state", spec.state_space, view.state)


def _forms(trees: Iterable[Tree]) -> list[Any]:
    """All that `check_outcome` looks at in each tree: its nesting, types, shapes and dtypes."""
    forms: list[Any] = []
    for tree in trees:
        if type(tree) is np.ndarray:
            forms.append((tree.shape, tree.dtype))
        elif tree is None:
            forms.append(None)
        elif isinstance(tree, dict):
            forms.append((dict, list(tree), _forms(tree.values())))
        elif isinstance(tree, list | tuple):
            forms.append((type(tree), _forms(tree)))
        else:
            forms.append(object())  # it equals nothing, so it is checked every time
    return forms


def _all_finite(trees: Iterable[Tree]) -> bool:
    for tree in trees:
        if tree is None:
            continue
        if type(tree) is np.ndarray or not isinstance(tree, BRANCHES):
            if tree.dtype.kind == "f" and not every(np.isfinite(tree)):
                return False
        elif not _all_finite(tree_leaves(tree)):
            return False
    return True


def check_view(view: View, spec: Spec, copies: int) -> View:
    """Return the view, or raise a `RunError` that says what is wrong with it."""
    if not isinstance(view, View):
        raise RunError(f"The game gave a {type(view).__name__} where a runner.View is due.")
    _check_flags(view, ("acts", "alive"), (copies, len(spec.agents)))
    if (view.legal is not None) != spec.masked:
        raise RunError("The game must give `legal` if, and only if, its spec says masked=True.")
    group_obs = spec.split(view.obs)
    if not isinstance(group_obs, list) or len(group_obs) != len(spec.groups):
        raise RunError(f"The game's obs must be a list, for each of its {len(spec.groups)} groups.")
    for group, obs in zip(spec.groups, group_obs, strict=True):
        of_group = f" for the group of {group.agents[0]!r}"
        _check_tree(group.observations, obs, (copies, len(group.agents)), "obs", of_group)
    if view.state is not None and spec.state_space is not None:
        _check_tree(spec._states, view.state, (copies,), "state", "")
    if spec.masked:
        _check_masks(spec, view.legal, copies)
    return view


def _check_masks(spec: Spec, legal: Tree, copies: int) -> None:
    group_masks = spec.split(legal)
    if not isinstance(group_masks, list) or len(group_masks) != len(spec.groups):
        raise RunError(
            f"The game's legal must be a list, for each of its {len(spec.groups)} groups. One "
            "without masks has None."
        )
    for group, tree in zip(spec.groups, group_masks, strict=True):
        of_group = f" for the group of {group.agents[0]!r}"
        masks = () if tree is None else _leaves(group.actions, tree, "legal", of_group)
        for leaf, mask in zip(group.actions.leaves, masks, strict=False):
            if leaf.discrete:
                shape = copies, len(group.agents), leaf.width
                _check_shape(f"legal{leaf.label}{of_group}", mask, shape)


def check_outcome(outcome: Outcome, spec: Spec, live: Array) -> Outcome:
    """Return the outcome, or raise a `RunError` that says what is wrong with it."""
    if not isinstance(outcome, Outcome):
        raise RunError(f"The game gave a {type(outcome).__name__} where a runner.Outcome is due.")
    shape = len(live), len(spec.agents)
    check_view(outcome.view, spec, len(live))
    _check_flags(outcome, ("terminated", "truncated"), shape)
    _check_flags(outcome, ("done",), live.shape)
    _check_shape("reward", outcome.reward, shape)
    for name, values in outcome.info.items():
        _check_shape(f"info[{name!r}]", values, shape)
    return outcome


def check_values(
    view: View,
    alive: Array,
    reward: Array | None,
    spec: Spec,
    describe_agent: Callable[[int], str],
) -> None:
    """Refuse NaN and infinity, and what a space of whole numbers cannot hold.

    `describe_agent` names the agent of a column, for the message.
    """
    if not _all_finite((reward, view.obs, view.state)):
        _refuse_not_finite(view, alive, reward, spec, describe_agent)
    for group in spec.groups:
        if group.observations.has_whole_numbers:
            _check_whole_numbers(view, alive, spec, describe_agent)
            return
    if view.state is not None and spec.state_space is not None and spec._states.has_whole_numbers:
        _check_whole_numbers(view, alive, spec, describe_agent)


def _check_whole_numbers(
    view: View, alive: Array, spec: Spec, describe_agent: Callable[[int], str]
) -> None:
    """An agent that does not act may have a placeholder, such as -1, if learners can encode it."""
    for kind, leaf, values, columns in _parts(view, spec):
        unfit = misfits(leaf, values)
        if unfit is None:
            continue
        in_use = (view.acts & alive)[:, columns] if columns else alive.sum(1) > 0
        unfit &= widen(in_use, values) | _overruns_one_hot(leaf, values)
        if unfit.any():
            index = first(unfit)
            of_agent = f" of {describe_agent(columns[index[1]])}" if columns else ""
            element = index[in_use.ndim :]
            name = f"{kind}{leaf.label}{of_agent}"
            raise RunError(f"the {describe_misfit(name, leaf, values[index], element)}")
    for group, obs in zip(spec.groups, spec.split(view.obs), strict=True):
        for path, _ in group.observations.graphs:
            if stray := _stray_edge(reduce(getitem, path, obs), alive[:, group.index]):
                (_, agent, _), fault = stray
                of_agent = describe_agent(group.columns[agent])
                raise RunError(f"the observation{path_label(path)} of {of_agent} {fault}")
    if view.state is not None and spec.state_space is not None:
        for path, _ in spec._states.graphs:
            if stray := _stray_edge(reduce(getitem, path, view.state), alive.sum(1) > 0):
                raise RunError(f"the state{path_label(path)} {stray[1]}")


def _stray_edge(graph: Tree, in_use: Array) -> tuple[tuple[int, ...], str] | None:
    """The index of the first edge of a `PaddedGraph` that leads nowhere, and the fault in words."""
    links = graph["edge_links"].astype(np.intp)
    node_present = graph["node_present"].astype(bool)
    nodes = links.clip(0, node_present.shape[-1] - 1)
    is_present = np.take_along_axis(node_present[..., None], nodes, axis=-2)
    is_padding = ~graph["edge_present"].astype(bool)
    fits = (links == nodes) & (is_present | is_padding[..., None])
    stray = ~fits & widen(in_use, fits)
    if not stray.any():
        return None
    index = first(stray)[:-1]
    return index, (
        f"has the edge_links {links[index].tolist()} at [{index[-1]}]. An edge that is present "
        "must join nodes that are present. Give the others (0, 0)."
    )


def _overruns_one_hot(leaf: Leaf, values: Array) -> Array:
    """Flags the values that are no index into the leaf's one-hot features, even from the end."""
    if not leaf.discrete:
        return np.zeros(values.shape, bool)
    starts = (np.cumsum(leaf.choices) - leaf.choices).reshape(leaf.shape)
    index = values.astype(float) - leaf.low + starts
    overruns: Array = (index >= leaf.width) | (index < -leaf.width)
    return overruns


def _refuse_not_finite(
    view: View,
    alive: Array,
    reward: Array | None,
    spec: Spec,
    describe_agent: Callable[[int], str],
) -> None:
    """NaN and infinity would spread through a learner's weights.

    In an observation or a state for which nobody is `alive`, they become 0 instead.
    """
    # What each array is, the agents' columns along its second axis, and the array.
    arrays: list[tuple[str, Sequence[int], Array | None]]
    arrays = [("reward", range(len(spec.agents)), reward)]
    for group, obs in zip(spec.groups, spec.split(view.obs), strict=True):
        arrays += [("observation", group.columns, array) for array in tree_leaves(obs)]
    arrays += [("state", (), array) for array in tree_leaves(view.state)]
    for kind, columns, array in arrays:
        if array is None or array.dtype.kind != "f" or every(np.isfinite(array)):
            continue
        not_finite = ~np.isfinite(array)
        if kind != "reward":
            in_use = widen(alive[:, columns] if columns else alive.sum(1) > 0, array)
            if not (not_finite & in_use).any():
                array[not_finite] = 0
                continue
            not_finite &= in_use
        index = tuple(np.argwhere(not_finite)[0])
        of_agent = f" of {describe_agent(columns[index[1]])}" if columns else ""
        raise RunError(f"the game gave {array[index]} in the {kind}{of_agent}.")


def _leaves(layout: Layout, tree: Tree, name: str, of_group: str) -> list[Any]:
    try:
        return layout.flatten(tree)
    except ValueError as error:
        raise RunError(f"In the game's {name}{of_group}, {error}.") from None


def _check_tree(
    layout: Layout, tree: Tree, batch_shape: tuple[int, ...], name: str, of_group: str
) -> None:
    for leaf, value in zip(layout.leaves, _leaves(layout, tree, name, of_group), strict=True):
        if getattr(value, "shape", None) != batch_shape + leaf.shape:
            axes = "the copies, the agents" if of_group else "the copies"
            fix = f"Give it the axes of {axes} and its space, or correct the space."
            _check_shape(f"{name}{leaf.label}{of_group}", value, batch_shape + leaf.shape, fix)
        if isinstance(value.dtype, np.dtype) and value.dtype.kind in NUMBER_KINDS:
            continue
        raise RunError(
            f"The game's {name}{leaf.label}{of_group} is of type {value.dtype}. Give a numpy array "
            "of numbers."
        )


def _check_flags(holder: object, names: tuple[str, ...], shape: tuple[int, ...]) -> None:
    for name in names:
        flags = getattr(holder, name)
        _check_shape(name, flags, shape)
        if flags.dtype != bool:
            raise RunError(f"The game's {name} must be of type bool, not {flags.dtype}.")


def _check_shape(name: str, array: Any, shape: tuple[int, ...], fix: str = "") -> None:
    if not isinstance(array, np.ndarray):
        raise RunError(f"The game's {name} is a {type(array).__name__}, not a numpy array.")
    if array.shape != shape:
        raise RunError(f"The game's {name} has the shape {array.shape}, not {shape}. {fix}".strip())
