"""Selecting some agents, such as a team, from arrays that are laid out for all of them."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from runner.core.actions import InvalidActionError
from runner.core.spec import Group, Spec
from runner.core.trees import Array, Tree, as_index, tree_map
from runner.core.view import Outcome, View


class Location(NamedTuple):
    """Where a group of the part lies in the whole."""

    group: Group
    source: int  # the index of the whole's group that holds its agents
    columns: slice | Array  # their columns in that group
    select: Callable[[Array], Array]  # copies those columns
    agents: slice | Array  # their columns among all agents of the whole


class AgentSubset:
    """Selects the agents of `part` from arrays laid out for `whole`, and writes them back."""

    def __init__(self, whole: Spec, part: Spec) -> None:
        self.whole = whole
        self.part = part
        self.columns = [whole.agents.index(agent) for agent in part.agents]
        self._select = _selector(self.columns, len(whole.agents))
        self._all_legal_cache: dict[int, Tree] = {}  # by the number of copies; read-only
        self._locations = [_locate(whole, group) for group in part.groups]
        self._is_whole = len(whole.groups) == len(part.groups) == 1 and whole.agents == part.agents

    def view(self, view: View) -> View:
        """The part's view, in new arrays. It has masks even if the game has none."""
        return View(
            self.pick(view.obs),
            self._select(view.acts),
            self._select(view.alive),
            self._masks(view),
            None if view.state is None else tree_map(np.array, view.state),
            view.first.copy(),
            view.test,
        )

    def outcome(self, outcome: Outcome) -> Outcome:
        """The part's outcome, in new arrays."""
        select = self._select
        info = {}
        for name, values in outcome.info.items():
            info[name] = select(values)
        return Outcome(
            self.view(outcome.view),
            select(outcome.reward),
            select(outcome.terminated),
            select(outcome.truncated),
            outcome.done.copy(),
            info,
            waiting=outcome.waiting,
        )

    def pick(self, trees: Tree) -> Tree:
        """The part's observations, masks or actions."""
        if self._is_whole:
            return tree_map(self._select, trees)
        if trees is None:
            return self.part.join([None] * len(self._locations))
        by_group = self.whole.split(trees)
        picked = []
        for location in self._locations:
            picked.append(tree_map(location.select, by_group[location.source]))
        return self.part.join(picked)

    def put(self, actions: Tree, merged: list[Tree]) -> None:
        """Write the part's valid actions into the whole's, which have an entry for each group."""
        for location, group_actions in zip(self._locations, self.part.split(actions), strict=True):
            _write(location, group_actions, merged)

    def put_actions(self, actions: Tree, view: View, merged: list[Tree]) -> None:
        """Check the part's actions against the whole's `view`, and write them into `merged`."""
        count = len(self._locations)
        by_group = self.part.split(actions)
        if not isinstance(by_group, (list, tuple)) or len(by_group) != count:
            raise InvalidActionError(
                f"its agents have different spaces, so it must return a list of {count} "
                "entries: the actions of each of context.spec.groups"
            )
        for index, location in enumerate(self._locations):
            group = location.group
            legal = None
            if view.legal is not None:
                legal = tree_map(location.select, self.whole.split(view.legal)[location.source])
            try:
                checked = group.actions.check(by_group[index], legal, view.acts[:, location.agents])
            except InvalidActionError as error:
                if error.where is None:
                    raise
                copy, agent = error.where
                raise InvalidActionError(
                    f"for {group.agents[agent]!r} in copy {copy}, {error}"
                ) from None
            _write(location, checked, merged)

    def _masks(self, view: View) -> Tree:
        """The part's masks. Where the game gives none, they allow every action."""
        if view.legal is None:
            return self._all_legal(len(view.acts))
        masks = list(self.part.split(self.pick(view.legal)))
        for index, mask in enumerate(masks):
            if mask is None:
                masks[index] = self.part.split(self._all_legal(len(view.acts)))[index]
        return self.part.join(masks)

    def _all_legal(self, copies: int) -> Tree:
        if copies not in self._all_legal_cache:
            groups = self.part.groups
            masks = [group.actions.all_legal(copies, len(group.agents)) for group in groups]
            self._all_legal_cache[copies] = self.part.join(masks)
        # The same arrays in new containers, because a team may change a dict.
        return tree_map(lambda mask: mask, self._all_legal_cache[copies])


def _locate(whole: Spec, group: Group) -> Location:
    source = next(i for i, other in enumerate(whole.groups) if group.agents[0] in other.agents)
    source_agents = whole.groups[source].agents
    columns = [source_agents.index(agent) for agent in group.agents]
    select = _selector(columns, len(source_agents))
    agents = as_index([whole.agents.index(agent) for agent in group.agents])
    return Location(group, source, as_index(columns), select, agents)


def _selector(columns: list[int], width: int) -> Callable[[Array], Array]:
    """A function that copies these columns of an array `[E, width, ...]`."""
    if columns == list(range(width)):
        return methodcaller("copy")
    return partial(_copy_columns, as_index(columns))


def _copy_columns(columns: slice | Array, array: Array) -> Array:
    return array[:, columns].copy()


def _write(location: Location, actions: Tree, merged: list[Tree]) -> None:
    """Write a group's actions into its columns of the whole's."""
    layout = location.group.actions
    if not layout.nested:
        merged[location.source][:, location.columns] = actions
        return
    targets = layout.flatten(merged[location.source])
    for index, values in enumerate(layout.flatten(actions)):
        targets[index][:, location.columns] = values
