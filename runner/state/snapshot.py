"""A team frozen as plain data, and how to rebuild a playing team from it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runner.config.imports import resolve
from runner.config.params import Section, build
from runner.core.context import Context
from runner.core.entities import describe_entities
from runner.core.errors import InputError
from runner.core.protocols import Policy, Team, TestMode, Weights
from runner.core.spec import Spec, in_words
from runner.core.stored import stored
from runner.core.trees import Tree
from runner.core.view import View
from runner.state.migrations import with_inherited_keys


@stored("policy_team", memory="memory")
class PolicyTeam:
    """Wraps a policy as a team, by keeping its recurrent state and its random generator."""

    def __init__(self, context: Context, policy: Policy) -> None:
        self.context = context
        self._policy = policy
        self.memory: Tree = None

    def act(self, view: View) -> Tree:
        context = self.context
        actions, self.memory = self._policy.act(view, self.memory, context.rng, context.mode)
        return actions

    @property
    def remembers(self) -> bool:
        """Whether it may be recurrent, and so must see the ticks on which it does not act."""
        return self.memory is not None or bool(getattr(self._policy, "remembers", True))

    def policy(self) -> Policy:
        return self._policy


@dataclass(frozen=True)
class Snapshot:
    """All that is needed to play a team again: its class, its parameters and its weights."""

    algorithm: str
    params: Mapping[str, Any]
    weights: Weights
    test_mode: TestMode
    groups: list[dict[str, Any]]  # as `Spec.describe` gives them
    source: str = field(default="the policy", compare=False)  # where it is from, for messages
    masked_agents: tuple[int, ...] = ()  # the columns of those that had illegal actions in training

    def restore(self, context: Context) -> Team:
        """A team that plays as this one did. `context.learn` must be off."""
        team = self.build(context)
        return PolicyTeam(context, team.policy()) if hasattr(team, "policy") else team

    def build(self, context: Context) -> Any:
        """An instance of its class, with its weights."""
        self.check_fit(context.spec)
        if self.weights and not self._has_entities_of(context.spec):
            # It reads its observations as it has learned to, whatever this game declares.
            context.spec = context.spec.with_entities_of(self.groups)
        factory = resolve(self.algorithm, f"{self.source}: algorithm")
        params = with_inherited_keys(factory, Section(f"{self.source}: params", self.params))
        team = build(factory, params, context=context)
        if self.weights:
            self.load_into(team, context.spec)
        return team

    def load_into(self, team: Any, spec: Spec) -> None:
        """Give a copy of the weights to `team`, whose agents are those of `spec`."""
        self.check_fit(spec)
        learner = getattr(team, "inner", team)  # a model-based team's
        if getattr(learner, "reads_entities", False) and not self._has_entities_of(spec):
            raise InputError(
                f"{self.source} was learned with other entities than this game declares. Set "
                "env.obs_entities as it was in training, or play it frozen with team=saved."
            )
        try:
            team.load_weights({name: array.copy() for name, array in self.weights.items()})
        except InputError as error:
            raise InputError(f"{self.source} was learned by {self.algorithm}. {error}") from None

    def check_fit(self, spec: Spec) -> None:
        """Refuse agents or spaces that differ from those that the weights were learned for."""
        if self.weights and _sizes_and_spaces(self.groups) != _sizes_and_spaces(spec.describe()):
            expected = in_words(self.groups)
            actual = in_words(spec.describe())
            detail = "" if expected != actual else " (other bounds or types)"
            raise InputError(
                f"{self.source} is for {expected}, but this team has {actual}{detail}. Load "
                "another team's policy, or set the game up as it was in training."
            )

    def _has_entities_of(self, spec: Spec) -> bool:
        stored = [group.get("entities", {}) for group in self.groups]
        return stored == [describe_entities(group.entities) for group in spec.groups]

    def sha256(self) -> str:
        """A hash of the weights, with their names, dtypes and shapes."""
        digest = hashlib.sha256()
        for name, array in sorted(self.weights.items()):
            digest.update(f"{name}\0{array.dtype.str}\0{array.shape}\0".encode())
            digest.update(np.ascontiguousarray(array).tobytes())
        return digest.hexdigest()


def _sizes_and_spaces(groups: list[dict[str, Any]]) -> list[tuple[int, Any, Any]]:
    """For each described group, its size and its spaces. The agents' names do not matter."""
    return [
        (len(group["agents"]), group["observation_space"], group["action_space"])
        for group in groups
    ]
