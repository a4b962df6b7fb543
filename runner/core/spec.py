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
    """The agents of a `Spec` that have equal spaces, and whose values therefore share arrays.

    - `agents`: their ids.
    - `columns`: their indices among all agents of the `Spec`, as in `view.acts[:, group.columns]`.
    - `observation_space`, `action_space`: the Gymnasium spaces of each of them.
    - `logarithmic_actions`: whether `actions` scales a wide Box logarithmically near 0.
    - `entities`: the `Entities` of their observations, by name. Empty unless all declare the same.
    """

    agents: tuple[Hashable, ...]
    columns: list[int]
    observation_space: Space
    action_space: Space
    logarithmic_actions: bool = False
    entities: Declared = field(default_factory=dict)

    @cached_property
    def index(self) -> slice | Array:
        """`columns` as a faster index. `array[:, index]` may be a view, and not a copy."""
        return as_index(self.columns)

    @cached_property
    def observations(self) -> Layout:
        """The observation space's layout, whose `flatten(obs)` lists a nested value's arrays."""
        return Layout(self.observation_space)

    @cached_property
    def actions(self) -> ActionCodec:
        """Converts between the action space and flat arrays, and makes masks and samples."""
        return ActionCodec(self.action_space, self.logarithmic_actions)


@dataclass(frozen=True)
class Spec:
    """The agents of a game, or of one team in it, with their Gymnasium spaces.

    - `observation_spaces`, `action_spaces`: by agent id, in the game's order.
    - `state_space`: the space of the global state, if the game has one.
    - `masked`: whether an action can ever be illegal.
    - `turn_based`: whether agents take turns.
    - `endless`: whether only `env.max_steps` may end an episode.
    - `symmetric`: false if teams of equal spaces have different roles, and their observations do
      not say which. Self-play then gives each a policy of its own.
    - `teams`: the agents of each team for `env.teams=auto`, if they do not follow from the ids.
    - `infos`: the infos that are logged as if `flow.infos` named them.
    - `script`: how `team=scripted` plays: a function of a team's view and a generator, which
      returns actions.
    - `script_levels`: further such functions, by the names that `team.level` takes.
    - `entities`: for `team.encoder`, the `Entities` in flat observations, by agent and then by
      name.
    - `state_entities`: those in the global state, by name.

    Observations, masks and actions come **by group** of agents with equal spaces: as they are if
    there is one group, and otherwise as a list with an entry for each of `groups`.
    """

    observation_spaces: Mapping[Any, Space]
    action_spaces: Mapping[Any, Space]
    state_space: Space | None = field(default=None, kw_only=True)
    masked: bool = field(default=False, kw_only=True)
    turn_based: bool = field(default=False, kw_only=True)
    endless: bool = field(default=False, kw_only=True)
    symmetric: bool = field(default=True, kw_only=True)
    teams: Mapping[str, Sequence[Hashable]] | None = field(default=None, kw_only=True)
    infos: Sequence[str] = field(default=(), kw_only=True)
    script: Callable[..., Tree] | None = field(default=None, kw_only=True)
    script_levels: Mapping[str, Callable[..., Tree]] = field(default_factory=dict, kw_only=True)
    entities: Mapping[Any, Declared] = field(default_factory=dict, kw_only=True)
    state_entities: Declared = field(default_factory=dict, kw_only=True)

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
        """The spec of these `agents`, in that order, from the `groups` that `describe` gave."""
        group_of = {agent: group for group in groups for agent in group["agents"]}
        observation_spaces = {
            agent: rebuild(group_of[agent]["observation_space"]) for agent in agents
        }
        action_spaces = {agent: rebuild(group_of[agent]["action_space"]) for agent in agents}
        return cls(observation_spaces, action_spaces, masked=masked)

    @cached_property
    def agents(self) -> tuple[Hashable, ...]:
        """The agents' ids, in the order of the axis A."""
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
        """The observation space of every agent. Raises `ValueError` if there are several groups."""
        return self._only_group().observation_space

    @property
    def action_space(self) -> Space:
        """The action space of every agent. Raises `ValueError` if there are several groups."""
        return self._only_group().action_space

    def split(self, by_group: Tree) -> Sequence[Tree]:
        """Observations, masks or actions as a sequence with an entry for each group."""
        return [by_group] if len(self.groups) == 1 else by_group

    def join(self, parts: Sequence[Tree]) -> Tree:
        """The inverse of `split`: the only group's entry, or else a list of all."""
        return parts[0] if len(self.groups) == 1 else list(parts)

    def flat_actions(self, actions: Tree) -> dict[Hashable, list[Any]]:
        """For each agent, the arrays `[E, group size, ...]` of its group's actions, as a list."""
        return {
            agent: group.actions.flatten(group_actions)
            for group, group_actions in zip(self.groups, self.split(actions), strict=True)
            for agent in group.agents
        }

    def describe(self) -> list[dict[str, Any]]:
        """Each group's agents, spaces and entities, as data that JSON can hold."""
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


def with_stored_entities(spec: Spec, groups: list[dict[str, Any]]) -> Spec:
    """A copy with the entities of `groups`, which `Spec.describe` gave for the same spaces."""
    entities: dict[Any, Declared] = {}
    for group, described in zip(spec.groups, groups, strict=True):
        entities |= dict.fromkeys(group.agents, rebuild_entities(described.get("entities", {})))
    return replace(spec, entities=entities)
