"""Dual-clip PPO (Ye et al. 2020). Where the advantage A is negative, PPO's objective has no lower
bound, so one action whose ratio has grown large can rule an update. This bounds it at c * A.

marl-run env=spread team=mappo team.algorithm=dual_clip:DualClipPPO +team.dual_clip=3
"""

from dataclasses import dataclass

import torch

from runner import InputError
from runner.algorithms import PPO


class DualClipPPO(PPO):
    @dataclass(frozen=True)
    class Params(PPO.Params):
        dual_clip: float = 3.0  # c

        def __post_init__(self):
            super().__post_init__()
            if self.dual_clip <= 1:
                raise InputError("The key dual_clip must be above 1.")
            if self.clip is None or self.kl_target or any(self.proximity.extremes()):
                raise InputError("Dual-clip PPO needs a clip, and takes no kl_target or proximity.")

    def policy_loss(self, batch, policy):
        epsilon, advantage = self.params.clip(self.clock), batch.advantage
        ratio = (policy.log_prob(batch.action) - batch.log_prob).exp()
        clipped_ratio = ratio.clamp(1 - epsilon, 1 + epsilon)
        clipped = torch.minimum(ratio * advantage, clipped_ratio * advantage)
        bounded = torch.maximum(clipped, self.params.dual_clip * advantage)
        objective = torch.where(advantage < 0, bounded, clipped)
        self.log("dual_clip_share", objective > clipped)
        return -(objective + self.params.entropy(self.clock) * policy.entropy()).mean()
