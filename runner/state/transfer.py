"""Matches the agents that a policy was learned for with those of another team.

Groups are as `Spec.describe` gives them. Each group of the team takes the role of a stored group
whose spaces fit, and its agent i plays as that group's agent i modulo the group's size.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from runner.core.errors import InputError
from runner.core.spec import in_words

Described: TypeAlias = Mapping[str, Any]  # a group, a space, or sets of entities, as JSON

AS_IN_TRAINING = "set the game up as it was in training"
MAX_NAMED = 6  # agents in one line of the log


@dataclass(frozen=True)
class GroupMatch:
    """A group of the team, and the stored group whose role it takes."""

    current: Described
    stored: Described
    source: int  # the index of the stored group

    @property
    def origins(self) -> list[int]:
        """For each agent, the index of the stored agent that it plays as."""
        return [index % len(self.stored["agents"]) for index in range(len(self.current["agents"]))]

    @property
    def has_same_shapes(self) -> bool:
        """Whether the observations differ at most in their bounds, and in their padding."""
        stored, current = self.stored["observation_space"], self.current["observation_space"]
        return _outline(stored, {}) == _outline(current, {})

    @property
    def has_same_sets(self) -> bool:
        """Whether both declare the same kinds of entities, and as many other numbers."""
        stored, current = (
            _outline(group["observation_space"], group.get("entities", {}))
            for group in (self.stored, self.current)
        )
        return bool(self.stored.get("entities")) and stored == current

    @property
    def fits(self) -> bool:
        has_same_actions = self.stored["action_space"] == self.current["action_space"]
        return has_same_actions and (self.has_same_shapes or self.has_same_sets)

    @property
    def recounted(self) -> dict[str, tuple[Described, Described]]:
        """The declared sets that have another number of slots: stored and current, by name."""
        if not self.has_same_sets:
            return {}
        stored, current = (dict(_sets(group["entities"])) for group in (self.stored, self.current))
        return {
            name: (entities, current[name])
            for name, entities in stored.items()
            if entities["count"] != current[name]["count"]
        }

    @property
    def entities(self) -> Described:
        """The sets by which the policy reads the group's observations."""
        return (self.current if self.recounted else self.stored).get("entities", {})

    @property
    def has_other_padding(self) -> bool:
        """Whether a Sequence or a Graph has room for another number of items."""
        return any(
            stored.get(key) != current.get(key)
            for stored, current in self._parts()
            for key in ("size", "max_nodes", "max_edges")
        )

    @property
    def has_other_bounds(self) -> bool:
        """Whether a Box of the observations has other bounds, however many slots it has."""
        return any(
            _bounds(stored, current) != _bounds(current, stored)
            for stored, current in self._parts()
            if stored["type"] == "Box"
        )

    def _parts(self) -> Iterator[tuple[Described, Described]]:
        stored, current = self.stored["observation_space"], self.current["observation_space"]
        return zip(_parts(stored), _parts(current), strict=True)


@dataclass(frozen=True)
class Transfer:
    """How a stored policy plays a team: a match for each of the team's groups."""

    stored: Sequence[Described]
    matches: Sequence[GroupMatch]

    @classmethod
    def between(cls, stored: Sequence[Described], current: Sequence[Described]) -> "Transfer":
        """Raises `InputError`, with the reason, if a group finds no role."""
        if _sizes_and_spaces(stored) == _sizes_and_spaces(current):
            pairs = enumerate(zip(current, stored, strict=True))
            return cls(stored, [GroupMatch(*groups, source) for source, groups in pairs])
        return cls(stored, [_find_role(index, stored, current) for index in range(len(current))])

    @property
    def keeps_roles(self) -> bool:
        """Whether the team has all the stored groups, in their order."""
        return [match.source for match in self.matches] == list(range(len(self.stored)))

    @property
    def is_identity(self) -> bool:
        """Whether the team differs from the stored one at most in its agents' ids."""
        current = [match.current for match in self.matches]
        is_recounted = any(match.recounted for match in self.matches)
        return _sizes_and_spaces(self.stored) == _sizes_and_spaces(current) and not is_recounted

    @property
    def keeps_entities(self) -> bool:
        """Whether the policy reads the observations by the entities that the game declares."""
        return all(match.entities == match.current.get("entities", {}) for match in self.matches)

    def describe(self, tells_agents_apart: bool = True) -> str:
        """How roles, agents and entities are mapped. Empty if all are as they were stored."""
        phrases = []
        for match in self.matches:
            if match.current["agents"] != match.stored["agents"] or not self.keeps_roles:
                phrases.append(_describe_agents(match, tells_agents_apart))
            phrases += _describe_observations(match)
        used = {match.source for match in self.matches}
        for source, group in enumerate(self.stored):
            if source not in used:
                phrases.append(f"nobody takes the role of {_named(group['agents'])}")
        return "; ".join(dict.fromkeys(phrases))


