"""Where sets of entities lie in a row of features, be they declared, a Sequence or a Graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from runner.core.entities import Declared
from runner.core.image_parts import part_name
from runner.core.padded import Padded, PaddedGraph
from runner.core.spaces import UNBOUNDED, Leaf, Path, Space, find_parts
from runner.core.trees import Array


@dataclass(frozen=True, eq=False)
class EntitySet:
    """S slots of W features each. All arrays hold columns of the row.

    A slot is in use if its column in `present[S]` is above 0, or by the rule that this names.
    """

    name: str
    columns: Array  # [S, W]
    present: Array | Literal["nonzero", "all"]
    sets: tuple["EntitySet", ...] = ()  # within an entity, whose W features are their row
    numbered: bool = False  # see `Entities`
    is_padded: bool = False  # whether it is a Sequence or a Graph
    edges: "EntitySet | None" = None  # a graph's M edges
    links: Array | None = None  # [M, 2]: the slot that each edge leaves, and the one it enters

    def shifted(self, offset: int) -> "EntitySet":
        """The same set, after `offset` features have been put before the row."""
        return replace(
            self,
            columns=self.columns + offset,
            present=self.present if isinstance(self.present, str) else self.present + offset,
            edges=self.edges and self.edges.shifted(offset),
            links=None if self.links is None else self.links + offset,
        )

    def all_columns(self) -> list[int]:
        """The columns of its features, its presence flags and its edges."""
        columns = []
        for array in (self.columns, self.present, self.links):
            if isinstance(array, np.ndarray):
                columns += array.ravel().tolist()
        return columns + (self.edges.all_columns() if self.edges else [])


@dataclass(frozen=True, eq=False)
class FeatureRow:
    """What a network knows of a row of F features. See `ObservationCodec`."""

    measured: Array  # [F]: which features are quantities, and not one-hot or 0/1 flags
    low: Array
    high: Array
    dtype: np.dtype[Any]
    sets: tuple[EntitySet, ...] = ()

    @property
    def bounded(self) -> Array:
        """`[F]`: which features are quantities between two finite bounds."""
        is_finite = (self.low > -UNBOUNDED) & (self.high < UNBOUNDED)
        return self.measured & is_finite & (self.low < self.high)

    def plain_columns(self) -> Array:
        """The columns that are in no set."""
        taken = [column for entity_set in self.sets for column in entity_set.all_columns()]
        return np.delete(np.arange(len(self.measured)), np.array(taken, int))

    def shared_by(self, columns: Array, sets: tuple[EntitySet, ...] = ()) -> "FeatureRow":
        """One row that stands for each of `columns[S, W]`, with the widest of their bounds."""
        measured = self.measured[columns].max(0)
        low, high = self.low[columns].min(0), self.high[columns].max(0)
        return FeatureRow(measured, low, high, self.dtype, sets)

    def repeated(self, name: str, count: int) -> "FeatureRow":
        """`count` such rows as one, each an entity that is absent if it is all zeros."""
        width = len(self.measured)
        columns = np.arange(count * width).reshape(count, width)
        sets = (EntitySet(name, columns, "nonzero", self.sets),) if width else ()
        measured, low, high = (np.tile(x, count) for x in (self.measured, self.low, self.high))
        return FeatureRow(measured, low, high, self.dtype, sets)

    def followed_by(self, *others: "FeatureRow") -> "FeatureRow":
        """This row and the others, concatenated."""
        rows = self, *others
        sets: list[EntitySet] = []
        offset = 0
        for row in rows:
            sets += [entity_set.shifted(offset) for entity_set in row.sets]
            offset += len(row.measured)
        return FeatureRow(
            measured=np.concatenate([row.measured for row in rows]),
            low=np.concatenate([row.low for row in rows]),
            high=np.concatenate([row.high for row in rows]),
            dtype=np.result_type(*(row.dtype for row in rows)),
            sets=tuple(sets),
        )

    @classmethod
    def unmeasured(cls, size: int) -> "FeatureRow":
        """A row of `size` features that are not normalised."""
        return cls(np.zeros(size, bool), np.zeros(size), np.zeros(size), np.dtype(np.float32))


def find_sets(
    space: Space, columns: Mapping[Leaf, Array], declared: Declared
) -> tuple[EntitySet, ...]:
    """The sets of an observation. `columns` are those of each leaf that is not an image."""
    sets = [_padded_set(part, path, columns) for path, part in find_parts(space, Padded)]
    for leaf, leaf_columns in columns.items():
        in_leaf = {name: each for name, each in declared.items() if each.part == part_name(leaf)}
        sets += _declared_sets(in_leaf, leaf_columns)
    return tuple(sets)


def only_padded(sets: Sequence[EntitySet]) -> tuple[EntitySet, ...]:
    """The Sequences and Graphs, and the sets that hold any."""
    narrowed = [replace(entity_set, sets=only_padded(entity_set.sets)) for entity_set in sets]
    return tuple(each for each in narrowed if each.is_padded or each.sets)


def _declared_sets(declared: Declared, box_columns: Array) -> tuple[EntitySet, ...]:
    sets = []
    for name, entities in sorted(declared.items()):
        if entities.count:
            columns = box_columns[entities.indices()]
            rule = entities.present
            present = rule if isinstance(rule, str) else columns[:, rule]
            inner = _declared_sets(entities.entities, np.arange(columns.shape[1]))
            sets.append(EntitySet(name, columns, present, inner, entities.numbered))
    return tuple(sets)


def _padded_set(space: Padded, path: Path, columns: Mapping[Leaf, Array]) -> EntitySet:
    name = ".".join(map(str, path))

    def under(key: str) -> list[Array]:
        return [c for leaf, c in columns.items() if leaf.path[: len(path) + 1] == (*path, key)]

    def padded(items: str, flags: str) -> EntitySet:
        (present,) = under(flags)
        by_leaf = [leaf_columns.reshape(len(present), -1) for leaf_columns in under(items)]
        features = np.concatenate([np.zeros((len(present), 0), int), *by_leaf], axis=1)
        return EntitySet(name, features, present, is_padded=True)

    if not isinstance(space, PaddedGraph):
        return padded("items", "present")
    (links,) = under("edge_links")
    edges = padded("edges", "edge_present")
    return replace(padded("nodes", "node_present"), edges=edges, links=links.reshape(-1, 2))
