"""The network of one group of agents: features in, one row of outputs for each decision."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from runner.core.ranges import Count
from runner.core.seeds import draw_seed
from runner.core.trees import Array, Tree, tree_map
from runner.nets.layers import MLP, Activation, Linear, by_agent
from runner.nets.normalizer import Normalizer

LIMIT = 10.0  # normalised inputs are clipped to this many standard deviations


@dataclass(frozen=True)
class NetworkParams:
    hidden: tuple[Count, ...]
    activation: Activation
    share: Literal["group", "none"] | bool
    agent_id: bool
    normalize: bool


class Network(nn.Module):
    """`prepare` has no weights, so a learner can call it once for several passes of `forward`."""

    def __init__(
        self, measured: Array, outputs: int, agents: int, params: NetworkParams, gain: float
    ) -> None:
        """`measured[F]` marks the features to normalise; `gain` scales the first outputs."""
        super().__init__()
        self.sets = agents if params.share in ("none", False) else 1
        self.ids = agents if params.agent_id and agents > self.sets else 0
        self.normalizer = Normalizer(measured & params.normalize)
        sizes = [len(measured) + self.ids, *params.hidden]
        self.body = MLP(sizes, params.activation, self.sets)
        self.head = Linear(sizes[-1], outputs, self.sets, gain)

    def prepare(self, features: Tensor, agent: Tensor) -> Tensor:
        """Inputs `[N, ...]` from `features[N, F]` of the agents `agent[N]`."""
        x = features if self.normalizer.idle else self.normalizer(features).clamp_(-LIMIT, LIMIT)
        if self.ids:
            x = torch.cat([x, torch.eye(self.ids, device=x.device).index_select(0, agent)], 1)
        return x

    def forward(self, inputs: Tensor, agent: Tensor) -> Tensor:
        return by_agent(lambda x: self.head(self.body(x)), inputs, agent, self.sets)


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Modules made inside draw their weights from `rng`, not from torch's shared generator."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(draw_seed(rng))
        yield


def tensors(arrays: Tree, device: str) -> Tree:
    return tree_map(lambda array: torch.as_tensor(array, device=device), arrays)
