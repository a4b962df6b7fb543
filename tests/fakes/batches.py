"""Batches and networks whose numbers are known, to check formulas by hand."""

import torch

from runner.core.observations import Encoded
from runner.data.encoder import Seen
from runner.learn.batch import Batch, GroupRows
from runner.nets import Action


def observations(rows, legal=None, state=False):
    """Of one agent, whose observation is the number 0, as is the state."""
    zeros = Encoded(torch.zeros(rows, 1))
    legal = None if legal is None else torch.tensor([legal] * rows)
    seen = Seen(zeros, legal=legal, state=zeros if state else None)
    return Batch([GroupRows(0, torch.zeros(rows, dtype=torch.long), seen)])


def decisions(rows, reward=0, discount=0, discrete=None, next_legal=None, state=False):
    batch = observations(rows, state=state)
    batch.make_next = lambda: observations(rows, next_legal, state)
    batch.weight = torch.ones(rows)
    batch.reward = batch.weight * torch.tensor(reward)
    batch.discount = batch.weight * torch.tensor(discount)
    if discrete is not None:
        batch.action = Action(torch.tensor(discrete)[:, None], torch.zeros(rows, 0))
    return batch


def constant_outputs(network, outputs):
    network.head.weight.data.zero_()
    network.head.bias.data[:] = torch.tensor(outputs)


def rollout_of(team):
    return team._rollout(0, team.buffer.take()[0])
