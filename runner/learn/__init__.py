"""What algorithms are built from. These names are public: see docs/algorithms.md."""

from runner.data.encoder import Chosen
from runner.learn.actor_critic import OffPolicyActorCritic
from runner.learn.batch import Batch, each_group
from runner.learn.critics import QCritic, ValueCritic
from runner.learn.differentiable_actor import DifferentiableActor
from runner.learn.joint_policy import JointPolicy
from runner.learn.off_policy import OffPolicy
from runner.learn.on_policy import OnPolicy
from runner.learn.optimizer import Optimizer
from runner.learn.policy import Actor
from runner.learn.replay_buffer import ReplayBuffer
from runner.learn.returns import gae, n_step_returns, td_lambda, vtrace
from runner.learn.rollout_buffer import RolloutBuffer
from runner.learn.stochastic_actor import StochasticActor
from runner.learn.value_based import ValueBased

__all__ = [
    "Actor",
    "Batch",
    "Chosen",
    "DifferentiableActor",
    "JointPolicy",
    "OffPolicy",
    "OffPolicyActorCritic",
    "OnPolicy",
    "Optimizer",
    "QCritic",
    "ReplayBuffer",
    "RolloutBuffer",
    "StochasticActor",
    "ValueBased",
    "ValueCritic",
    "each_group",
    "gae",
    "n_step_returns",
    "td_lambda",
    "vtrace",
]
