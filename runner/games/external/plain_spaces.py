"""Spaces as people write them in YAML and read them in JSON, with Gymnasium's argument names."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeAlias

import gymnasium
import numpy as np
from annotated_types import MinLen
from gymnasium import spaces

from runner.config.params import Section, build, show
from runner.config.ranges import Count, Many
from runner.core.errors import InputError, ParamError, suggest
from runner.core.padded import PaddedGraph, PaddedSequence
from runner.core.spaces import MAX_NUMBERS, Space

BoxType: TypeAlias = Literal[
    "float32", "float64", "uint8", "int8", "uint16", "int16", "uint32", "int32", "int64", "bool"
]


def read_space(value: Any, key: str) -> Space:
    """The space that `value` describes, such as `{type: Discrete, n: 2}`. `key` is where it is."""
    if not isinstance(value, Mapping) or "type" not in value:
        raise InputError(
            f"{key}={show(value)} is no space. Give its type and that type's keys, as in "
            "{type: Box, shape: [4]} or {type: Discrete, n: 2}."
        )
    kind = str(value["type"])
    if kind not in KINDS:
        raise InputError(f"{key}.type={kind} is no type of space. {suggest(kind, KINDS)}")
    _, arguments = Section(key, value).part(["type"])
    try:
        return build(KINDS[kind], arguments, key=key)
    except (ValueError, TypeError, AssertionError, OverflowError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{key}={show(value)} is no valid {kind}: {reason}.") from None


def _box(
    low: Any = None,
    high: Any = None,
    shape: tuple[Count, ...] | None = None,
    dtype: BoxType = "float32",
) -> Space:
    """A bound that is left out is infinite, or the last value of a type of whole numbers."""
    number_type: Any = np.dtype(dtype).type
    if dtype == "bool":
        lowest, highest = 0.0, 1.0
    elif np.dtype(dtype).kind == "f":
        lowest, highest = -math.inf, math.inf
    else:
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    bounds = [
        np.array(default) if bound is None else np.array(bound, float)
        for bound, default in ((low, lowest), (high, highest))
    ]
    if shape is None:
        shape = np.broadcast_shapes(*(bound.shape for bound in bounds))
        if not shape:
            raise ParamError("shape", "is missing. Give it, such as [4], or give bounds as lists")
    _check_size("shape", shape)
    lows, highs = (np.broadcast_to(bound, shape) for bound in bounds)
    if np.dtype(dtype).kind != "f":
        for name, bound in (("low", lows), ("high", highs)):
            if ((bound < lowest) | (bound > highest) | (bound != np.rint(bound))).any():
                raise ParamError(name, f"does not fit the dtype {dtype}. Change one of them")
    return spaces.Box(lows.astype(dtype), highs.astype(dtype), shape, number_type)


def _discrete(n: Count, start: int = 0) -> Space:
    return spaces.Discrete(n, start=start)


def _multi_discrete(nvec: Annotated[list[Any], MinLen(1)], start: list[Any] | None = None) -> Space:
    for name, values in (("nvec", nvec), ("start", start or [0])):
        if np.array(values).dtype.kind != "i":
            raise ParamError(name, "should hold whole numbers")
    return spaces.MultiDiscrete(nvec, start=start)


def _multi_binary(n: Count | tuple[Count, ...]) -> Space:
    _check_size("n", (n,) if isinstance(n, int) else n)
    return spaces.MultiBinary(n)


def _dict(key: str, spaces: Annotated[dict[str, Any], MinLen(1)]) -> Space:
    """From pairs, which Gymnasium does not sort: a flat action mask follows the written order."""
    pairs = [(name, read_space(part, f"{key}.spaces.{name}")) for name, part in spaces.items()]
    return gymnasium.spaces.Dict(pairs)


def _tuple(key: str, spaces: Annotated[list[Any], MinLen(1)]) -> Space:
    parts = [read_space(part, f"{key}.spaces.{index}") for index, part in enumerate(spaces)]
    return gymnasium.spaces.Tuple(parts)


def _sequence(key: str, space: Any, max_length: Many = 64) -> Space:
    return PaddedSequence(_items(space, f"{key}.space", max_length), max_length)


def _graph(
    key: str, node_space: Any, edge_space: Any = None, max_nodes: Many = 64, max_edges: Many = 256
) -> Space:
    nodes = _items(node_space, f"{key}.node_space", max_nodes)
    edges = None if edge_space is None else _items(edge_space, f"{key}.edge_space", max_edges)
    return PaddedGraph(nodes, edges, max_nodes, max_edges)


def _items(value: Any, key: str, count: int) -> Space:
    space = read_space(value, key)
    if count * spaces.flatdim(space) > MAX_NUMBERS:
        raise InputError(f"{count:,} of {key} are over {MAX_NUMBERS:,} numbers. Allow fewer.")
    return space


def _check_size(name: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_NUMBERS:
        raise ParamError(name, f"has over {MAX_NUMBERS:,} numbers. Make it smaller")


KINDS: dict[str, Callable[..., Space]] = {
    "Box": _box,
    "Discrete": _discrete,
    "MultiDiscrete": _multi_discrete,
    "MultiBinary": _multi_binary,
    "Dict": _dict,
    "Tuple": _tuple,
    "Sequence": _sequence,
    "Graph": _graph,
}


def plain_space(space: Space) -> dict[str, Any]:
    """The inverse of `read_space`, as strict JSON."""
    if isinstance(space, PaddedSequence):
        items = plain_space(space.item_space)
        return {"type": "Sequence", "space": items, "max_length": int(space.size)}
    if isinstance(space, PaddedGraph):
        return {
            "type": "Graph",
            "node_space": plain_space(space.node_space),
            "edge_space": None if space.edge_space is None else plain_space(space.edge_space),
            "max_nodes": int(space.max_nodes),
            "max_edges": int(space.max_edges),
        }
    if isinstance(space, spaces.Dict):
        parts = {str(name): plain_space(part) for name, part in space.spaces.items()}
        return {"type": "Dict", "spaces": parts}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [plain_space(part) for part in space.spaces]}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": list(space.shape)}
    assert isinstance(space, spaces.Box)
    return {
        "type": "Box",
        "shape": list(space.shape),
        "dtype": np.dtype(space.dtype).name,
        "low": _plain_bound(space.low),
        "high": _plain_bound(space.high),
    }


def _plain_bound(bound: Any) -> Any:
    """One value if all elements share it, else nested lists. Infinities are written as text."""
    values = bound.astype(object)
    infinite = np.isinf(bound)
    values[infinite] = bound[infinite].astype(str)
    return values.flat[0] if bound.size and (bound == bound.flat[0]).all() else values.tolist()
