import random
from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from runner.core.capture import capture, restore
from runner.storage.checkpoints import Checkpoints


@dataclass(frozen=True)
class Move:
    action: int


class Brain:
    """State of all the kinds that users' classes keep."""

    def __init__(self):
        self.net = torch.nn.Linear(1, 1)
        self.scale = torch.ones(1, requires_grad=True)
        self.optimizer = torch.optim.Adam([*self.net.parameters(), self.scale])
        self.rngs = np.random.default_rng(), random.Random(), np.random.RandomState()
        self.table, self.recent = defaultdict(float), deque(maxlen=2)
        self.itself, self.function = self, lambda: 1

    def think(self):
        x = sum(rng.random() for rng in self.rngs)
        (self.scale * self.net(torch.tensor([x]))).sum().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.table[len(self.table) // 2, "key"] += np.float32(x)
        self.recent.append(Move(int(100 * x)))
        return self.net.weight.item(), self.scale.item(), dict(self.table), list(self.recent)


def through_a_file(source, target):
    checkpoints, lost = Checkpoints(Path()), []
    checkpoints.write(0, capture(source), keep=1)
    restore(target, checkpoints.newest(), lost)
    return lost


def test_an_object_goes_on_as_the_one_that_was_captured():
    one, other = Brain(), Brain()
    for _ in range(3):
        one.think()
    assert through_a_file(one, other) == []
    assert [other.think() for _ in range(3)] == [one.think() for _ in range(3)]


def test_what_cannot_be_stored_is_named_and_left_as_it_was_built():
    one, other = Brain(), Brain()
    one.stream, other.stream = iter([1]), iter([2])
    assert through_a_file(one, other) == [".stream"]
    assert next(other.stream) == 2


def test_a_record_is_made_only_of_a_dataclass_or_a_named_tuple():
    lost = []
    assert restore(None, ["record", "subprocess", "Popen", {"args": "x"}], lost, "here") is None
    assert lost == ["here"]
