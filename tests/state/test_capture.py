import random
from collections import defaultdict, deque
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import torch

from runner.state.capture import capture
from runner.state.restore import restore
from runner.storage.checkpoints import Checkpoints


@dataclass(frozen=True)
class Move:
    action: int


Phase = Enum("Phase", "WARM HOT")


class Brain(torch.nn.Module):
    """State of all the kinds that users' classes keep."""

    def __init__(self):
        super().__init__()
        self.phase, self.hook, self.device = Phase.WARM, None, torch.device("cpu")
        self.half_width = torch.zeros(1, dtype=torch.bfloat16)
        self.seen = defaultdict(lambda: defaultdict(int))
        self.array = np.zeros(1)
        self.also = {"array": self.array}
        self.net = torch.nn.Linear(1, 1)
        self.scale = torch.ones(1, requires_grad=True)
        self.optimizer = torch.optim.Adam([*self.net.parameters(), self.scale])
        self.rngs = np.random.default_rng(), random.Random(), np.random.RandomState()
        self.table, self.recent = defaultdict(float), deque(maxlen=2)
        self.itself, self.function = [self], lambda: 1

    def train_step(self):
        x = sum(rng.random() for rng in self.rngs)
        (self.scale * self.net(torch.tensor([x]))).sum().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.table[len(self.table) // 2, "key"] += np.float32(x)
        self.recent.append(Move(int(100 * x)))
        self.seen[b"board"][int(100 * x)] += 1
        self.array += x
        self.half_width += 1
        before, self.phase = self.phase, Phase.HOT
        learned = self.net.weight.item(), self.scale.item(), self.half_width.item()
        tables = dict(self.table), list(self.recent), dict(self.seen[b"board"])
        return learned, tables, before, self.also["array"].item()


def through_a_file(source, target):
    checkpoints, lost = Checkpoints(Path()), []
    state = {"run": None, "flow": capture(source), "teams": {}, "curves": {}, "seconds": 0.0}
    checkpoints.write(0, state, keep=1)
    restore(target, checkpoints.newest()["flow"], lost)
    return lost


def test_an_object_continues_as_the_one_that_was_captured():
    one, other = Brain(), Brain()
    for _ in range(3):
        one.train_step()
    assert through_a_file(one, other) == []
    assert [other.train_step() for _ in range(3)] == [one.train_step() for _ in range(3)]


def test_what_cannot_be_stored_is_named_and_left_as_it_was_built():
    one, other = Brain(), Brain()
    one.stream, other.stream = iter([1]), iter([2])
    assert through_a_file(one, other) == [".stream"]
    assert next(other.stream) == 2


def test_a_list_of_unknown_objects_is_left_as_it_was_built():
    one, other = Brain(), Brain()
    one.replay, other.replay = [SimpleNamespace(x=1)], []
    assert (through_a_file(one, other), other.replay) == ([".replay[]"], [])


def test_a_method_comes_back_bound_to_the_new_object():
    one, other = {"brain": Brain()}, {"brain": Brain(), "hook": None}
    one["hook"] = one["brain"].train_step
    assert restore(other, capture(one), [])["hook"] == other["brain"].train_step


def test_a_record_is_made_only_of_a_dataclass_or_a_named_tuple():
    lost = []
    assert restore(None, ["record", "subprocess", "Popen", {"args": "x"}], lost) is None
    assert lost == [""]


@pytest.mark.parametrize("base", [list, deque, set, dict])
def test_a_subclass_of_a_container_keeps_its_entries_its_attributes_and_its_class(base):
    memory = type("Memory", (base,), {})
    one, other = memory({3: 4}), memory()
    one.added, other.added = 1, 0
    holder = SimpleNamespace(memory=other)
    assert through_a_file(SimpleNamespace(memory=one), holder) == []
    assert (holder.memory, holder.memory.added, type(holder.memory)) == (one, 1, memory)


def test_a_subclass_of_a_container_that_the_constructor_does_not_make_is_named():
    one = SimpleNamespace(memory=type("Memory", (list,), {})([1]))
    other = SimpleNamespace(memory=None)
    assert (through_a_file(one, other), other.memory) == ([".memory"], [1])


@dataclass(slots=True)
class Counted:
    count: int = 0


@dataclass(slots=True)
class Summed(Counted):
    total: float = 0.0

    class Step(NamedTuple):
        action: int


@pytest.mark.parametrize("record", [Summed(2, 3.0), Summed.Step(1)])
def test_inherited_slots_and_a_nested_class_come_back(record):
    other = SimpleNamespace(record=None)
    assert through_a_file(SimpleNamespace(record=record), other) == []
    assert other.record == record
