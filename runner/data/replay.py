"""A ring of the latest decisions, to be sampled uniformly."""

import numpy as np

from runner.core.protocols import Decisions
from runner.core.trees import Array, take, tree_map


class Replay:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.added = 0
        self.read = 0  # how many had been added at the last call of `unread`
        self.rows: Decisions | None = None

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, decisions: Decisions) -> None:
        count = len(decisions.lane)
        if self.rows is None:
            self.rows = tree_map(self._room_for, decisions)
        places = (self.added + np.arange(count)) % self.capacity
        kept = slice(-self.capacity, None)

        def put(ring: Array, new: Array) -> None:
            ring[places[kept]] = new[kept]

        tree_map(put, self.rows, decisions)
        self.added += count

    def sample(self, count: int, rng: np.random.Generator) -> Decisions:
        return take(self.rows, rng.integers(len(self), size=count))

    def unread(self) -> Decisions | None:
        """The decisions that were added since the last call, as far as they are still here."""
        since, self.read = max(self.read, self.added - self.capacity), self.added
        places = np.arange(since, self.added) % self.capacity
        return take(self.rows, places) if len(places) else None

    def _room_for(self, array: Array) -> Array:
        return np.zeros((self.capacity, *array.shape[1:]), array.dtype)
