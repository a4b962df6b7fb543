"""Random views of a policy's spaces, to trace and to check it with where there is no game."""

from functools import reduce
from operator import getitem

import numpy as np

from runner.core.observations import ObservationCodec
from runner.core.padded import Padded, PaddedGraph
from runner.core.spaces import UNBOUNDED, Leaf, find_parts
from runner.core.trees import Array, Tree
from runner.core.view import View
from runner.exporting.model import GreedyModel
from runner.nets.normalizer import Normalizer

LIKELY = 0.7  # the probability that a choice is legal, and that an agent of a joint team acts


def random_view(model: GreedyModel, copies: int, first: bool, rng: np.random.Generator) -> View:
    """A view of random observations and masks, in which only the model's group acts."""
    spec = model.policy.spec
    obs = [group.observations.blank(copies, len(group.agents)) for group in spec.groups]
    legal = [group.actions.all_legal(copies, len(group.agents)) for group in spec.groups]
    group, lead = spec.groups[model.group], (copies, len(model.agents))
    obs[model.group] = _observations(model.encode.codec, model.actor.network.normalizer, lead, rng)
    if any(port.name == "legal" for port in model.inputs):
        legal[model.group] = group.actions.unflatten(
            rng.random((*lead, leaf.width)) < LIKELY if leaf.discrete else None
            for leaf in group.actions.leaves
        )
    acts = np.zeros((copies, len(spec.agents)), bool)
    acts[:, group.columns] = rng.random(lead) < LIKELY if model.is_joint else True
    return View(
        spec.join(obs), acts, acts, spec.join(legal), first=np.full(copies, first), test=True
    )


def _observations(
    codec: ObservationCodec, normalizer: Normalizer, lead: tuple[int, int], rng: np.random.Generator
) -> Tree:
    """Random observations, mostly near those of training: others would all be clipped alike."""
    has_statistics = type(normalizer) is Normalizer and normalizer.count > 0
    values, start = [], 0
    for leaf, image in zip(codec.leaves, codec.image_parts, strict=True):
        value = _random_values(leaf, lead, rng)
        if image is None:
            columns = slice(start, start + (leaf.width if leaf.discrete else leaf.size))
            start = columns.stop
            if has_statistics and not leaf.discrete and leaf.dtype.kind == "f":
                mean, std = normalizer.mean.numpy(), normalizer.variance.sqrt().numpy()
                usual = rng.normal(mean[columns], std[columns], (*lead, leaf.size))
                is_usual = rng.random(usual.shape) < 0.9  # the rest tries the clipping
                value = np.where(is_usual, usual, value.reshape(usual.shape)).reshape(value.shape)
        values.append(value.astype(leaf.dtype))
    obs = codec.unflatten(values)
    for path, space in find_parts(codec.space, Padded):
        _make_consistent(space, reduce(getitem, path, obs), rng)
    return obs


def _random_values(leaf: Leaf, lead: tuple[int, int], rng: np.random.Generator) -> Array:
    shape = (*lead, *leaf.shape)
    low, high = leaf.low.astype(np.float64), leaf.high.astype(np.float64)
    is_bounded = (low > -UNBOUNDED) & (high < UNBOUNDED)
    is_whole = leaf.dtype.kind != "f"
    uniform = rng.uniform(
        np.where(is_bounded, low, 0), np.where(is_bounded, high, 0) + is_whole, shape
    )
    value = np.where(is_bounded, uniform, leaf.blank + rng.normal(size=shape))
    return (np.floor(value) if is_whole else value).clip(low, high)


def _make_consistent(space: Padded, value: dict[str, Array], rng: np.random.Generator) -> None:
    """Change a random value in place: real items come first, and real edges join real nodes."""
    if not isinstance(space, PaddedGraph):
        _fill_first(value["present"], rng)
        return
    nodes = _fill_first(value["node_present"], rng)
    _fill_first(value["edge_present"], rng)
    value["edge_present"] &= nodes > 0
    value["edge_links"] %= np.maximum(nodes, 1)[..., None].astype(np.int32)


def _fill_first(flags: Array, rng: np.random.Generator) -> Array:
    """Set a random number of the first `flags[..., S]`, and return those numbers `[..., 1]`."""
    slots = flags.shape[-1]
    counts = rng.integers(slots + 1, size=(*flags.shape[:-1], 1))
    counts[0] = 0  # a batch of that copy alone then has no items at all
    flags[...] = np.arange(slots) < counts
    return counts
