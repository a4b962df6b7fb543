"""Mixers turn the values `[N, W]` of a team's agents into the team's value `[N, 1]`.

Both rise with each agent's value, so each agent's best action is also the best for the team.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from runner.core.observations import Encoded, ObservationCodec
from runner.nets.network import Network, NetworkParams


class Sum(nn.Module):
    """VDN (Sunehag et al. 2018)."""

    def forward(self, values: Tensor, state: Encoded | None) -> Tensor:
        return values.sum(1, keepdim=True)


class Monotonic(nn.Module):
    """QMIX (Rashid et al. 2018): elu(values |W1| + b1) |w2| + b2, all four made from the state."""

    def __init__(
        self,
        codecs: Sequence[ObservationCodec],
        agents: int,
        width: int,
        hidden: tuple[int, ...],
        params: NetworkParams,
    ) -> None:
        super().__init__()
        self.sizes = [agents * width, width, width, 1]
        plain = replace(params, hidden=hidden, recurrent=False, network=None)
        self.network = Network(codecs, sum(self.sizes), 1, plain, 0.3)

    def forward(self, values: Tensor, state: Encoded) -> Tensor:
        nobody = torch.zeros(len(values), dtype=torch.long, device=values.device)
        outputs, _ = self.network(self.network.prepare(state, nobody), nobody)
        first, bias, second, value = outputs.split(self.sizes, 1)
        mixed = (values[..., None] * first.abs().view(*values.shape, -1)).sum(1)
        return (nn.functional.elu(mixed + bias) * second.abs()).sum(1, keepdim=True) + value
