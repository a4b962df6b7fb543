"""Heterogeneous-agent proximal policy optimisation (Kuba et al. 2022, algorithm 3).

The agents share the team's advantage A(s, a), and learn one after the other, in a random order.
Each maximises PPO's clipped objective with M in place of the advantage, where M allows for what
the agents before it have changed:

    M(s, a) = A(s, a) * prod_j pi_new^j(a^j | o^j) / pi_old^j(a^j | o^j)
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from runner.algorithms.ppo import PPO
from runner.config.limits import check_fits
from runner.core.errors import ParamError
from runner.core.stored import stored
from runner.learn import Batch
from runner.nets.devices import device_memory


@stored("happo", agent_optimizers="agent_optimizers")
class HAPPO(PPO):
    """Heterogeneous-agent PPO (Kuba et al. 2022), whose agents learn one after the other.

    In `policy_loss`, `batch` has one agent's decisions, and `batch.advantage` is the team's
    advantage times the probability ratios of the agents that have learned before it.
    """

    @dataclass(frozen=True)
    class Params(PPO.Params):
        def __post_init__(self) -> None:
            if self.kl_target is not None:
                raise ParamError("kl_target", "is not a part of HAPPO. Use clip")

    joint = True
    label = "HAPPO"
    agent_optimizers: Any = None

    def setup(self) -> None:
        if self.communicates:
            raise ParamError(
                "communication",
                "does not fit HAPPO, in which one agent's update must not change another's policy. "
                "Set it to none, or use mappo",
            )
        if self.context.role.replicas > 1:
            raise ParamError(
                "replicas",
                "does not fit HAPPO, whose ratios need every row. Set it to 1, or use mappo",
            )
        super().setup()

    def setup_optimizers(self) -> None:
        """Assign `critic_optimizer`, and `agent_optimizers` in place of `actor_optimizer`.

        With one optimiser, Adam's momentum would move an agent's weights in another's turn.
        """
        check_fits(
            self._moment_bytes(), device_memory(self.device), "hidden", "Lower it, or use mappo"
        )
        self.critic_optimizer = self.make_optimizer(self.critic, lr=self.params.critic_lr)
        self.agent_optimizers = [
            self.make_optimizer(actor)
            for group, actor in zip(self.groups, self.actors, strict=True)
            for _ in group.agents
        ]

    def update(self, rollout: Batch) -> None:
        """Update the agents in a random order, each for all epochs, and then the critic."""
        params = self.params
        rollout = self.with_advantages(rollout.with_team_reward())
        rollout = rollout.with_fields(row=torch.arange(len(rollout), device=self.device))
        weighted_advantage = rollout.advantage.mean(1)  # M

        for agent in self.rng.permutation(len(self.agent_optimizers)):
            decisions = rollout.with_fields(advantage=weighted_advantage).of_agent(agent)
            if decisions is None:  # it was dead or off turn throughout
                continue
            for _ in range(params.epochs):
                for batch in self.minibatches(decisions, params.minibatches):
                    self.update_actor(batch, self.agent_optimizers[agent])
            weighted_advantage = weighted_advantage * self.ratio(decisions, len(rollout))

        for _ in range(params.epochs):
            for batch in self.minibatches(rollout, params.minibatches):
                self.update_critic(batch)

    @torch.no_grad()
    def ratio(self, decisions: Batch, rows: int) -> Tensor:
        """pi_new / pi_old of one agent in each row of the rollout, or 1 where it did not act."""
        ratio = torch.ones(rows, device=self.device)
        for batch in self.minibatches(decisions, self.params.minibatches):
            ratio[batch.row] = (self.actor(batch).log_prob(batch.action) - batch.log_prob).exp()
        return ratio

    def _moment_bytes(self) -> int:
        """Each agent's optimiser has Adam's two moments for the weights of its whole group."""
        total = 0
        for group, actor in zip(self.groups, self.actors, strict=True):
            total += 2 * len(group.agents) * sum(weights.nbytes for weights in actor.parameters())
        return total
