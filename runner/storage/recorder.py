"""Records episodes to files, in the format of `data/recordings.py`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from runner.core.files import writing
from runner.core.spec import Spec
from runner.core.stored import stored
from runner.core.trees import Array, Tree, take, tree_leaves
from runner.core.view import Move
from runner.data.recordings import FOLDER, columns, write_part
from runner.data.trajectories import concatenate

PART_BYTES = 32 << 20  # buffered before a file is written
ARRAY_OVERHEAD = 200  # bytes; a small array's object takes more memory than its data


@stored(
    "recorder",
    blocks="blocks",
    episode="episode",
    begun="begun",
    finished="finished",
    parts="parts",
    size="buffered_bytes",
)
class Recorder:
    """Buffers the ticks of all copies, and writes complete episodes in the order of their ends."""

    def __init__(self, specs: Mapping[str, Spec], copies: int) -> None:
        self.specs = specs
        self.folder = Path()
        # The buffer. A block has the episode number of each of its rows, and the rows by team.
        self.blocks: list[tuple[Array, Tree]] = []
        self.episode = np.full(copies, -1)  # the number of each copy's episode, or -1
        self.finished: list[int] = []  # the numbers of the buffered episodes that have ended
        self.begun = 0  # episodes so far
        self.parts = 0  # files written for each team
        self.buffered_bytes = 0  # added since the last file

    def open(self, run: Path) -> None:
        """Record into that run's folder, and delete the files written after the checkpoint."""
        self.folder = run / FOLDER
        for path in self.folder.glob("*/[0-9]*.npz"):
            if path.stem.isdigit() and int(path.stem) >= self.parts:
                with writing(path):
                    path.unlink()

    def __call__(self, moves: Mapping[str, Move], live: Array) -> None:
        """Record one tick, from each team's move, in the copies where `live[E]` is set."""
        view, _, outcome = next(iter(moves.values()))  # `first` and `done` are the same for all
        starting = np.flatnonzero(view.first & live)
        self.episode[starting] = self.begun + np.arange(len(starting))
        self.begun += len(starting)
        rows = {team: columns(self.specs[team], move.view, move) for team, move in moves.items()}
        self._add(rows, live)
        if outcome.done.any():
            final_rows = {
                team: columns(self.specs[team], move.outcome.view) for team, move in moves.items()
            }
            self._add(final_rows, outcome.done)
            self.finished += self.episode[outcome.done].tolist()
            self.episode[outcome.done] = -1
            if self.buffered_bytes > PART_BYTES:
                self.flush()

    def flush(self) -> None:
        """Write the finished episodes, and keep the rows of those that are still running."""
        if not self.finished:
            return
        row_episode, rows = concatenate(self.blocks)
        # An episode's rank is its position in the file, or -1 if it has not finished.
        rank_of = {episode: rank for rank, episode in enumerate(self.finished)}
        row_rank = np.array([rank_of.get(episode, -1) for episode in row_episode.tolist()])
        unfinished_rows = (row_rank < 0).sum()
        order = np.argsort(row_rank, kind="stable")[unfinished_rows:]
        lengths = np.bincount(row_rank[order]) - 1  # the final row is no step
        for team, spec in self.specs.items():
            path = self.folder / team / f"{self.parts:06d}.npz"
            write_part(path, spec, lengths, take(rows[team], order))
        running = np.isin(row_episode, self.episode)
        self.blocks = [take((row_episode, rows), running)]
        self.finished = []
        self.parts += 1
        self.buffered_bytes = 0

    def _add(self, rows: Tree, copies: Array) -> None:
        block = take((self.episode, rows), copies)
        self.blocks.append(block)
        self.buffered_bytes += sum(array.nbytes + ARRAY_OVERHEAD for array in tree_leaves(block))
