"""The replay buffer: a ring of the latest decisions, each linked to the next in its episode."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from runner.core.compiled import compiled
from runner.core.protocols import Decisions
from runner.core.stored import stored_state_dict
from runner.core.trees import Array, Tree, take, tree_leaves, tree_map
from runner.learn.sum_tree import SumTree

# The capacity "auto" is the largest within both of these limits.
AUTO_ROWS = 1_000_000
AUTO_BYTES = 2 << 30
PRIORITY_EPSILON = 1e-6  # added to every TD error, so that each row can still be sampled


@stored_state_dict(
    "replay_buffer",
    "rows",
    "successors",
    "capacity",
    "added",
    "read",
    "unlinked",
    "priority_tree",
    "max_priority",
    is_replay=True,
)
class ReplayBuffer:
    """A ring buffer of `Decisions`, with uniform or prioritised sampling (Schaul et al. 2016).

    `capacity` is in decisions; `auto` is a million, or as many as fit into 2 GiB. Rows are sampled
    in proportion to their absolute TD error to the power `priority`, so 0 is uniform.

    The attribute `rows` is a `Decisions` of arrays `[capacity, ...]`, of which the first
    `len(buffer)` are filled. `successor[row]` is the next decision in that row's episode, or -1.
    """

    def __init__(
        self,
        capacity: int | Literal["auto"],
        priority: float = 0,
        to_device: Callable[[Decisions], Decisions] | None = None,
    ) -> None:
        """`to_device` may turn parts of decisions into tensors, which then stay on their device."""
        self.to_device = to_device or (lambda decisions: decisions)
        self.capacity = AUTO_ROWS if capacity == "auto" else capacity
        self._auto_capacity = capacity == "auto"
        self.priority = priority
        self.priorities = SumTree(self.capacity if priority else 1)
        self.added = 0  # decisions so far. Number n is in row n % capacity
        self.read = 0  # the number of the first decision that `unread` has not given
        self.rows: Decisions | None = None
        # A successor is younger, so it is never overwritten before the row that points to it.
        self.successor = np.zeros(self.capacity, np.int64)  # its row, or -1
        # By source and lane: the number of the decision whose successor is still to come, or -1.
        self.unlinked: dict[int, Array] = {}

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, decisions: Decisions, source: int = 0) -> None:
        """Store at least one decision, overwriting the oldest. Each `source` has separate lanes."""
        decisions = self.to_device(decisions)
        if self.rows is None:
            self._allocate(decisions)
        lane, first = decisions.lane, self.added
        self._write(decisions)
        unlinked = self._unlinked(source, lanes=lane.max() + 1)
        _link(lane, decisions.ends, first, self.capacity, unlinked, self.successor)
        self.added += len(lane)
        if self.priority:  # a new row is sure to be sampled soon
            rows = np.arange(first, self.added) % self.capacity
            self.priorities[rows] = self.priorities.max_priority

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """The indices `[count]` into `rows` of a sample with replacement."""
        if self.priority:
            return self.priorities.sample(count, rng)
        return rng.integers(len(self), size=count)

    def importance_weights(self, rows: Array, correction: float) -> Array:
        """Weights of at most 1. With a `correction` of 1, they undo the priorities of `rows`."""
        weights = self.priorities[rows] ** -correction
        return (weights / weights.max()).astype(np.float32)

    def update_priorities(self, rows: Array, errors: Array) -> None:
        """Set the priorities of `rows` from their absolute TD errors."""
        self.priorities[rows] = (errors + PRIORITY_EPSILON) ** self.priority

    def unread(self, at_most: int) -> Decisions | None:
        """The oldest decisions that no earlier call gave, and that are not overwritten yet."""
        first = max(self.read, self.added - self.capacity)
        self.read = min(first + at_most, self.added)
        rows = np.arange(first, self.read) % self.capacity
        return take(self.rows, rows) if len(rows) else None

    def state_dict(self) -> dict[str, Any]:
        filled = slice(len(self))
        return {
            "rows": tree_map(_to_numpy, take(self.rows, filled)),
            "successors": self.successor[filled],
            "capacity": self.capacity,
            "added": self.added,
            "read": self.read,
            "unlinked": self.unlinked,
            "priority_tree": self.priorities.levels,
            "max_priority": self.priorities.max_priority,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.capacity = state["capacity"]
        self.added = state["added"]
        self.read = state["read"]
        self.unlinked = state["unlinked"]
        self.priorities.levels = state["priority_tree"]
        self.priorities.max_priority = state["max_priority"]
        rows = None if state["rows"] is None else self.to_device(state["rows"])
        self.rows = tree_map(self._ring_holding, rows)
        self.successor = self._ring_holding(state["successors"])

    def _allocate(self, decisions: Decisions) -> None:
        """Make the rings, with the shapes and types of the first decisions."""
        if self._auto_capacity:
            row_bytes = sum(array[:1].nbytes for array in tree_leaves(decisions))
            self.capacity = min(AUTO_ROWS, AUTO_BYTES // row_bytes)
        self.rows = tree_map(self._empty_ring, decisions)

    def _write(self, decisions: Decisions) -> None:
        """Copy decisions into the next rows, as one slice, or more if they wrap around."""
        count, written = len(decisions.lane), 0
        while written < count:
            start = (self.added + written) % self.capacity
            size = min(count - written, self.capacity - start)
            part = decisions if size == count else take(decisions, slice(written, written + size))
            tree_map(partial(_assign, slice(start, start + size)), self.rows, part)
            written += size

    def _unlinked(self, source: int, lanes: int) -> Array:
        """That source's entry in `unlinked`, with at least so many lanes."""
        unlinked = self.unlinked.get(source, np.zeros(0, np.int64))
        if len(unlinked) < lanes:
            unlinked = np.pad(unlinked, (0, lanes - len(unlinked)), constant_values=-1)
            self.unlinked[source] = unlinked
        return unlinked

    def _empty_ring(self, like: Tree) -> Tree:
        shape = (self.capacity, *like.shape[1:])
        if isinstance(like, np.ndarray):
            return np.zeros(shape, like.dtype)
        return like.new_zeros(shape)

    def _ring_holding(self, array: Tree) -> Tree:
        ring = self._empty_ring(array)
        ring[: len(array)] = array
        return ring


@compiled(boundscheck=True)
def _link(
    lane: Array, ends: Array, first: int, capacity: int, unlinked: Array, successor: Array
) -> None:
    """Make each decision, from number `first` on, the successor of the last one in its episode."""
    for i in range(len(lane)):
        number, previous = first + i, unlinked[lane[i]]
        successor[number % capacity] = -1
        if previous >= 0 and number - previous < capacity:  # it has not been overwritten
            successor[previous % capacity] = number % capacity
        unlinked[lane[i]] = -1 if ends[i] else number


def _assign(rows: slice, ring: Tree, new: Tree) -> None:
    ring[rows] = new


def _to_numpy(array: Tree) -> Array:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()
