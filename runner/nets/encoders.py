"""Entity encoders: each maps a set to one vector, whatever the order and the padding of its slots.

An encoder takes `own[N, D]`, the features that are in no set, and the set's `Slots`. Below, s is
`own`, x_i are the present entities, and f is the activation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn

from runner.config.ranges import Few, Width
from runner.core.entity_sets import EntitySet, only_padded
from runner.core.errors import ParamError
from runner.nets.distribution import MASKED
from runner.nets.entity_inputs import Packing, Slots
from runner.nets.layers import Activation, activation_named

EncoderName: TypeAlias = Literal["auto", "none", "deep_sets", "attention", "concentration", "gnn"]

HEADS = 4


@dataclass(frozen=True)
class EncoderParams:
    """The config keys of the encoders. `docs/keys.md` describes them."""

    activation: Activation
    encoder: EncoderName
    encoder_width: Width
    encoder_top_k: Few
    encoder_rounds: Few


class SetEncoder(nn.Module):
    """`size` is that of its result, and `units` about how many numbers a row's gradient needs."""

    size: int
    units: int

    def __init__(self, params: EncoderParams) -> None:
        super().__init__()
        self.size = params.encoder_width
        self.activation = activation_named(params.activation)


class DeepSets(SetEncoder):
    """mean_i phi(x_i, s) (Zaheer et al. 2017). The network's hidden layers are the paper's rho."""

    def __init__(self, own: int, packing: Packing, params: EncoderParams) -> None:
        super().__init__(params)
        self.embed_own = _linear(own, self.size)
        self.embed = _linear(packing.width, self.size)
        self.phi = _linear(self.size, self.size)
        self.units = 5 * packing.slots * self.size

    def forward(self, own: Tensor, entities: Slots) -> Tensor:
        hidden = self.activation(self.embed(entities.features) + self.embed_own(own)[:, None])
        return _mean(self.activation(self.phi(hidden)), entities.present)


class Attention(SetEncoder):
    """Multi-head attention (Vaswani et al. 2017), in which the agent asks and the entities answer.

    Each head gives sum_i softmax_i(q(s) . k(x_i) / sqrt(d)) v(x_i), as in Iqbal and Sha 2019.
    """

    def __init__(self, own: int, packing: Packing, params: EncoderParams) -> None:
        super().__init__(params)
        if self.size % HEADS:
            raise ParamError("encoder_width", f"should be a multiple of attention's {HEADS} heads")
        self.embed_own = _linear(own, self.size)
        self.embed = _linear(packing.width, self.size)
        self.query = _linear(self.size, self.size)
        self.key = _linear(self.size, self.size)
        self.value = _linear(self.size, self.size)
        self.units = 6 * packing.slots * self.size

    def forward(self, own: Tensor, entities: Slots) -> Tensor:
        own = self.activation(self.embed_own(own))
        embedded = self.activation(self.embed(entities.features))
        query = self.query(own).unflatten(1, (HEADS, -1))  # [N, heads, d]
        keys = self.key(embedded).unflatten(2, (HEADS, -1))  # [N, S, heads, d]
        values = self.activation(self.value(embedded)).unflatten(2, (HEADS, -1))
        scores = (query[:, None] * keys).sum(3) / math.sqrt(query.shape[2])
        weights = _softmax(scores, entities.present[..., None])
        return (weights[..., None] * values).sum(1).flatten(1)


