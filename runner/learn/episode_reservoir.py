"""A uniform sample of whole episodes, for a likelihood that is a product over their steps."""

from typing import Any

import numpy as np

from runner.core.errors import RunError
from runner.core.stored import stored_state_dict
from runner.core.trees import Array, Tree, gather, some, take, tree_map
from runner.data.trajectories import concatenate

SURVIVAL = 0.8  # the probability that an episode stays when the reservoir makes room


@stored_state_dict("episode_reservoir", "rows", "bounds", "probability", "running", is_replay=True)
class EpisodeReservoir:
    """It holds every episode so far with the same `probability`, in at most `capacity` rows.

    Whenever it is full, it drops some episodes at random, and lowers that probability to match.
    So a long episode is as likely to be there as a short one, and none is padded.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.probability = 1.0
        self.episodes = 0
        self.rows: Tree = None
        self.bounds = np.zeros(1, np.int64)  # episode n lies between bounds[n] and bounds[n + 1]
        self.running: list[Tree] = []  # what `add` was given of episodes that have not ended

    def __len__(self) -> int:
        """The number of its rows."""
        return int(self.bounds[self.episodes])

    @property
    def mean_length(self) -> float:
        return len(self) / self.episodes

    def add(
        self, rows: Tree, lane: Array, ends: Array, usable: Array, rng: np.random.Generator
    ) -> None:
        """Add those of N rows where `usable[N]` is set. `lane` and `ends` are as in `Decisions`."""
        if some(needed := usable | ends):
            self.running.append(gather((rows, lane, ends, usable), np.flatnonzero(needed)))
        if not some(ends):
            return
        running = concatenate(self.running)
        rows, lane, ends, usable = running
        last_end = np.full(lane.max() + 1, -1)  # by lane
        np.maximum.at(last_end, lane[ends], np.flatnonzero(ends))
        has_ended = np.arange(len(lane)) <= last_end[lane]
        self.running = [gather(running, np.flatnonzero(~has_ended))]

        ended = np.flatnonzero(has_ended)
        ended = ended[np.argsort(lane[ended], kind="stable")]  # episode after episode
        episode = ends[ended].cumsum() - ends[ended]
        _, lengths = np.unique(episode[usable[ended]], return_counts=True)
        if len(lengths):
            self._add_episodes(gather(rows, ended[usable[ended]]), lengths, rng)

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Tree, Array]:
        """Episodes with about `size` rows in all, and at least one: their rows and lengths."""
        count = max(round(size / self.mean_length), 1)
        episodes = rng.integers(self.episodes, size=count)
        starts = self.bounds[episodes]
        lengths = self.bounds[episodes + 1] - starts
        offsets = starts - (lengths.cumsum() - lengths)
        return gather(self.rows, np.arange(lengths.sum()) + offsets.repeat(lengths)), lengths

    def state_dict(self) -> dict[str, Any]:
        return {
            "rows": take(self.rows, slice(len(self))),
            "bounds": self.bounds[: self.episodes + 1],
            "probability": self.probability,
            "running": self.running,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.probability = state["probability"]
        self.running = list(state["running"])
        self.episodes = 0
        if state["rows"] is not None:
            self._append(state["rows"], np.diff(state["bounds"]))

    def _add_episodes(self, rows: Tree, lengths: Array, rng: np.random.Generator) -> None:
        if lengths.max() > self.capacity:
            raise RunError(
                f"An episode of {lengths.max():,} decisions does not fit into "
                f"reservoir={self.capacity}. Raise that to the length of many episodes."
            )
        kept = rng.random(len(lengths)) < self.probability
        while len(self) + lengths[kept].sum() > self.capacity:
            self._drop_some(rng)
            kept &= rng.random(len(lengths)) < SURVIVAL
        self._append(take(rows, kept.repeat(lengths)), lengths[kept])

    def _drop_some(self, rng: np.random.Generator) -> None:
        self.probability *= SURVIVAL
        lengths = np.diff(self.bounds[: self.episodes + 1])
        kept = rng.random(self.episodes) < SURVIVAL
        survivors = np.flatnonzero(kept.repeat(lengths))

        def close_gaps(buffer: Array) -> None:
            buffer[: len(survivors)] = buffer[survivors]

        tree_map(close_gaps, self.rows)
        self.episodes = int(kept.sum())
        self.bounds[1 : self.episodes + 1] = lengths[kept].cumsum()

    def _append(self, rows: Tree, lengths: Array) -> None:
        if self.rows is None:
            self.rows = tree_map(lambda x: np.zeros((self.capacity, *x.shape[1:]), x.dtype), rows)
            self.bounds = np.zeros(self.capacity + 1, np.int64)
        start = len(self)

        def write(buffer: Array, new: Array) -> None:
            buffer[start : start + len(new)] = new

        tree_map(write, self.rows, rows)
        first = self.episodes + 1
        self.bounds[first : first + len(lengths)] = start + lengths.cumsum()
        self.episodes += len(lengths)
