"""A team frozen as plain data, and how to rebuild a playing team from it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runner.config.imports import resolve
from runner.config.params import Section, build
from runner.core.context import Context
from runner.core.errors import InputError
from runner.core.protocols import Policy, Team, TestMode, Weights
from runner.core.spec import Spec, with_stored_entities
from runner.core.stored import stored
from runner.core.trees import Tree
from runner.core.view import View
from runner.state.migrations import with_inherited_keys
from runner.state.transfer import AS_IN_TRAINING, Transfer, misfit_in_words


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
    game: str | None = field(default=None, compare=False)  # that of its file's origin: `game_name`

    def restore(self, context: Context) -> Team:
        """A team that plays as this one did. `context.learn` must be off."""
        team = self.build(context)
        return PolicyTeam(context, team.policy()) if hasattr(team, "policy") else team

    def build(self, context: Context) -> Any:
        """An instance of its class, with its weights."""
        transfer = self.transfer_to(context.spec) if self.weights else None
        if transfer is not None and not transfer.keeps_entities:
            # It reads its observations as it has learned to, whatever this game declares.
            groups = [{"entities": match.entities} for match in transfer.matches]
            context.spec = with_stored_entities(context.spec, groups)
        factory = resolve(self.algorithm, f"{self.source}: algorithm")
        params = with_inherited_keys(factory, Section(f"{self.source}: params", self.params))
        team = build(factory, params, context=context)
        if self.weights:
            self.load_into(team, context.spec)
        return team

    def load_into(self, team: Any, spec: Spec) -> None:
        """Give a copy of the weights to `team`, whose agents are those of `spec`.

        They may be other agents than in training: see `state/transfer.py`.
        """
        weights: Weights = {name: array.copy() for name, array in self.weights.items()}
        if weights:
            weights = self._weights_for(team, spec, weights)
        try:
            team.load_weights(weights)
        except InputError as error:
            raise InputError(f"{self.source} was learned by {self.algorithm}. {error}") from None

    def transfer_to(self, spec: Spec) -> Transfer:
        """How the agents of `spec` take the stored ones' roles. Refuses spaces that do not fit."""
        try:
            return Transfer.between(self.groups, spec.describe())
        except InputError as reason:
            raise self._misfit(spec, reason) from None

    def is_for(self, spec: Spec) -> bool:
        """Whether `spec` differs from the team of its training at most in the agents' ids."""
        try:
            return self.transfer_to(spec).is_identity
        except InputError:
            return False

    def describe_transfer(self, spec: Spec) -> str:
        """For the log: how it plays the agents of `spec`. Empty if they are those of training."""
        if not self.weights:
            return ""
        params = self.params.get("learner", self.params)
        is_one_network = (
            isinstance(params, Mapping)
            and params.get("agent_id") is False
            and params.get("share") not in ("none", False)
        )
        return self.transfer_to(spec).describe(tells_agents_apart=not is_one_network)

    def _weights_for(self, team: Any, spec: Spec, weights: Weights) -> Weights:
        transfer = self.transfer_to(spec)
        learner = getattr(team, "inner", team)  # a model-based team's
        if getattr(learner, "reads_entities", False) and not transfer.keeps_entities:
            raise InputError(
                f"{self.source} was learned with other entities than this game declares. Set "
                "env.obs_entities as it was in training, or play it frozen with team=saved."
            )
        if transfer.is_identity:
            return weights
        try:
            if hasattr(team, "transfer_weights"):
                return team.transfer_weights(weights, transfer)
            _check_fit_unchanged(team, weights, transfer)
        except InputError as reason:
            raise self._misfit(spec, reason) from None
        return weights

    def _misfit(self, spec: Spec, reason: InputError) -> InputError:
        return InputError(
            f"{self.source} {misfit_in_words(self.groups, spec.describe())}. {reason}"
        )

    def sha256(self) -> str:
        """A hash of the weights, with their names, dtypes and shapes."""
        digest = hashlib.sha256()
        for name, array in sorted(self.weights.items()):
            digest.update(f"{name}\0{array.dtype.str}\0{array.shape}\0".encode())
            digest.update(np.ascontiguousarray(array).tobytes())
        return digest.hexdigest()


def _check_fit_unchanged(team: Any, weights: Weights, transfer: Transfer) -> None:
    """A team that cannot rearrange its weights takes those that have the shapes of its own."""
    if not transfer.keeps_roles:
        raise InputError(f"Its groups of agents differ: {AS_IN_TRAINING}.")
    if any(match.recounted and match.has_same_shapes for match in transfer.matches):
        raise InputError(f"The same numbers stand for other entities here: {AS_IN_TRAINING}.")
    needed = {name: np.shape(value) for name, value in team.weights().items()}
    if needed != {name: array.shape for name, array in weights.items()}:
        raise InputError(f"Its weights have other shapes than this team's: {AS_IN_TRAINING}.")
