"""Prepares a row of features that has sets of entities in it, for an encoder.

A prepared row has each set in turn, packed as its `Packing` says, and then the plain features.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from runner.core.entity_sets import EntitySet, FeatureRow
from runner.core.trees import Array
from runner.nets.bins import Bins
from runner.nets.layers import is_tracing
from runner.nets.normalizer import Normalizer, prepare_features

MakeScalers: TypeAlias = Callable[[FeatureRow], tuple[Normalizer, Bins]]
NO_SOURCE = -1


class Slots(NamedTuple):
    """One set of N rows, unpacked. Absent slots hold finite numbers that mean nothing."""

    features: Tensor  # [N, S, W]
    present: Tensor  # [N, S]
    edges: "Slots | None" = None  # a graph's, in M slots
    links: Tensor | None = None  # [N, M, 2]: the node that each edge leaves, and the one it enters


class Packing(NamedTuple):
    """A set in a prepared row: S flags and S x W features; for a graph, then edges and links."""

    slots: int
    width: int
    sets: tuple["Packing", ...]  # an entity's W features are a prepared row, which has these
    edges: "Packing | None"
    is_padded: bool

    @property
    def sizes(self) -> list[int]:
        of_edges = [self.edges.size, 2 * self.edges.slots] if self.edges else []
        return [self.slots, self.slots * self.width, *of_edges]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def unpack(self, packed: Tensor) -> Slots:
        flags, features, *of_edges = packed.split(self.sizes, 1)
        present = flags > 0
        features = features.view(len(packed), self.slots, self.width)
        # No time is spent on the last slots while no row uses them. A traced graph keeps all.
        if self.is_padded and not is_tracing():
            used = max(present.any(0).nonzero().flatten().tolist(), default=0) + 1
            features, present = features[:, :used], present[:, :used]
        if self.edges is None:
            return Slots(features, present)
        edges = self.edges.unpack(of_edges[0])
        links = of_edges[1].view(len(packed), self.edges.slots, 2)[:, : edges.present.shape[1]]
        return Slots(features, present, edges, links.long().clamp(0, present.shape[1] - 1))


class EntityNormalizer(Normalizer):
    """Maps raw rows `[N, F]` to prepared ones `[N, size]`: normalised, clipped and with bins.

    The slots of a set share their statistics and bins, and only present entities count for them.
    `sources[size]` is the raw column of each normalised feature, and `NO_SOURCE` elsewhere.
    """

    plain_columns: Tensor

    def __init__(self, row: FeatureRow, make_scalers: MakeScalers) -> None:
        super().__init__(tracked=0)  # its parts have the statistics
        self.is_identity = False
        columns = row.plain_columns()
        self.register_buffer("plain_columns", torch.as_tensor(columns), persistent=False)
        self.plain, self.bins = make_scalers(row.shared_by(columns[None]))
        self.epsilon = self.plain.epsilon
        self.sets = [_SetInputs(row, entity_set, make_scalers) for entity_set in row.sets]
        self.by_set = nn.ModuleList(self.sets)
        self.packings = tuple(part.packing for part in self.sets)
        of_sets = [part.sources for part in self.sets]
        self.sources: Array = np.concatenate([*of_sets, columns, _no_sources(self.bins.size)])
        self.size = len(self.sources)

    def forward(self, x: Tensor) -> Tensor:
        plain = x.index_select(1, self.plain_columns) if self.sets else x
        packed_sets = [part(x) for part in self.sets]
        return torch.cat([*packed_sets, prepare_features(plain, self.plain, self.bins)], 1)

    def update(self, x: Tensor) -> None:
        self.count += len(x)
        self.plain.update(x.index_select(1, self.plain_columns))
        for part in self.sets:
            part.update(x)

    def hide_until_updated(self) -> None:
        for module in self.modules():
            if type(module) is Normalizer:
                module.hide_until_updated()


class _SetInputs(nn.Module):
    """Takes one set out of raw rows, and packs it."""

    columns: Tensor
    flags: Tensor
    links: Tensor

    def __init__(self, row: FeatureRow, entity_set: EntitySet, make_scalers: MakeScalers) -> None:
        super().__init__()
        columns, present, edges = entity_set.columns, entity_set.present, entity_set.edges
        self.shape = columns.shape
        self.rule = present if isinstance(present, str) else "flags"
        for name, array in ("columns", columns), ("flags", present), ("links", entity_set.links):
            if isinstance(array, np.ndarray):
                self.register_buffer(name, torch.as_tensor(array.flatten()), persistent=False)
        self.entity = EntityNormalizer(row.shared_by(columns, entity_set.sets), make_scalers)
        self.edges = None if edges is None else _SetInputs(row, edges, make_scalers)

        slots = len(columns)
        self.numbers = slots if entity_set.numbered else 0  # the size of a slot's one-hot number
        self.packing: Packing = Packing(
            slots=slots,
            width=self.entity.size + self.numbers,
            sets=self.entity.packings,
            edges=None if self.edges is None else self.edges.packing,
            is_padded=entity_set.is_padded,
        )
        in_entity = np.concatenate([self.entity.sources, _no_sources(self.numbers)])
        by_slot = np.where(in_entity == NO_SOURCE, NO_SOURCE, columns[:, in_entity])
        sources = [_no_sources(slots), by_slot.ravel()]
        if self.edges:
            sources += [self.edges.sources, _no_sources(len(self.links))]
        self.sources: Array = np.concatenate(sources)

    def forward(self, x: Tensor) -> Tensor:
        entities, present = self._slots(x)
        entities = torch.where(present[..., None], entities, 0)  # padding may even be NaN
        prepared = self.entity(entities.flatten(0, 1)).unflatten(0, present.shape)
        if self.numbers:
            one_hot = torch.eye(self.numbers, device=x.device).expand(len(x), -1, -1)
            prepared = torch.cat([prepared, one_hot], 2)
        parts = [present.float(), prepared.flatten(1)]
        if self.edges:
            parts += [self.edges(x), x.index_select(1, self.links).float()]
        return torch.cat(parts, 1)

    def update(self, x: Tensor) -> None:
        entities, present = self._slots(x)
        self.entity.update(entities[present])
        if self.edges:
            self.edges.update(x)

    def _slots(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The raw features `[N, S, W]`, and which slots `[N, S]` are in use."""
        entities = x.index_select(1, self.columns).view(len(x), *self.shape)
        if self.rule == "flags":
            return entities, x.index_select(1, self.flags) > 0
        if self.rule == "nonzero":
            return entities, (entities != 0).any(2)
        return entities, entities.new_ones(entities.shape[:2], dtype=torch.bool)


def _no_sources(count: int) -> Array:
    return np.full(count, NO_SOURCE)
