"""The network of one group of agents: observations in, one row of outputs for each decision."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from runner.config.imports import resolve
from runner.config.params import Section, build
from runner.config.ranges import Count, FewOrZero, Layers, NonNegative
from runner.core.annotations import signature
from runner.core.entity_sets import FeatureRow
from runner.core.errors import ParamError, inside
from runner.core.image_parts import ReadAs
from runner.core.observations import Encoded, ObservationCodec, feature_row
from runner.core.seeds import draw_seed
from runner.core.spaces import Space
from runner.core.trees import Array, Tree
from runner.nets.bins import Bins
from runner.nets.encoders import EncoderParams, RowEncoder, encoded_sets
from runner.nets.entity_inputs import EntityNormalizer
from runner.nets.images import CNN, WIDTH, scaled
from runner.nets.kernels.inputs import Scaling, network_inputs
from runner.nets.kernels.layer_stack import LayerStack
from runner.nets.kernels.seam import has_kernel, is_exactly, may_replace, suits_kernels
from runner.nets.layers import GRU, MLP, Linear, PerAgent, by_agent, layer_stack
from runner.nets.normalizer import INPUT_CLIP, Normalizer, prepare_features

GRU_NUMBERS = 8  # that a gradient needs for each unit: gates, outputs, and their gradients


@dataclass(frozen=True)
class NetworkParams(EncoderParams):
    """The config keys that shape a network. `docs/keys.md` describes them."""

    hidden: Layers
    layer_norm: bool
    recurrent: bool
    share: Literal["team", "group", "none"] | bool
    agent_id: bool
    normalize: Literal["running", "bounds", "none"] | bool
    normalize_epsilon: NonNegative | Literal["auto"]
    bins: FewOrZero
    read_as: ReadAs
    image_side: Count
    network: str | None
    network_args: dict[str, Any]

    @property
    def shares_weights(self) -> bool:
        """Whether the agents of a group have one set of weights."""
        return self.share not in ("none", False)


class Network(nn.Module):
    """A CNN for each image, an encoder for each set, the body, perhaps a GRU, and a linear head.

    A learner's `make_network` makes one, and `Batch.forward` runs an actor's on a batch. Its method
    `prepare` normalises the observations, and `forward` applies the weights.
    """

    def __init__(
        self,
        codecs: Sequence[ObservationCodec],
        outputs: int,
        agents: int,
        params: NetworkParams,
        gain: float,
        extra: int | FeatureRow = 0,
        appended: int = 0,
    ) -> None:
        """`prepare` takes what `codecs` encode, followed by `extra` features. `forward` takes its
        result, followed by `appended` features. `gain` scales the head's initial weights.
        """
        super().__init__()
        self.agents = agents
        self.sets = 1 if params.shares_weights else agents  # of weights
        self.ids = agents if params.agent_id and agents > self.sets else 0  # the one-hot id's size
        extra_row = FeatureRow.unmeasured(extra) if isinstance(extra, int) else extra
        row = feature_row(codecs).followed_by(extra_row)
        row = replace(row, sets=encoded_sets(row.sets, params.encoder))
        self.normalizer: Normalizer
        if row.sets:
            self.normalizer = by_entity = EntityNormalizer(row, partial(_scalers, params))
            self.bins, prepared = by_entity.bins, by_entity.size
        else:
            self.normalizer, self.bins = _scalers(params, row)
            prepared = len(row.measured) + self.bins.size

        self.images = [image for codec in codecs for image in codec.images]
        image_shapes = [image.shape for image in self.images]
        body_class = users_module(params.network, "network") if params.network else None
        body_takes_images = body_class and "images" in signature(body_class).parameters
        self.cnns = nn.ModuleList()
        convolved = 0  # numbers, in all layers
        for image in [] if body_takes_images else self.images:
            cnn: Any = PerAgent(partial(CNN, *image.shape, image.is_whole), self.sets)
            self.cnns.append(cnn)
            convolved += cnn.sets[0].activations

        inputs = prepared + self.ids + appended + WIDTH * len(self.cnns)
        self.first_id = prepared  # where the one-hot id begins, among the features in no set
        self.encoder = None
        encoder_units = 0
        if row.sets:
            self.first_id -= sum(packing.size for packing in by_entity.packings)
            make_encoder = partial(RowEncoder, by_entity.packings, inputs, params)
            self.encoder = PerAgent(make_encoder, self.sets)
            encoder: Any = self.encoder.sets[0]
            inputs, encoder_units = encoder.size, encoder.units
        self.body: nn.Module
        if body_class:
            body_images = image_shapes if body_takes_images else []
            self.body, width = _build_custom_body(
                body_class, params, inputs, body_images, codecs[0].space, self.sets
            )
        else:
            sizes = [inputs, *params.hidden]
            self.body = MLP(sizes, params.activation, self.sets, params.layer_norm)
            width = sizes[-1]

        self.gru = GRU(width, self.sets) if params.recurrent else None
        self.memory_size = width if params.recurrent else 0
        self.head = Linear(width, outputs, self.sets, gain)
        self.communication: Any = None  # see `communication.connect`

        # About how much memory the forward and the backward pass take for one row.
        pixels = sum(math.prod(shape) for shape in image_shapes)
        units = sum(params.hidden) + GRU_NUMBERS * self.memory_size + 4 * outputs
        self.row_bytes = 4 * (inputs + 2 * pixels + 3 * convolved + encoder_units + units)

    @has_kernel("f4be9e6f")
    def prepare(self, encoded: Encoded, agent: Tensor) -> Encoded:
        """The inputs of `forward`: normalised features, their bins, and the ids of `agent[N]`."""
        x = encoded.features
        if x.is_cpu and not x.requires_grad and (scaling := self.kernel_scaling()):
            return Encoded(network_inputs(x, agent, scaling), encoded.images)

        if self.encoder is None:
            x = prepare_features(x, self.normalizer, self.bins)
        else:
            x = self.normalizer(x)  # an `EntityNormalizer`, which does that for each set
        if self.ids:
            one_hot_ids = torch.eye(self.ids, device=x.device).index_select(0, agent)
            x = torch.cat([x, one_hot_ids], 1)
        return Encoded(x, encoded.images)

    @has_kernel("ad3606f2")
    def forward(
        self,
        inputs: Encoded,
        agent: Tensor,
        memory: Tree = None,
        sizes: Sequence[int] = (),
        acts: Tree = None,
    ) -> tuple[Tensor, Tree]:
        """The outputs `[N, outputs]` and the hidden state after each row, for prepared `inputs`.

        `agent[N]` picks the weights, if agents have their own. With a GRU, `memory` is the hidden
        state before, and stays unchanged where `acts[N]` is not set. `sizes` are the numbers of
        rows at each time step, if they are sequences packed by time.

        A network that communicates stops before its head, and `Batch.forward` goes on for the team.
        """
        x, images = inputs
        if images:
            images = tuple(
                scaled(pixels, image.low, image.high)
                for pixels, image in zip(images, self.images, strict=True)
            )
        if len(self.cnns):
            embeddings = [cnn(agent, pixels) for cnn, pixels in zip(self.cnns, images, strict=True)]
            x = torch.cat([x, *embeddings], 1)
            images = ()
        if self.encoder is not None:
            x = self.encoder(agent, x)
        if suits_kernels(x) and (layers := self.kernel_layers()):
            return layers(x), memory

        body = layer_stack(self.body) if suits_kernels(x) else None
        x = body(x) if body else self.body(agent, x, *images)
        if self.gru is not None:
            memory = self.gru(agent, x, memory, sizes or [len(x)], acts)
            x = x + memory  # a skip connection: the current observation need not pass the gates
        if self.communication is not None:
            return x, memory
        head = layer_stack(self.head) if suits_kernels(x) else None
        outputs = head(x) if head else by_agent(self.head, x, agent, self.sets)
        return outputs, memory

    def prepared_columns(self, start: int, stop: int) -> slice | Array:
        """Where `prepare` puts the features from `start` to `stop`, once they are normalised."""
        if not isinstance(self.normalizer, EntityNormalizer):
            return slice(start, stop)
        sources = self.normalizer.sources
        return np.flatnonzero((start <= sources) & (sources < stop))

    def kernel_scaling(self) -> Scaling | None:
        """What the kernel of `prepare` takes. None unless it may run in its place."""
        normalizer = self.normalizer
        if self.bins.size or not is_exactly(normalizer, Normalizer):
            return None
        if not may_replace(self.prepare, prepare_features, normalizer.forward):
            return None
        clip = math.inf if normalizer.is_identity else INPUT_CLIP
        return Scaling(normalizer.shift.numpy(), normalizer.scale.numpy(), clip, self.ids)

    def kernel_layers(self) -> LayerStack | None:
        """The body and the head as one kernel. None unless it may run in their place."""
        if self.gru is None and self.communication is None and may_replace(self.forward):
            return layer_stack(self.body, self.head)
        return None


def share_across(networks: Sequence[Network], params: NetworkParams) -> None:
    """With `share=team`, tie the layers of the groups' networks.

    The first and the last layer stay separate, as their sizes depend on a group's spaces.
    """
    first, *others = networks
    if params.share != "team":
        return
    for other in others:
        if not (isinstance(first.body, MLP) and isinstance(other.body, MLP) and params.hidden):
            raise ParamError("share", "needs the built-in hidden layers here. Use share=group")
        for depth in range(1, len(first.body.layers)):
            other.body.layers[depth] = first.body.layers[depth]
        other.gru = first.gru


def _scalers(params: NetworkParams, row: FeatureRow) -> tuple[Normalizer, Bins]:
    return input_normalizer(row, params), Bins(row.bounded, row.low, row.high, params.bins)


def input_normalizer(row: FeatureRow, params: NetworkParams) -> Normalizer:
    """With `normalize=bounds`, bounded features map to [-1, 1]. Others use running statistics."""
    enabled = params.normalize not in ("none", False)
    normalized = row.measured & enabled
    by_bounds = normalized & row.bounded & (params.normalize == "bounds")
    low = np.where(by_bounds, row.low, -1)
    high = np.where(by_bounds, row.high, 1)
    return Normalizer(
        normalized & ~by_bounds,
        shift=(low + high) / 2,
        scale=(high - low) / 2,
        epsilon=0 if params.normalize_epsilon == "auto" else params.normalize_epsilon,
        dtype=torch.float64 if row.dtype == np.float64 else torch.float32,
    )


def users_module(reference: str, key: str) -> type[nn.Module]:
    """The class that the team's `key` names."""
    with inside(key):
        module_class = resolve(reference, key)
    if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
        raise ParamError(key, "should be a subclass of torch.nn.Module")
    return module_class


def _build_custom_body(
    body_class: Any,
    params: NetworkParams,
    inputs: int,
    images: Sequence[tuple[int, ...]],
    observation_space: Space,
    sets: int,
) -> tuple[nn.Module, int]:
    """A user's module, and the number of its output features."""
    args = Section("network_args", params.network_args)
    make = partial(
        build,
        body_class,
        args,
        inputs=inputs,
        images=images,
        hidden=params.hidden,
        observation_space=observation_space,
    )
    with inside("network_args"):
        body = PerAgent(make, sets).eval()  # acting and learning must agree, so there is no dropout
    blank_images = [torch.zeros(2, *shape) for shape in images]
    with torch.no_grad():
        result = body.sets[0](torch.zeros(2, inputs), *blank_images)
    if not (isinstance(result, Tensor) and result.ndim == 2 and len(result) == 2):
        raise ParamError("network", "should map inputs [N, F] to one tensor [N, H]")
    return body, result.shape[1]


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Modules made inside draw their weights from `rng`, not from torch's global generator."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(draw_seed(rng))
        yield
