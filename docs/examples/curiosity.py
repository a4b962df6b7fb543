"""PPO with a curiosity bonus: random network distillation (Burda et al. 2019).

A predictor learns to imitate a fixed, random network on the observations that the agent meets. Its
error is large on new ones, and is added to the reward. Unlike the paper, one critic values both
rewards, and the bonus is scaled by its own deviation, not by that of its returns. Images are not
part of `obs`, so they earn no bonus.

marl-run env=custom env.game=combination_lock:Lock flow.envs=32 flow.steps=40000 \
    team=ippo team.rollout=32 team.algorithm=curiosity:CuriousPPO
"""

from dataclasses import dataclass

import torch
from torch import nn

from runner.algorithms import PPO
from runner.nets import Normalizer


class Distillation(nn.Module):
    def __init__(self, inputs, width=64):
        super().__init__()
        self.obs_normalizer, self.error_normalizer = Normalizer(inputs), Normalizer(1)
        self.target, self.predictor = (
            nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(2)
        )
        self.target.requires_grad_(False)

    def forward(self, obs):
        """The predictor's squared error, `[N]`."""
        x = self.obs_normalizer(obs).clamp(-5, 5)
        return (self.predictor(x) - self.target(x)).square().mean(-1)


class CuriousPPO(PPO):
    @dataclass(frozen=True)
    class Params(PPO.Params):
        curiosity: float = 0.01  # the weight of the bonus
        predictor_lr: float = 1e-3

    def setup(self):
        super().setup()
        self.distillations = nn.ModuleList(Distillation(size) for size in self.obs_sizes)
        self.predictor_optimizer = self.make_optimizer(
            self.distillations, lr=self.params.predictor_lr
        )

    def rewards(self, batch):
        # A team that communicates has joint batches. Any other batch is its own only part.
        parts = [part.with_fields(bonus=self.bonus(part)) for part in batch.split()]
        return batch.reward + batch.merge(parts, "bonus").bonus

    @torch.no_grad()
    def bonus(self, batch):
        distillation = self.distillations[batch.group]
        distillation.obs_normalizer.update(batch.next_obs)
        error = distillation(batch.next_obs)
        distillation.error_normalizer.update(error[..., None])
        bonus = self.params.curiosity * error / distillation.error_normalizer.scale
        self.log("bonus", bonus)
        return bonus

    def update(self, rollout):
        super().update(rollout)
        for minibatch in self.minibatches(rollout, self.params.minibatches):
            for batch in minibatch.split():
                loss = self.distillations[batch.group](batch.next_obs).mean()
                self.predictor_optimizer.step(loss)
                self.log("predictor_loss", loss)