class Concentration(SetEncoder):
    """Scores the entities, and concentrates on the best k (Fu et al. 2022).

    score_i = q(s) . k(x_i) / sqrt(d)
    concentration = f(W [s, the k entities of the highest scores, best first])
    motivation = f(W [s, sum_i softmax_i(score) v(x_i)])

    Ranking has no gradient, so the scores learn through the motivation. The result has both.
    """

    def __init__(self, own: int, packing: Packing, params: EncoderParams) -> None:
        super().__init__(params)
        width, self.top_k = params.encoder_width, params.encoder_top_k
        self.embed_own = _linear(own, width)
        self.embed = _linear(packing.width, width)
        self.query = _linear(width, width)
        self.key = _linear(width, width)
        self.value = _linear(width, width)
        self.concentrate = _linear((1 + self.top_k) * width, width)
        self.motivate = _linear(2 * width, width)
        self.size = 2 * width
        self.units = (6 * packing.slots + 3 * self.top_k + 8) * width

    def forward(self, own: Tensor, entities: Slots) -> Tensor:
        own = self.activation(self.embed_own(own))
        embedded = self.activation(self.embed(entities.features))
        present = entities.present[..., None]
        scores = (self.query(own)[:, None] * self.key(embedded)).sum(2, keepdim=True)
        scores = scores / math.sqrt(own.shape[1])

        ranking = scores.masked_fill(~present, MASKED).argsort(dim=1, descending=True, stable=True)
        best = (embedded * present).take_along_dim(ranking[:, : self.top_k], 1)
        best = nn.functional.pad(best, (0, 0, 0, self.top_k - best.shape[1]))  # zeros, if too few
        concentration = self.concentrate(torch.cat([own, best.flatten(1)], 1))

        attended = (_softmax(scores, present) * self.value(embedded)).sum(1)
        motivation = self.motivate(torch.cat([own, attended], 1))
        return self.activation(torch.cat([concentration, motivation], 1))


class GNN(SetEncoder):
    """Message passing (Gilmer et al. 2017). From h_i = f(W [x_i, s]), each round computes

    m_i = the mean of M(h_i, h_j, e_ij) over the neighbours j
    h_i = h_i + U(h_i, m_i, log(1 + the number of neighbours))

    and the result is mean_i R(h_i). In a set without edges, all pairs are neighbours.
    """

    def __init__(self, own: int, packing: Packing, params: EncoderParams) -> None:
        super().__init__(params)
        width, rounds = self.size, range(params.encoder_rounds)
        edge_width = packing.edges.width + 1 if packing.edges else 0
        self.embed_own = _linear(own, width)
        self.embed = _linear(packing.width, width)
        self.messages = nn.ModuleList(_linear(2 * width + edge_width, width) for _ in rounds)
        self.updates = nn.ModuleList(_linear(2 * width + 1, width) for _ in rounds)
        self.readout = _linear(width, width)
        edges = 2 * packing.edges.slots if packing.edges else packing.slots * (packing.slots - 1)
        self.units = (len(rounds) * 3 * (edges + packing.slots) + 3 * edges) * width
        self.units += 3 * packing.slots * width

    def forward(self, own: Tensor, nodes: Slots) -> Tensor:
        sender, receiver, edge = _all_pairs(nodes) if nodes.edges is None else _both_ways(nodes)
        h = self.activation(self.embed(nodes.features) + self.embed_own(own)[:, None]).flatten(0, 1)
        degree = h.new_zeros(len(h), 1).index_add(0, receiver, h.new_ones(len(receiver), 1))
        for message, update in zip(self.messages, self.updates, strict=True):
            ends = h.index_select(0, receiver), h.index_select(0, sender)
            sent = self.activation(message(torch.cat([*ends, edge], 1)))
            received = torch.zeros_like(h).index_add(0, receiver, sent) / degree.clamp(min=1)
            h = h + self.activation(update(torch.cat([h, received, degree.log1p()], 1)))
        h = self.activation(self.readout(h)).unflatten(0, nodes.present.shape)
        return _mean(h, nodes.present)


class InOrder(SetEncoder):
    """No encoder: `auto` keeps teammates side by side, and encodes only the sets that each sees."""

    def __init__(self, own: int, packing: Packing, params: EncoderParams) -> None:
        super().__init__(params)
        self.size = self.units = packing.slots * packing.width

    def forward(self, own: Tensor, entities: Slots) -> Tensor:
        return (entities.features * entities.present[..., None]).flatten(1)


ENCODERS = {
    "deep_sets": DeepSets,
    "attention": Attention,
    "concentration": Concentration,
    "gnn": GNN,
}


def encoded_sets(sets: Sequence[EntitySet], name: EncoderName) -> tuple[EntitySet, ...]:
    """Those that `encoder=name` reads as sets. The numbers of the others are plain features."""
    if name == "none":
        return ()
    return only_padded(sets) if name == "auto" else tuple(sets)


