"""The agents of a game or a team, with their spaces, in groups of equal spaces."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from runner.core.actions import ActionCodec
from runner.core.entities import Declared, check_entities, describe_entities, rebuild_entities
from runner.core.errors import InputError
from runner.core.padded import Padded
from runner.core.spaces import VARYING, Layout, Space, describe, find_parts, rebuild, summarize
from runner.core.trees import Array, Tree, as_index, tree_map


@dataclass(frozen=True)
class Group:
    """Agents with equal spaces. `columns` are their indices among all agents of the `Spec`."""

    agents: tuple[Hashable, ...]
    columns: list[int]
    observation_space: Space
    action_space: Space
    logarithmic_actions: bool = False  # see `ActionCodec`
    entities: Declared = field(default_factory=dict)  # empty unless all its agents declare the same

    @cached_property
    def index(self) -> slice | Array:
        """`array[:, index]` has the values of `array[:, columns]`, but may not be a copy."""
        return as_index(self.columns)

    @cached_property
    def observations(self) -> Layout:
        return Layout(self.observation_space)

    @cached_property
    def actions(self) -> ActionCodec:
        return ActionCodec(self.action_space, self.logarithmic_actions)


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
    # False if teams of equal spaces have different roles, and their observations do not say which.
    symmetric: bool = field(default=True, kw_only=True)
    # The teams of env.teams=auto, if they do not follow from the agents' ids.
    teams: Mapping[str, Sequence[Hashable]] | None = field(default=None, kw_only=True)
    infos: Sequence[str] = field(default=(), kw_only=True)  # logged as if in flow.infos
    # How team=scripted plays: a function of a team's view and a generator, which gives actions.
    script: Callable[..., Tree] | None = field(default=None, kw_only=True)
    # Further such functions, by the names that team.level takes.
    script_levels: Mapping[str, Callable[..., Tree]] = field(default_factory=dict, kw_only=True)
    # For team.encoder: the sets of entities in flat observations, by agent and then by name.
    entities: Mapping[Any, Declared] = field(default_factory=dict, kw_only=True)
    state_entities: Declared = field(default_factory=dict, kw_only=True)  # by name

    def __post_init__(self) -> None:
        for agent, space in self.action_spaces.items():
            if varying := find_parts(space, (*VARYING, Padded)):
                raise InputError(
                    f"The actions of {agent!r} have the space {varying[0][1]}, but only "
                    "observations may vary in size. Wrap the game so that its actions are Box, "
                    "Discrete, MultiDiscrete or MultiBinary, and mask those that do not apply."
                )
        spaces = *self.observation_spaces.values(), *self.action_spaces.values(), self.state_space
        distinct = {id(space): space for space in spaces if space is not None}
        for space in distinct.values():
            Layout(space)  # refuses a space that is too large, before anything traverses it
        self._check_entities()

    def _check_entities(self) -> None:
        checked = set()
        for agent, declared in self.entities.items():
            if agent not in self.observation_spaces:
                raise InputError(
                    f"Spec.entities has the key {agent!r}, which is no agent. Give the sets by "
                    "agent, as in dict.fromkeys(agents, {name: runner.Entities(...)})."
                )
            space = self.observation_spaces[agent]
            if (id(declared), id(space)) not in checked:
                check_entities(declared, space, f"Spec.entities[{agent!r}]")
                checked.add((id(declared), id(space)))
        if self.state_entities and self.state_space is not None:
            check_entities(self.state_entities, self.state_space, "Spec.state_entities")

    @classmethod
    def rebuild(cls, agents: Sequence[str], groups: list[dict[str, Any]], masked: bool) -> "Spec":
        """The inverse of `describe`."""
        group_of = {agent: group for group in groups for agent in group["agents"]}
        observation_spaces = {
            agent: rebuild(group_of[agent]["observation_space"]) for agent in agents
        }
        action_spaces = {agent: rebuild(group_of[agent]["action_space"]) for agent in agents}
        return cls(observation_spaces, action_spaces, masked=masked)

    @cached_property
    def agents(self) -> tuple[Hashable, ...]:
        return tuple(self.observation_spaces)

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        """The groups of agents with equal spaces, in the order of their first agents."""
        columns_by_spaces: dict[str, list[int]] = {}
        for column, agent in enumerate(self.agents):
            spaces = self.observation_spaces[agent], self.action_spaces[agent]
            key = repr([describe(space) for space in spaces])
            columns_by_spaces.setdefault(key, []).append(column)
        groups = []
        for columns in columns_by_spaces.values():
            agents = tuple(self.agents[column] for column in columns)
            observation_space = self.observation_spaces[agents[0]]
            action_space = self.action_spaces[agents[0]]
            first, *others = (self.entities.get(agent, {}) for agent in agents)
            entities = first if all(other == first for other in others) else {}
            groups.append(
                Group(agents, columns, observation_space, action_space, entities=entities)
            )
        return tuple(groups)

    @cached_property
    def _states(self) -> Layout:
        assert self.state_space is not None
        return Layout(self.state_space)

    @cached_property
    def idle_actions(self) -> dict[Hashable, Tree]:
        """For each agent, the action that is nearest to zero."""
        actions = {}
        for agent, space in self.action_spaces.items():
            # `[()]` turns an array without axes into a scalar.
            actions[agent] = tree_map(lambda array: array[()], Layout(space).blank())
        return actions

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
        return {
            agent: group.actions.flatten(group_actions)
            for group, group_actions in zip(self.groups, self.split(actions), strict=True)
            for agent in group.agents
        }

    def describe(self) -> list[dict[str, Any]]:
        """The groups as JSON."""
        descriptions = []
        for group in self.groups:
            description: dict[str, Any] = {
                "agents": [str(agent) for agent in group.agents],
                "observation_space": describe(group.observation_space),
                "action_space": describe(group.action_space),
            }
            if group.entities:
                description["entities"] = describe_entities(group.entities)
            descriptions.append(description)
        return descriptions

    def _only_group(self) -> Group:
        if len(self.groups) > 1:
            raise ValueError("These agents have different spaces: look at each of spec.groups.")
        return self.groups[0]


def with_entities_of(spec: Spec, groups: list[dict[str, Any]]) -> Spec:
    """`spec` with the entities of `groups`, which are as `Spec.describe` gives them."""
    entities: dict[Any, Declared] = {}
    for group, described in zip(spec.groups, groups, strict=True):
        entities |= dict.fromkeys(group.agents, rebuild_entities(described.get("entities", {})))
    return replace(spec, entities=entities)


def describe_state(spec: Spec) -> dict[str, Any]:
    """The state's space and entities as JSON."""
    return {
        "state_space": None if spec.state_space is None else describe(spec.state_space),
        "state_entities": describe_entities(spec.state_entities),
    }


def in_words(groups: list[dict[str, Any]]) -> str:
    """The groups of `Spec.describe` as a phrase for a message."""
    phrases = []
    for group in groups:
        count = len(group["agents"])
        noun = "agents" if count > 1 else "agent"
        observations = summarize(group["observation_space"])
        actions = summarize(group["action_space"])
        phrases.append(f"{count} {noun} with observations {observations} and actions {actions}")
    return " and ".join(phrases)
