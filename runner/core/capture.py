"""The changing state of objects as plain data, and back into objects that were built anew.

An object says what its state is by `state_dict` and `load_state_dict`, or by naming attributes in
`kept`. Of any other, all attributes are taken. What comes out is JSON with arrays among its leaves.
"""

import copy
import dataclasses
import importlib
import inspect
import logging
import random
import sys
from collections import deque
from enum import Enum, EnumType
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from runner.core.context import Context
from runner.core.schedules import Schedule
from runner.core.spec import Spec

COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
BUILT_ANEW = Context, Spec, Schedule, Space, PurePath, logging.Logger, np.dtype, partial, range


def capture(value: Any, replays: bool = True) -> Any:
    """Without `replays`, objects that are marked `optional` are left out."""
    return _Capture(replays).node(value)


def restore(current: Any, data: Any, lost: list[str]) -> Any:
    """What `data` was captured from. Objects are changed in place, so `current` must hold them.

    The paths of the parts that cannot be brought back are added to `lost`.
    """
    return _Restore(lost).value(current, data, "")


class _Capture:
    """A node is a plain value, or a list that begins with its kind and ends with its content."""

    def __init__(self, replays: bool) -> None:
        self.replays = replays
        self.met: dict[int, tuple[Any, list[Any]]] = {}  # it keeps each value, and so its id, alive

    def node(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self.met:  # what was one thing must come back as one
            node = self.met[id(value)][1]
            if node and node[0] != "shared":
                node[:] = ["shared", id(value), node.copy()]
            return ["again", id(value)] if node else ["same"]
        self.met[id(value)] = value, (node := [])
        node += self._describe(value)
        return node

    def _describe(self, value: Any) -> list[Any]:
        kind = type(value).__module__, type(value).__qualname__
        if isinstance(value, BUILT_ANEW) or kind in (("torch", "device"), ("torch", "dtype")):
            return ["same"]
        if inspect.ismethod(value) and id(value.__self__) in self.met:
            return ["method", value.__name__, self.node(value.__self__)]
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
            return ["code"]
        if isinstance(value, Enum):
            return ["enum", *kind, value.name]
        if isinstance(value, bytes):
            return ["bytes", value.hex()]
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return ["array" if isinstance(value, np.ndarray) else "scalar", np.asarray(value)]
        if kind[0].startswith("torch") and hasattr(value, "detach"):
            dtype, tensor = str(value.dtype).removeprefix("torch."), value.detach().cpu()
            return ["tensor", dtype, (tensor.float() if dtype == "bfloat16" else tensor).numpy()]
        if getattr(value, "optional", False) is True and not self.replays:
            return ["lost"]
        if access := _accessors(value):
            return ["state", self.node(access[0]())]
        if isinstance(value, dict):
            return ["dict", [[self.node(key), self.node(part)] for key, part in value.items()]]
        if type(value) in COLLECTIONS.values():
            return [kind[1], getattr(value, "maxlen", None), list(map(self.node, value))]
        names = getattr(value, "kept", None) or getattr(value, "_fields", None)
        names = names or getattr(value, "__dict__", None) or getattr(value, "__slots__", None)
        if not names:
            return ["same"] if hasattr(value, "__dict__") else ["lost"]
        parts = {name: self.node(getattr(value, name, None)) for name in list(names)}
        record = isinstance(value, tuple) or dataclasses.is_dataclass(value)
        return ["record", *kind, parts] if record else ["object", parts]


class _Restore:
    def __init__(self, lost: list[str]) -> None:
        self.lost = lost
        self.shared: dict[int, Any] = {}

    def value(self, current: Any, node: Any, path: str) -> Any:
        if not isinstance(node, list):
            return node
        kind, content = node[0], node[-1]
        if kind == "shared":
            self.shared[node[1]] = self.value(current, content, path)
            return self.shared[node[1]]
        if kind == "again":
            return self.shared.get(content, current)
        if kind in ("array", "scalar"):
            return content.copy() if kind == "array" else content[()]
        if kind == "bytes":
            return bytes.fromhex(content)
        if kind == "tensor":
            return _tensor(current, node[1], content)
        if kind == "dict" or kind in COLLECTIONS:
            return self._container(current, node, path)
        if kind == "method" and (owner := self.value(None, content, path)) is not None:
            return getattr(owner, node[1])
        if kind == "enum" and isinstance(members := _imported(*node[1:3]), EnumType):
            return members[content]
        if (
            kind == "record"
            and (record := _record(node[1], node[2], self._parts(current, content, path)))
            is not None
        ):
            return record
        if kind == "state" and (access := _accessors(current)):
            access[1](self.value(None, content, path))
        elif kind == "object" and current is not None:
            for name, part in self._parts(current, content, path).items():
                object.__setattr__(current, name, part)
        elif kind != "same" and not (kind in ("code", "method") and current is not None):
            self.lost += [] if path in self.lost else [path]
        return current

    def _parts(self, current: Any, nodes: dict[str, Any], path: str) -> dict[str, Any]:
        return {
            k: self.value(getattr(current, k, None), v, f"{path}.{k}") for k, v in nodes.items()
        }

    def _container(self, current: Any, node: list[Any], path: str) -> Any:
        """If an entry is lost for good, the container stays as the constructor made it."""
        holes = []

        def entry(old: Any, inner: Any) -> Any:
            made = self.value(old, inner, f"{path}[]")
            holes.append(made is None and inner is not None)
            return made

        if node[0] == "dict":
            old = current if isinstance(current, dict) else {}
            blank = getattr(old, "default_factory", None) or (lambda: None)
            made: Any = copy.copy(old)  # a defaultdict must stay one
            made.clear()
            for key, inner in ((entry(None, key), inner) for key, inner in node[-1]):
                made[key] = entry(old[key] if key in old else blank(), inner)
        else:
            olds = iter(current if isinstance(current, list | tuple) else ())
            parts = [entry(next(olds, None), inner) for inner in node[-1]]
            made = deque(parts, node[1]) if node[0] == "deque" else COLLECTIONS[node[0]](parts)
        if any(holes) and f"{path}[]" in self.lost and current is not None:
            return current
        return made


def _tensor(current: Any, dtype: str, array: Any) -> Any:
    torch = importlib.import_module("torch")
    tensor = torch.tensor(array).to(getattr(current, "device", "cpu"), getattr(torch, dtype))
    if isinstance(current, torch.nn.Parameter) or getattr(current, "requires_grad", False):
        current.data = tensor  # an optimiser holds this very object
        return current
    return tensor


def _accessors(value: Any) -> tuple[Any, Any] | None:
    """Functions that get and set the state of an object which has its own way to."""
    if isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return lambda: bits.state, partial(setattr, bits, "state")
    if isinstance(value, random.Random):
        return value.getstate, value.setstate
    # Torch's own `state_dict` would leave out the plain attributes of a user's module.
    inherited = getattr(getattr(type(value), "state_dict", None), "__module__", "")
    if inherited.startswith("torch.nn") and not type(value).__module__.startswith(
        ("torch", "runner.")
    ):
        return None
    for getter, setter in (("state_dict", "load_state_dict"), ("get_state", "set_state")):
        if hasattr(value, getter) and hasattr(value, setter):
            return getattr(value, getter), getattr(value, setter)
    return None


def _imported(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)


def _record(module: str, name: str, values: dict[str, Any]) -> Any:
    """A named tuple or dataclass of a module that is imported. None of its code is run."""
    kind = _imported(module, name)
    if isinstance(kind, type) and issubclass(kind, tuple):
        return tuple.__new__(kind, values.values())
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return None
    record = object.__new__(kind)
    for field, value in values.items():
        object.__setattr__(record, field, value)
    return record
