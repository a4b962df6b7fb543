"""What a loaded policy makes of a view besides its actions: probabilities and values.

Nothing here draws a random number or moves a memory on. Results are lists with an array
`[E, A, ...]` for each group. `teams` are those of one of `policy_episodes.batches`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runner.algorithms.mat import Transformer
from runner.algorithms.sims_actors import SignalPolicy
from runner.core.context import Context
from runner.core.entities import rebuild_entities
from runner.core.errors import InputError
from runner.core.protocols import Mode
from runner.core.spaces import Space, rebuild
from runner.core.trees import Array, Tree
from runner.core.view import View
from runner.inference.policy_episodes import joined_memory
from runner.learn.batch import by_group
from runner.learn.stored_critic import StoredCritic, needs_state, team_batch, value_unit
from runner.learn.team import NeuralTeam
from runner.learn.value_based import QActor
from runner.nets.devices import to_numpy
from runner.nets.distribution import MASKED, Action
from runner.populations.mixture import MIXTURE, Mixture
from runner.state.snapshot import PolicyTeam
from runner.storage.policies import StoredPolicy


def team_probabilities(teams: Sequence[Any], view: View) -> list[Array]:
    """The probabilities `[E, A, K]`. Until a mixture has drawn, the mean over its members."""
    team = teams[0]
    if isinstance(team, Mixture):
        members = team.member_teams()
        if not view.first[0]:
            return team_probabilities([members[team.drawn[0]]], view)
        weights = team.probabilities / team.probabilities.sum()
        return _weighted(weights[:, None], [team_probabilities([each], view) for each in members])
    if not isinstance(team, PolicyTeam):
        raise InputError(f"{type(team).__name__} has no method policy(), and so no probabilities.")
    return policy_probabilities(team.policy(), view, joined_memory(teams), team.context)


def policy_probabilities(policy: Any, view: View, memory: Tree, context: Context) -> list[Array]:
    """The probabilities `[E, A, K]` as the policy was learned, even if it plays greedily."""
    if isinstance(policy, SignalPolicy):
        return _given_signal(policy, view, memory, context.mode)
    if isinstance(policy, Transformer):
        return _given_earlier_agents(policy, view, memory)
    probabilities = None
    if hasattr(policy, "probabilities"):
        probabilities = policy.probabilities(view, memory, "sample")
    if probabilities is None:
        raise InputError(f"This policy, a {type(policy).__name__}, gives no probabilities.")
    return list(context.spec.split(probabilities))


def _given_signal(policy: SignalPolicy, view: View, memory: Tree, mode: Mode) -> list[Array]:
    """Given each episode's signal, or the mean over the signals before that is drawn."""
    signal, hidden = memory or (np.zeros(len(view.acts), np.int64), None)
    weights, tables = [], []
    for mu, member in policy.members(mode):
        weights.append(np.where(view.first, mu, signal == member.signal))  # type: ignore[attr-defined]
        tables.append(policy.spec.split(member.probabilities(view, hidden, "sample")))
    return _weighted(weights, tables)


@torch.no_grad()
def _given_earlier_agents(policy: Transformer, view: View, memory: Tree) -> list[Array]:
    """MAT's pi(a^m | o, a^1, ..., a^(m-1)), where the earlier agents act greedily."""
    batch = team_batch(policy, view, memory)
    outputs = [part.values for part in batch.forward(policy.actors)]
    chosen = policy.choose_jointly(batch, outputs, np.random.default_rng(0), "greedy")
    return [to_numpy(table) for table in conditional_probabilities(policy, batch, chosen)]


def conditional_probabilities(policy: Transformer, batch: Any, chosen: Any) -> list[Tensor]:
    """`[N, A, K]` for each group, given what the agents before each have `chosen`."""
    actions, start = [], 0
    for actor in policy.actors:
        of_group = chosen[start : start + actor.network.agents]
        discrete = torch.stack([agent.discrete for agent in of_group], 1)
        actions.append(Action(discrete, torch.stack([agent.continuous for agent in of_group], 1)))
        start += actor.network.agents
    decoded = policy.decode_taken_actions(replace(batch, action=by_group(actions)))
    parts = decoded.split([actor.network.agents for actor in policy.actors], 1)
    return [
        actor.probabilities(outputs, rows.seen.legal, rows.agent, "sample")
        for actor, outputs, rows in zip(policy.actors, parts, batch.groups, strict=True)
    ]


