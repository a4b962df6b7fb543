"""The base of policies whose agents choose their actions together."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from runner.core.protocols import Mode
from runner.core.trees import Array, Tree, tree_map
from runner.core.view import View
from runner.data.encoder import Chosen, Seen
from runner.learn.batch import Batch
from runner.learn.decision_batches import joint_batch
from runner.learn.policy import NeuralPolicy
from runner.nets.devices import to_numpy


class JointPolicy(NeuralPolicy, ABC):
    """A team's `make_policy` returns it. A subclass writes `choose_jointly`."""

    reads_state = False  # whether its batch has the state; only one that plays no test can

    @abstractmethod
    def choose_jointly(
        self, batch: Batch, outputs: list[Tensor], rng: np.random.Generator, mode: Mode
    ) -> list[Chosen]:
        """Each agent's actions `[N, ...]`, in the order of the agent axis.

        `batch` has the observations of N copies, and `outputs` those of each group's network.
        """

    def probabilities(self, view: View, memory: Tree, mode: Mode) -> Tree:
        """None, as the agents' actions are not independent."""
        return None

    @torch.inference_mode()
    def choose(
        self, seen: Sequence[Seen], view: View, rng: np.random.Generator, mode: Mode
    ) -> tuple[list[Chosen], Tree]:
        batch = joint_batch(self, view, seen, seen[0].state if self.reads_state else None)
        outputs = batch.forward(self.actors)
        by_agent = iter(self.choose_jointly(batch, [part.values for part in outputs], rng, mode))
        chosen = [
            tree_map(_by_lane, *islice(by_agent, len(group.agents))) for group in self.spec.groups
        ]
        return chosen, [to_numpy(part.memory) for part in outputs] if self.remembers else None


def _by_lane(*by_agent: Tensor) -> Array:
    return to_numpy(torch.stack(by_agent, 1).flatten(0, 1))
