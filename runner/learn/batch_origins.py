"""Where a batch's rows lie in a larger batch, on which its networks run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from runner.core.errors import RunError
from runner.core.trees import Array, Tree, tree_map
from runner.learn.policy import Actor, Outputs

if TYPE_CHECKING:
    from runner.learn.batch import Batch


class Origin(NamedTuple):
    """Where the M rows of one group's batch lie in the joint batch that they were split from."""

    team: "Batch"
    place: int  # of the group, in `team.groups`
    decision: Array  # [M]: the row of `team`
    agent: Array  # [M]: within the group
    column: Array  # [M]: the same agent within the team

    def of_group(self, values: Tree) -> Tree:
        """`[M, ...]`, from tensors `[N, A, ...]` over the group's agents."""
        return tree_map(lambda tensor: tensor[self.decision, self.agent], values)

    def of_team(self, values: Tree) -> Tree:
        """`[M, ...]`, from tensors `[N, A, ...]` over all agents, or `[N]` of the team as one."""

        def rows(tensor: Tensor) -> Tensor:
            if tensor.ndim == 1:
                return tensor[self.decision]
            if tensor.shape[1] != (agents := self.team.acts.shape[1]):
                raise RunError(
                    f"To be split among {agents} agents, a joint batch's field must be [N] or "
                    f"[N, {agents}, ...], but one is {list(tensor.shape)}. Give it an agent axis."
                )
            return tensor[self.decision, self.column]

        return tree_map(rows, values)

    def select(self, rows: Array) -> "Origin":
        decision, agent, column = self.decision[rows], self.agent[rows], self.column[rows]
        return Origin(self.team, self.place, decision, agent, column)


class Unrolled(NamedTuple):
    """The sequences that a batch from a replay buffer lies in. It shares them with its `next`.

    Each starts from the hidden state that was stored (Kapturowski et al. 2019). A network is
    unrolled over them once for the batch, so its outputs do not follow a later optimiser step.
    """

    sequences: "Batch"
    rows: Tensor  # where each row of the batch is in them
    cache: dict[tuple[tuple[Actor, ...], bool], list[Outputs]]  # by (actors, with_grad)

    def forward(self, actors: Sequence[Actor]) -> list[Outputs]:
        # A pass with gradients also serves the calls that need none.
        with_grad = torch.is_grad_enabled() or (tuple(actors), True) in self.cache
        key = tuple(actors), with_grad
        if key not in self.cache:
            self.cache[key] = self.sequences.forward(actors)
        return tree_map(lambda tensor: tensor.index_select(0, self.rows), self.cache[key])
