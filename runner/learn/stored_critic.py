"""The critic in a policy file, rebuilt without a game, to say what its agents expect to get."""

from typing import Any

import torch
from torch import Tensor

from runner.core.errors import InputError
from runner.core.protocols import Weights
from runner.core.spec import Spec
from runner.core.trees import Tree
from runner.core.view import View
from runner.data.encoder import ObservationEncoder
from runner.learn.actor_critic import OffPolicyActorCritic
from runner.learn.batch import Batch
from runner.learn.critics import QCritic
from runner.learn.decision_batches import joint_batch
from runner.learn.policy import NeuralPolicy
from runner.learn.reward_unit import RewardUnit
from runner.learn.team import NeuralTeam, state_dict_of


def team_batch(
    policy: NeuralPolicy, view: View, memory: Tree, encoder: ObservationEncoder | None = None
) -> Batch:
    """A view as a batch with an agent axis. A joint `encoder` adds the state."""
    seen = policy.with_memory((encoder or policy.encoder)(view), view, memory)
    return joint_batch(policy, view, seen, seen[0].state)


def value_unit(team: NeuralTeam, weights: Weights) -> float:
    """The return, in the game's rewards, that a team with these weights has learned as 1."""
    unit = RewardUnit()
    if stored := state_dict_of("reward_unit", weights):
        unit.load_state_dict(stored)
    return unit() / getattr(team.params, "reward_scale", 1.0)


def needs_state(team: NeuralTeam) -> bool:
    """Whether its critic reads the game's state, or in a game without one all its observations."""
    return team._needs_state


class StoredCritic:
    """V(s) of a PPO, and the lowest Q_i(s, greedy action) of a DDPG or SAC."""

    def __init__(self, team: Any, weights: Weights, spec: Spec) -> None:
        """`team` has loaded `weights` to play, and has no critic. `spec` has the state's space."""
        self.team = team
        team.encoder = ObservationEncoder(spec, team.encoder.reading, "joint", needs_state(team))
        team.reads_state = bool(team.encoder.state_codecs)
        with torch.random.fork_rng(devices=[]):
            self.critic = self._make_critic(team)
        try:
            self.critic.load_state_dict(state_dict_of("critics", weights))
        except RuntimeError:
            raise InputError(f"its critic is not that of {type(team).__name__}") from None
        self.unit = value_unit(team, weights)

    @staticmethod
    def _make_critic(team: Any) -> Any:
        if not isinstance(team, OffPolicyActorCritic):
            if not hasattr(team, "make_critic"):
                raise InputError(f"only {type(team).__name__} knows how to read its critic")
            return team.make_critic()
        if team.params.see_other_actions:
            raise InputError("its critic needs the other teams' actions (see_other_actions)")
        return QCritic(team, team.params.critics, team.tabular_critic)

    @torch.no_grad()
    def __call__(self, view: View, memory: Tree) -> list[Tensor]:
        """`[E, A]` for each group, in the game's rewards."""
        batch = team_batch(self.team.live_policy, view, memory, self.team.encoder)
        if isinstance(self.critic, QCritic) and self.team.joint:
            return batch.from_team(self.unit * self._action_values(batch))
        parts = batch.split(torch.ones_like(batch.acts))
        value_of = self._action_values if isinstance(self.critic, QCritic) else self._state_values
        return [self.unit * value_of(part).view(len(batch), -1) for part in parts]

    def _state_values(self, batch: Batch) -> Tensor:
        return self.critic.value_normalizer(batch).denormalize(self.critic(batch))

    def _action_values(self, batch: Batch) -> Tensor:
        actors = self.team.actors
        actions = [
            actor.greedy(outputs, legal) for actor, outputs, legal in batch.each_actor(actors)
        ]
        memories = self.team.actor_features(batch, actors)
        return self.critic(batch, actions, memories).amin(-1)
