"""Who plays: the agents of a game or a team, in groups of equal spaces."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from runner.core.actions import ActionCodec
from runner.core.spaces import Layout, Space, describe, rebuild, summarize
from runner.core.trees import Array, Tree, as_index, tree_map


@dataclass(frozen=True)
class Group:
    """Agents with equal spaces. `columns` are their places among all agents of the `Spec`."""

    agents: tuple[Hashable, ...]
    columns: list[int]
    observation_space: Space
    action_space: Space

    @cached_property
    def index(self) -> slice | Array:
        """`array[:, index]` has the values of `array[:, columns]`, but may not be a copy."""
        return as_index(self.columns)

    @cached_property
    def observations(self) -> Layout:
        return Layout(self.observation_space)

    @cached_property
    def actions(self) -> ActionCodec:
        return ActionCodec(self.action_space)


@dataclass(frozen=True)
class Spec:
    """The agents of a game, or of one team in it, with their spaces.

    Observations, masks and actions depend on the spaces, so they come by group: bare if there
    is one group, else as a list with an entry for each.
    """

    observation_spaces: Mapping[Any, Space]  # by agent, in the game's order
    action_spaces: Mapping[Any, Space]
    state_space: Space | None = field(default=None, kw_only=True)
    masked: bool = field(default=False, kw_only=True)  # whether an action can ever be illegal
    turn_based: bool = field(default=False, kw_only=True)
    endless: bool = field(default=False, kw_only=True)  # whether only env.max_steps may end it
    # False if teams of equal spaces have different parts, and their observations do not say which.
    symmetric: bool = field(default=True, kw_only=True)
    # The teams of env.teams=auto, if the agents' ids do not tell them.
    teams: Mapping[str, Sequence[Hashable]] | None = field(default=None, kw_only=True)
    infos: Sequence[str] = field(default=(), kw_only=True)  # logged as if in flow.infos
    # How team=scripted plays: a function of a team's view and a generator, which gives actions.
    script: Callable[..., Tree] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        spaces = *self.observation_spaces.values(), *self.action_spaces.values(), self.state_space
        for space in {id(own): own for own in spaces if own is not None}.values():
            Layout(space)  # which refuses what is too large, before anything walks through it

    @classmethod
    def rebuild(cls, agents: Sequence[str], groups: list[dict[str, Any]], masked: bool) -> "Spec":
        """The inverse of `describe`."""
        homes = {agent: group for group in groups for agent in group["agents"]}
        seen, chosen = (
            {agent: rebuild(homes[agent][key]) for agent in agents}
            for key in ("observation_space", "action_space")
        )
        return cls(seen, chosen, masked=masked)

    @cached_property
    def agents(self) -> tuple[Hashable, ...]:
        return tuple(self.observation_spaces)

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        members: dict[str, list[int]] = {}
        for column, agent in enumerate(self.agents):
            spaces = self.observation_spaces[agent], self.action_spaces[agent]
            members.setdefault(repr([describe(space) for space in spaces]), []).append(column)
        groups = []
        for columns in members.values():
            agents = tuple(self.agents[column] for column in columns)
            spaces = self.observation_spaces[agents[0]], self.action_spaces[agents[0]]
            groups.append(Group(agents, columns, *spaces))
        return tuple(groups)

    @cached_property
    def _states(self) -> Layout:
        assert self.state_space is not None
        return Layout(self.state_space)

    @cached_property
    def idle_actions(self) -> dict[Hashable, Tree]:
        """For each agent, the action that is nearest to zero."""
        layouts = {agent: Layout(space) for agent, space in self.action_spaces.items()}
        return {agent: tree_map(lambda x: x[()], own.blank()) for agent, own in layouts.items()}

    @property
    def observation_space(self) -> Space:
        """The observation space of every agent, if they are one group."""
        return self._only_group().observation_space

    @property
    def action_space(self) -> Space:
        """The action space of every agent, if they are one group."""
        return self._only_group().action_space

    def split(self, by_group: Tree) -> Sequence[Tree]:
        """Observations, masks or actions as a sequence with an entry for each group."""
        return [by_group] if len(self.groups) == 1 else by_group

    def join(self, parts: Sequence[Tree]) -> Tree:
        """The inverse of `split`."""
        return parts[0] if len(self.groups) == 1 else list(parts)

    def flat_actions(self, actions: Tree) -> dict[Hashable, list[Any]]:
        """For each agent, the leaves of its group's actions."""
        pairs = zip(self.groups, self.split(actions), strict=True)
        return {a: group.actions.flatten(chosen) for group, chosen in pairs for a in group.agents}

    def describe(self) -> list[dict[str, Any]]:
        """The groups as JSON."""
        return [
            {
                "agents": [str(agent) for agent in group.agents],
                "observation_space": describe(group.observation_space),
                "action_space": describe(group.action_space),
            }
            for group in self.groups
        ]

    def _only_group(self) -> Group:
        if len(self.groups) > 1:
            raise ValueError("These agents have different spaces: look at each of spec.groups.")
        return self.groups[0]


def in_words(groups: list[dict[str, Any]]) -> str:
    """Described groups, for a message."""
    return " and ".join(
        f"{len(g['agents'])} agent{'s' * (len(g['agents']) > 1)} with observations "
        f"{summarize(g['observation_space'])} and actions {summarize(g['action_space'])}"
        for g in groups
    )
