"""The arrays of all copies of a compiled game."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from runner.config.limits import machine_memory
from runner.core.errors import InputError
from runner.core.spaces import Layout
from runner.core.spec import Group, Spec
from runner.core.trees import Array, Tree, tree_map
from runner.core.view import Outcome, View
from runner.games.compiled import messages

# What a copy's part of a view or an outcome holds before the game writes to it.
VIEW_DEFAULTS = {"obs": 0, "acts": True, "alive": True, "legal": True, "state": 0}
OUTCOME_DEFAULTS = {
    "reward": 0,
    "terminated": False,
    "truncated": False,
    "done": False,
    "info": np.nan,
}


class Copies:
    """What the rules read and write. Each array is `[E, ...]`, and is never replaced."""

    def __init__(
        self,
        count: int,
        rng: np.random.Generator,
        spec: Spec,
        initial_state: Mapping[str, Array],
        info_names: Iterable[str],
    ) -> None:
        _check_memory(count, spec, initial_state)
        self.spec = spec
        self.state = {
            name: np.repeat(value[None], count, 0) for name, value in initial_state.items()
        }
        self.seeds = rng.bit_generator
        self.streams = np.zeros((count, 1), np.uint64)
        self.actions = spec.join(
            [group.actions.blank(count, len(group.agents)) for group in spec.groups]
        )
        self._action_leaves = self._flat_actions(self.actions)
        self.rows = np.zeros(count, bool)  # the copies that the rules are to run on
        self.outcome = _blank_outcome(count, spec, info_names)
        self.has_begun = False  # whether the rules have run, or a checkpoint was restored
        self.current = 0  # the copy whose state the game's attributes show
        self.in_rules = False  # whether the rules are running as plain Python
        self.run: Callable[[bool], None] | None = None  # the compiled rules, bound to the arrays
        self.spot_check: Any = None  # a `SpotCheck`, if the rules are a user's

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"run": None}  # which knows the arrays by their addresses

    def share_initial_state(self) -> None:
        """Give all copies what was written to the first before the game began."""
        if not self.has_begun:
            for array in self.state.values():
                array[1:] = array[0]

    def set_actions(self, actions: Tree) -> None:
        for leaf, values in zip(self._action_leaves, self._flat_actions(actions), strict=True):
            leaf[...] = values

    def set_state(self, name: str, value: Any) -> None:
        """Assign to one attribute in the state of the current copy."""
        array = self.state[name]
        is_number = array.ndim == 1
        if self.in_rules and not is_number:
            raise InputError(messages.replaced(f"self.{name}"))
        if is_number and array.dtype.kind in "biu" and isinstance(value, float | np.floating):
            raise InputError(messages.truncated(name))
        array[self.current] = value

    @contextmanager
    def playing(self, copy: int) -> Iterator[None]:
        """Make it the current copy, for rules that run as plain Python."""
        self.current, self.in_rules = copy, True
        try:
            yield
        finally:
            self.current, self.in_rules = 0, False

    def view_parts(self) -> dict[str, Tree]:
        """The view's arrays by name. A number in the global state gets an axis, for writing."""
        view = parts(self.outcome.view, VIEW_DEFAULTS)
        view["state"] = tree_map(lambda x: x[:, None] if x.ndim == 1 else x, view["state"])
        return {name: part for name, part in view.items() if part is not None}

    def outcome_parts(self) -> dict[str, Tree]:
        return parts(self.outcome, OUTCOME_DEFAULTS)

    def _flat_actions(self, actions: Tree) -> list[Array]:
        leaves = []
        for group, tree in zip(self.spec.groups, self.spec.split(actions), strict=True):
            leaves += group.actions.flatten(tree)
        return leaves


def parts(record: View | Outcome, names: Iterable[str]) -> dict[str, Tree]:
    return {name: getattr(record, name) for name in names}


def as_numbers(value: Any) -> Array | None:
    """An attribute as the array that the rules read, or None if they cannot read it."""
    with suppress(ValueError):  # a ragged list
        if isinstance(value, int | float | complex | np.generic | np.ndarray | list | tuple):
            array = np.asarray(value, order="C")
            return array if array.dtype.kind in "biufc" else None
    return None


def _check_memory(copies: int, spec: Spec, state: Mapping[str, Array]) -> None:
    size = sum(array.nbytes for array in state.values())  # of one copy, in bytes
    for group in spec.groups:
        size += len(group.agents) * sum(leaf.low.nbytes for leaf in group.observations.leaves)
    if spec.state_space is not None:
        size += sum(leaf.low.nbytes for leaf in Layout(spec.state_space).leaves)
    if copies * size > machine_memory():
        raise InputError(
            f"flow.envs={copies} copies of {len(spec.agents)} agents need about "
            f"{copies * size / 1e9:,.0f} GB, which is more than there is. Lower either."
        )


def _blank_outcome(copies: int, spec: Spec, info_names: Iterable[str]) -> Outcome:
    """The arrays that every step writes to."""
    shape = copies, len(spec.agents)
    obs = [group.observations.blank(copies, len(group.agents)) for group in spec.groups]
    legal = spec.join([_masks(group, copies) for group in spec.groups]) if spec.masked else None
    state = None if spec.state_space is None else Layout(spec.state_space).blank(copies)
    return Outcome(
        View(spec.join(obs), np.ones(shape, bool), np.ones(shape, bool), legal, state),
        reward=np.zeros(shape),
        terminated=np.zeros(shape, bool),
        truncated=np.zeros(shape, bool),
        done=np.zeros(copies, bool),
        info={name: np.full(shape, np.nan) for name in info_names},
    )


def _masks(group: Group, copies: int) -> Tree:
    return tree_map(np.ndarray.copy, group.actions.all_legal(copies, len(group.agents)))
