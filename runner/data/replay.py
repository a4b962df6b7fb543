"""A ring of the latest decisions, which knows each one's successor in its episode."""

from functools import partial
from typing import Any, Literal

import numpy as np

from runner.core.protocols import Decisions
from runner.core.trees import Array, take, tree_leaves, tree_map
from runner.data.rollout import positions

AUTO_ROWS, AUTO_BYTES = 1_000_000, 2 << 30  # with the capacity "auto", neither is passed


class Replay:
    optional = True  # in a checkpoint

    def __init__(self, capacity: int | Literal["auto"]) -> None:
        self.capacity, self._auto = (
            AUTO_ROWS if capacity == "auto" else capacity,
            capacity == "auto",
        )
        self.added = 0
        self.read = 0  # how many had been added at the last call of `unread`
        self.rows: Decisions | None = None
        # A successor is younger, so it is never overwritten before the row that points to it.
        self.successor = np.zeros(self.capacity, np.int64)  # its row, or -1
        self.waiting = np.zeros(0, np.int64)  # by lane: the number of the decision to link, or -1

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, decisions: Decisions) -> None:
        position = positions(decisions.lane)
        for turn in range(position.max() + 1):
            self._add(take(decisions, position == turn) if position.any() else decisions)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Rows, uniformly."""
        return rng.integers(len(self), size=count)

    def unread(self) -> Decisions | None:
        """The decisions that were added since the last call, as far as they are still here."""
        since, self.read = max(self.read, self.added - self.capacity), self.added
        places = np.arange(since, self.added) % self.capacity
        return take(self.rows, places) if len(places) else None

    def state_dict(self) -> dict[str, Any]:
        filled = take((self.rows, self.successor), slice(len(self)))
        return {"filled": filled, "counts": (self.capacity, self.added, self.read, self.waiting)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.capacity, self.added, self.read, self.waiting = state["counts"]
        self.rows, self.successor = tree_map(partial(self._room_for, filled=True), state["filled"])

    def _add(self, decisions: Decisions) -> None:
        """Each lane has one decision at most."""
        lane = decisions.lane
        if self.rows is None:
            if self._auto:
                row = sum(array[:1].nbytes for array in tree_leaves(decisions))
                self.capacity = min(AUTO_ROWS, AUTO_BYTES // row)
            self.rows = tree_map(self._room_for, decisions)
        if (missing := lane.max() + 1 - len(self.waiting)) > 0:
            self.waiting = np.pad(self.waiting, (0, missing), constant_values=-1)
        numbers = self.added + np.arange(len(lane))
        self.added += len(lane)
        places, kept = numbers % self.capacity, slice(-self.capacity, None)

        def put(ring: Array, new: Array) -> None:
            ring[places[kept]] = new[kept]

        tree_map(put, self.rows, decisions)
        self.successor[places] = -1
        before = self.waiting[lane]
        linked = before >= self.added - len(self)
        self.successor[before[linked] % self.capacity] = places[linked]
        self.waiting[lane] = np.where(decisions.ends, -1, numbers)

    def _room_for(self, array: Array, filled: bool = False) -> Array:
        ring = np.zeros((self.capacity, *array.shape[1:]), array.dtype)
        if filled:
            ring[: len(array)] = array
        return ring
