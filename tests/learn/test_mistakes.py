"""Mistakes in a user's learner get a message that names the fix, or do no harm."""

import pytest
import torch

import runner
from runner.algorithms import DDPG, PPO, QLearning
from runner.learn import DifferentiableActor, OffPolicy, Optimizer
from runner.nets import Action
from tests.fakes.harness import BRIEF, attempt, eager, refusal, train
from tests.fakes.learners import TeamReinforce

HERE = "team.algorithm=tests.learn.test_mistakes"


class WildActor(DifferentiableActor):
    def sample(self, outputs, legal, rng, mode):
        return Action(self.logits(outputs, legal).argmax(-1), self.mean(outputs) + 5)


class Wild(OffPolicy):
    def make_actor(self, group):
        return WildActor(self.make_network(group, 1, gain=0.01), self.groups[group].actions)

    def update(self, batch):
        self.played = batch.action.continuous


class ReturnsLoss(QLearning):
    def update(self, batch):
        return super().update(batch).square().mean()


class Undecorated(PPO):
    class Params(PPO.Params):
        weight: float = 0.1


class Joint(DDPG):
    joint = True


class WithStateNetwork(QLearning):
    def make_extra_networks(self):
        return {"value": self.make_state_network(1)}


def test_an_action_beyond_its_bounds_is_learned_from_as_it_was_played():
    team = train(f"env=pendulum team=off_policy {HERE}:Wild team.warmup=16 {BRIEF}")["red"]
    assert team.played.unique().tolist() == [1]


def test_an_update_that_returns_its_loss_is_told_what_to_return():
    assert (
        "or the TD errors" in attempt(f"env=matrix {eager('dqn')} {HERE}:ReturnsLoss {BRIEF}").err
    )


def test_params_without_the_decorator_are_told_of_it():
    assert "@dataclass" in refusal(f"env=matrix team=ippo {HERE}:Undecorated +team.weight=1")


def test_a_joint_critic_is_not_made_central_in_silence():
    assert "Set it to central" in refusal(f"env=spread team=ddpg {HERE}:Joint")


def test_a_state_network_needs_a_mixer_and_has_its_statistics_updated_outside_it():
    assert "Set it to vdn" in refusal(f"env=spread team=dqn {HERE}:WithStateNetwork")
    team = train(f"env=spread {eager('vdn')} {HERE}:WithStateNetwork {BRIEF}")["red"]
    assert team.networks["value"].normalizer.shift.any()


def test_a_loss_that_reaches_none_of_the_weights_is_warned_of():
    weights, others = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    with pytest.warns(UserWarning, match="none of its optimiser's weights"):
        Optimizer([weights]).step(others.sum())


def test_check_team_finds_the_option_of_a_direct_subclass_of_a_base():
    runner.check_team(TeamReinforce, game="matrix", steps=128, rollout=4)
