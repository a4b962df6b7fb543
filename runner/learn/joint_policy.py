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
    """The base of a team's policy whose agents choose together, as in MAT.

    A subclass writes `choose_jointly`. A `joint` learner's `make_policy(encoder)` returns
    `YourJointPolicy(encoder, self.actors, self.device)`.
    """

    reads_state = False  # whether its batch has the state; only one that plays no test can

    @abstractmethod
    def choose_jointly(
        self, batch: Batch, outputs: list[Tensor], rng: np.random.Generator, mode: Mode
    ) -> list[Chosen]:
        """Return a `Chosen` of tensors `[N, ...]` for each agent, in the order of the agent axis.

        `batch` has the observations of N environment copies, and `outputs` a tensor `[N, A, ...]`
        of each group's network. `rng` and `mode` are as in `Actor`.
        """

    def probabilities(self, view: View, memory: Tree, mode: Mode) -> Tree:
        """None, as the agents' actions are not independent."""
        return None

    @torch.inference_mode()
    def choose(
        self, seen: Sequence[Seen], view: View, rng: np.random.Generator, mode: Mode
    ) -> tuple[list[Chosen], Tree]:
        """Run the networks and `choose_jointly`. Returns each group's actions, and the memory."""
        batch = joint_batch(self, view, seen, seen[0].state if self.reads_state else None)
        outputs = batch.forward(self.actors)
        by_agent = iter(self.choose_jointly(batch, [part.values for part in outputs], rng, mode))
        chosen = [
            tree_map(_by_lane, *islice(by_agent, len(group.agents))) for group in self.spec.groups
        ]
        return chosen, [to_numpy(part.memory) for part in outputs] if self.remembers else None


def _by_lane(*by_agent: Tensor) -> Array:
    return to_numpy(torch.stack(by_agent, 1).flatten(0, 1))