def _find_role(index: int, stored: Sequence[Described], current: Sequence[Described]) -> GroupMatch:
    """Of the stored groups that fit, the first that stands out by ids, by spaces, or by place."""
    group = current[index]
    matches = [GroupMatch(group, other, source) for source, other in enumerate(stored)]
    fitting = [match for match in matches if match.fits]
    if not fitting:
        raise InputError(_misfit(matches))
    by_ids = [match for match in fitting if set(match.stored["agents"]) & set(group["agents"])]
    by_space = [
        match
        for match in fitting
        if match.stored["observation_space"] == group["observation_space"]
    ]
    by_place = [match for match in fitting if match.source == index and len(stored) == len(current)]
    for candidates in by_ids, by_space, by_place, fitting:
        if len(candidates) == 1:
            return candidates[0]
    roles = " or of ".join(_named(match.stored["agents"]) for match in fitting)
    raise InputError(
        f"{_named(group['agents'])} could take the role of {roles}. Give the agents the ids that "
        "they had in training."
    )


def _misfit(matches: Sequence[GroupMatch]) -> str:
    """Why none of the stored groups fits."""
    group = matches[0].current
    alike = [match for match in matches if match.stored["action_space"] == group["action_space"]]
    if not alike:
        return f"The actions differ. Load another team's policy, or {AS_IN_TRAINING}."
    stored, current = alike[0].stored.get("entities", {}), group.get("entities", {})
    if not (stored and current):
        return (
            f"The observations differ. Load another team's policy, or {AS_IN_TRAINING}. If only "
            "the number of entities differs, declare them with env.obs_entities in both games, "
            "and train with team.encoder=deep_sets."
        )
    return (
        f"The observations differ in more than the number of entities. Load another team's policy, "
        f"or {AS_IN_TRAINING}."
    )


def misfit_in_words(stored: list[dict[str, Any]], current: list[dict[str, Any]]) -> str:
    """Such as "is for 3 agents with ..., but this team has 5 agents with ..."."""
    expected, actual = in_words(stored), in_words(current)
    detail = "" if expected != actual else " (other bounds, types or entities)"
    return f"is for {expected}, but this team has {actual}{detail}"


def _sizes_and_spaces(groups: Sequence[Described]) -> list[tuple[int, Any, Any]]:
    return [
        (len(group["agents"]), group["observation_space"], group["action_space"])
        for group in groups
    ]


def _outline(space: Described, declared: Described, path: tuple[str, ...] = ()) -> Any:
    """A space without its Boxes' bounds, and without the numbers of slots of its sets."""
    kind = space["type"]
    if "parts" in space:
        parts = space["parts"]
        return kind, [(key, _outline(part, declared, (*path, str(key)))) for key, part in parts]
    if kind.startswith("Padded"):
        return kind, [_outline(item, {}) for item in _items(space)]
    if kind != "Box":
        return space
    sets = {name: each for name, each in declared.items() if each["part"] == ".".join(path)}
    if not sets:
        return kind, space["dtype"], list(space["shape"])
    return kind, space["dtype"], _outline_of_sets(sets, math.prod(space["shape"]))


def _outline_of_sets(declared: Described, length: int) -> Any:
    """How many of `length` numbers are in no set, and what an entity of each set is like."""
    kinds = {}
    for name, entities in declared.items():
        size = sum(entities["size"])
        length -= entities["count"] * size
        inner = _outline_of_sets(entities["entities"], size)
        kinds[name] = entities["present"], entities["numbered"], inner
    return length, kinds


def _sets(declared: Described, prefix: str = "") -> Iterator[tuple[str, Described]]:
    """The sets, and those within their entities, with their names."""
    for name, entities in declared.items():
        yield prefix + name, entities
        yield from _sets(entities["entities"], f"{prefix}{name}.")


def _items(space: Described) -> list[Described]:
    """The spaces of a Sequence's items, or of a Graph's nodes and edges."""
    return [space[key] for key in ("item", "node", "edge") if space.get(key)]


def _parts(space: Described) -> Iterator[Described]:
    """The space, and all that are nested in it."""
    yield space
    for part in [*_items(space), *(part for _, part in space.get("parts", ()))]:
        yield from _parts(part)


def _bounds(box: Described, other: Described) -> Any:
    """Those of each element; or only the distinct ones, if the `other` Box has another shape."""
    if list(box["shape"]) == list(other["shape"]):
        return box["low"], box["high"]
    return [set(np.ravel(box[key]).astype(float).tolist()) for key in ("low", "high")]


def _describe_agents(match: GroupMatch, tells_agents_apart: bool) -> str:
    stored, current = match.stored["agents"], match.current["agents"]
    if not tells_agents_apart:
        verb = "play" if len(current) > 1 else "plays"
        return (
            f"{_named(current)} {verb} by the one network of {_named(stored)}, which reads no ids"
        )
    pairs = [f"{agent} as {stored[i]}" for agent, i in zip(current, match.origins, strict=True)]
    if len(pairs) > MAX_NAMED:
        pairs[MAX_NAMED - 1 : -1] = ["and so on in turn"]
    return ", ".join(pairs)


def _describe_observations(match: GroupMatch) -> list[str]:
    phrases = [
        f"it sees {current['count']} {name}, not {stored['count']}"
        for name, (stored, current) in match.recounted.items()
    ]
    declared = match.current.get("entities")
    if match.entities and declared and match.entities != declared:
        phrases.append("it reads its observations as in training, but the game declares other sets")
    if match.has_other_padding:
        phrases.append("its Sequences or Graphs have room for another number of items")
    if match.has_other_bounds:
        phrases.append("its observations have other bounds, and are scaled as in training")
    return phrases


def _named(agents: Sequence[str]) -> str:
    return ", ".join(agents) if len(agents) < 3 else f"{agents[0]} to {agents[-1]}"
