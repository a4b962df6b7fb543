"""Layers of your own, in place of a learner's hidden ones.

marl-run env=spread team=mappo team.network=my_network:Residual +team.network_args.blocks=3
"""

from torch import nn


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int = 64, blocks: int = 2):
        super().__init__()
        self.entry = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.GELU(), nn.Linear(width, width))
            for _ in range(blocks)
        )

    def forward(self, x):
        x = self.entry(x)
        for block in self.blocks:
            x = x + block(x)
        return x