def _weighted(weights: Any, tables: Sequence[Sequence[Array]]) -> list[Array]:
    """For each group, the sum of the members' tables, each times its weight `[E]`."""
    return [
        np.einsum("me,meak->eak", np.asarray(weights), np.asarray(of_group))
        for of_group in zip(*tables, strict=True)
    ]


def has_q_values(policy: Any) -> bool:
    """Whether it acts on Q-values."""
    actors = getattr(policy, "actors", None)
    return bool(actors) and all(isinstance(actor, QActor) for actor in actors or ())


@torch.no_grad()
def q_tables(policy: Any, view: View, memory: Tree) -> list[Tensor]:
    """The Q-values `[E, A, D, M]`, in the learner's own unit. An illegal choice has -inf."""
    batch = team_batch(policy, view, memory)
    parts = zip(policy.actors, batch.groups, batch.forward(policy.actors), strict=True)
    tables = [actor(outputs.values, rows.seen.legal) for actor, rows, outputs in parts]
    return [table.masked_fill(table <= MASKED, -torch.inf) for table in tables]


class Values:
    """The values of a stored policy, in the game's rewards."""

    def __init__(self, stored: StoredPolicy, context: Context) -> None:
        self.snapshot, self.origin = stored
        if self.snapshot.algorithm == MIXTURE:
            raise self._refusal("it is a mixture. Load one of its members, from the run's pool")
        # With a generator of its own, asking for values changes no later action.
        team = self.snapshot.build(replace(context, rng=np.random.default_rng(0)))
        self.team = getattr(team, "inner", team)  # a model-based team's
        if not isinstance(self.team, NeuralTeam):
            raise self._refusal("it has neither Q-values nor a critic")
        self.policy = self.team.policy()
        self.unit = value_unit(self.team, self.snapshot.weights)

    def q_values(self, teams: Sequence[Any], view: View) -> list[Array]:
        """The Q-values `[E, A, K]` of each group."""
        if not has_q_values(self.policy):
            raise InputError(
                f"{self.snapshot.source} does not act on Q-values, as dqn and qmix do. Ask for its "
                "probabilities or its values."
            )
        tables = q_tables(self.policy, view, joined_memory(teams))
        by_actor = zip(self.policy.actors, tables, strict=True)
        return [self.unit * to_numpy(actor.masker.flatten(table)) for actor, table in by_actor]

    def values(self, teams: Sequence[Any], view: View) -> list[Array]:
        """The values `[E, A]`. `view.state` is a batch of the `state_space`, if there is one."""
        memory = joined_memory(teams)
        if not has_q_values(self.policy):
            return [to_numpy(values) for values in self._critic(view, memory)]
        tables = q_tables(self.policy, view, memory)
        return [self.unit * to_numpy(table.amax(-1).mean(-1)) for table in tables]

    @cached_property
    def state_space(self) -> Space | None:
        """The space of the game's state, if `values` reads it."""
        if has_q_values(self.policy):
            return None
        if not any(name.startswith("critics.") for name in self.snapshot.weights):
            raise self._refusal("it has no critic, and does not act on Q-values")
        if not needs_state(self.team):
            return None
        if "state_space" not in self.origin:
            raise self._refusal(
                "its critic is central, and the file does not describe the game's state. Resume "
                "the run, or train on from it, to store it anew"
            )
        described = self.origin["state_space"]
        return None if described is None else rebuild(described)

    @cached_property
    def _critic(self) -> StoredCritic:
        entities = rebuild_entities(self.origin.get("state_entities", {}))
        spec = replace(
            self.team.context.spec, state_space=self.state_space, state_entities=entities
        )
        try:
            return StoredCritic(self.team, self.snapshot.weights, spec)
        except InputError as error:
            raise self._refusal(str(error)) from None

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"{self.snapshot.source} gives no values: {reason}.")