def encoder_for(name: str, is_padded: bool, is_graph: bool) -> str | None:
    """The encoder of one of the `encoded_sets`. None if it is `InOrder`."""
    if name != "auto":
        return name
    if is_graph:
        return "gnn"
    return "attention" if is_padded else None


class RowEncoder(nn.Module):
    """Maps prepared rows `[N, inputs]` to `[N, size]`, with an encoder for each set.

    The result has the plain features, and for each set its encoding and log(1 + its entities),
    which a mean would hide. An entity that has sets of its own is first encoded as such a row.
    """

    def __init__(self, packings: Sequence[Packing], inputs: int, params: EncoderParams) -> None:
        super().__init__()
        self.packings = packings
        sizes = [packing.size for packing in packings]
        self.sizes = [*sizes, inputs - sum(sizes)]
        self.size = self.sizes[-1]
        self.units = 2 * inputs
        self.inner = nn.ModuleList()
        self.sets = nn.ModuleList()
        for packing in packings:
            inner = RowEncoder(packing.sets, packing.width, params)
            name = encoder_for(params.encoder, packing.is_padded, packing.edges is not None)
            encoder_class = ENCODERS[name] if name else InOrder
            encoder = encoder_class(self.sizes[-1] + 1, packing._replace(width=inner.size), params)
            self.inner.append(inner)
            self.sets.append(encoder)
            self.size += encoder.size + 1
            self.units += encoder.units + (packing.slots * inner.units if packing.sets else 0)

    def forward(self, x: Tensor) -> Tensor:
        *packed_sets, plain = x.split(self.sizes, 1)
        own = nn.functional.pad(plain, (0, 1), value=1)  # so that no query starts at 0, in a tie
        results = [plain]
        for index, packing in enumerate(self.packings):
            entities = packing.unpack(packed_sets[index])
            if packing.sets:
                encoded = self.inner[index](entities.features.flatten(0, 1))
                entities = entities._replace(features=encoded.unflatten(0, entities.present.shape))
            count = entities.present.sum(1, keepdim=True).float()
            results += [self.sets[index](own, entities), count.log1p()]
        return torch.cat(results, 1)


class _Edges(NamedTuple):
    """The E edges of all rows. Slot i of row n is the node n * S + i."""

    sender: Tensor  # [E]
    receiver: Tensor  # [E]
    features: Tensor  # [E, W]


def _both_ways(nodes: Slots) -> _Edges:
    """Each edge of a graph, and its reverse. A last feature of 1 or -1 says which it is."""
    assert nodes.edges is not None
    assert nodes.links is not None
    row, slot = nodes.edges.present.nonzero(as_tuple=True)
    start, end = (nodes.links[row, slot] + row[:, None] * nodes.present.shape[1]).unbind(1)
    features = nodes.edges.features
    # The direction is added first: edges may have no features, and ONNX cannot index empty rows.
    forward = torch.ones_like(nodes.edges.present, dtype=features.dtype)[..., None]
    both = [torch.cat([features, direction], 2)[row, slot] for direction in (forward, -forward)]
    return _Edges(torch.cat([start, end]), torch.cat([end, start]), torch.cat(both))


def _all_pairs(nodes: Slots) -> _Edges:
    present, slots = nodes.present, nodes.present.shape[1]
    differ = ~torch.eye(slots, dtype=torch.bool, device=present.device)
    row, start, end = (present[:, :, None] & present[:, None] & differ).nonzero(as_tuple=True)
    return _Edges(row * slots + start, row * slots + end, nodes.features.new_zeros(len(row), 0))


def _mean(values: Tensor, present: Tensor) -> Tensor:
    """Of `values[N, S, W]` over the present slots. It is 0 for an empty set."""
    weights = present / present.sum(1, keepdim=True).clamp(min=1)
    return (weights[..., None] * values).sum(1)


def _softmax(scores: Tensor, present: Tensor) -> Tensor:
    """Over the present slots, along axis 1. All weights of an empty set are 0."""
    return scores.masked_fill(~present, MASKED).softmax(1) * present


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)  # its biases are random, so a ReLU of zeros has a gradient
    nn.init.orthogonal_(layer.weight, math.sqrt(2))
    return layer
