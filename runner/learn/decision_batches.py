"""Makes a `Batch` of tensors from a ledger's arrays: of observations, or of whole decisions."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from runner.core.observations import Encoded
from runner.core.protocols import Decisions
from runner.core.trees import Array, tree_map
from runner.core.view import View
from runner.data.encoder import Seen
from runner.data.shared_rows import SharedRows
from runner.data.team_ledgers import JointAction, JointObservation, joint_groups
from runner.learn.batch import Batch, GroupRows, by_group
from runner.learn.policy import NeuralPolicy
from runner.nets.devices import tensors
from runner.nets.distribution import Action


def observation_batch(
    policy: NeuralPolicy, group: int, seen: Seen | JointObservation, lane: Array
) -> Batch:
    """A batch with observations alone. `group` and `lane` say whose they are, unless joint."""
    state = tree_map(partial(_state_tensor, policy.device), seen.state)
    seen = tensors(seen._replace(state=None), policy.device)
    if isinstance(seen, Seen):
        return Batch([GroupRows(group, policy.agents(group, lane), seen._replace(state=state))])
    groups = []
    for index, part in enumerate(seen.groups):
        agent = policy.agents(index, np.arange(part.acts.numel()).reshape(part.acts.shape))
        groups.append(GroupRows(index, agent, part))
    return Batch(groups, state)


def joint_batch(
    policy: NeuralPolicy, view: View, seen: Sequence[Seen], state: Encoded | None
) -> Batch:
    """A view's observations, with a row for each copy. `seen` has each group's rows by lane."""
    groups = joint_groups(policy.spec.groups, view, seen)
    observation = JointObservation(groups, ended=None, state=state)
    return observation_batch(policy, 0, observation, lane=np.arange(len(view.acts)))


def _state_tensor(device: str, values: Array | SharedRows) -> Tensor | SharedRows:
    if isinstance(values, SharedRows):
        return SharedRows(tensors(values.table, device), values.index)
    return tensors(values, device)


def decision_batch(policy: NeuralPolicy, group: int, decisions: Decisions) -> Batch:
    """`group` is that of the decisions' ledger; a joint ledger's is 0."""
    batch = observation_batch(policy, group, decisions.seen, decisions.lane)
    chosen, reward, discount = tensors(
        (decisions.chosen, decisions.reward, decisions.discount), policy.device
    )
    weight = torch.ones_like(reward)
    if isinstance(chosen, JointAction):
        ended, next_ended = tensors((decisions.seen.ended, decisions.next.ended), policy.device)
        weight, discount = weight * ~ended, discount[:, None] * ~next_ended
        batch.other_actions = chosen.others

    parts = chosen.groups if isinstance(chosen, JointAction) else [chosen]
    batch.action = by_group([Action(part.discrete, part.continuous) for part in parts])
    if parts[0].log_prob is not None:
        batch.log_prob = batch.join([part.log_prob for part in parts])
    batch.reward, batch.discount, batch.weight = reward, discount, weight
    batch.make_next = lambda: observation_batch(policy, group, decisions.next, decisions.lane)
    return batch
