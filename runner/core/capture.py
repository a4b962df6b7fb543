"""The changing state of objects as plain data, and back into objects that were built anew.

An object says what its state is by `state_dict` and `load_state_dict`, or by naming attributes in
`kept`. Of any other, all attributes are taken. What comes out is JSON with arrays among its leaves.
"""

import dataclasses
import importlib
import inspect
import logging
import random
import sys
from collections import deque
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


def capture(value: Any, replays: bool = True, _within: tuple[int, ...] = ()) -> Any:
    """Without `replays`, objects that are marked `optional` are left out."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, BUILT_ANEW) or _is_code(value) or id(value) in _within:
        return ["same"]
    inner = partial(capture, replays=replays, _within=(*_within, id(value)))
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return ["array" if isinstance(value, np.ndarray) else "scalar", np.asarray(value)]
    if type(value).__module__.startswith("torch") and hasattr(value, "detach"):
        return ["tensor", value.detach().cpu().numpy()]
    if getattr(value, "optional", False) is True and not replays:
        return ["lost"]
    if access := _accessors(value):
        return ["state", inner(access[0]())]
    kind = type(value).__module__, type(value).__qualname__
    if hasattr(value, "_fields"):
        return ["record", *kind, {name: inner(part) for name, part in value._asdict().items()}]
    if isinstance(value, dict):
        return ["dict", [[inner(key), inner(part)] for key, part in value.items()]]
    if type(value) in COLLECTIONS.values():
        return [type(value).__name__, list(map(inner, value))]
    if dataclasses.is_dataclass(value) and not hasattr(value, "kept"):
        names = [field.name for field in dataclasses.fields(value)]
        return ["record", *kind, {name: inner(getattr(value, name)) for name in names}]
    if hasattr(value, "kept") or getattr(value, "__dict__", None):
        names = getattr(value, "kept", None) or list(vars(value))
        return ["object", {name: inner(getattr(value, name)) for name in names}]
    return ["same"] if hasattr(value, "__dict__") else ["lost"]


def restore(current: Any, data: Any, lost: list[str], path: str = "") -> Any:
    """What `data` was captured from. Objects are changed in place, so `current` must hold them.

    The paths of the parts that cannot be brought back are added to `lost`.
    """
    if not isinstance(data, list):
        return data
    kind, content = data[0], data[-1]

    def part(own: Any, inner: Any, step: str) -> Any:
        return restore(own, inner, lost, path + step)

    def attributes() -> dict[str, Any]:
        return {k: part(getattr(current, k, None), v, f".{k}") for k, v in content.items()}

    if kind in ("array", "scalar"):
        return content.copy() if kind == "array" else content[()]
    if kind == "tensor":
        tensor = importlib.import_module("torch").tensor(content)
        if not getattr(current, "requires_grad", False):
            return tensor.to(getattr(current, "device", "cpu"))
        current.data.copy_(tensor)  # an optimiser holds this very tensor
    elif kind == "dict":
        old = current if isinstance(current, dict) else {}
        keys = [part(None, key, "") for key, _ in content]
        new = {k: part(old.get(k), v, f"[{k!r}]") for k, (_, v) in zip(keys, content, strict=True)}
        if type(old) is dict:
            return new
        old.clear()  # such as a defaultdict, which must stay one
        old.update(new)
    elif kind in COLLECTIONS:
        olds = iter(current if isinstance(current, list | tuple) else ())
        parts = [part(next(olds, None), inner, "[]") for inner in content]
        limit = [current.maxlen] if kind == "deque" and isinstance(current, deque) else []
        return COLLECTIONS[kind](parts, *limit)
    elif kind == "record" and (record := _record(data[1], data[2], attributes())) is not None:
        return record
    elif kind == "state" and (access := _accessors(current)):
        access[1](part(None, content, ""))
    elif kind == "object" and hasattr(current, "__dict__"):
        vars(current).update(attributes())
    elif kind != "same" and path not in lost:
        lost.append(path)
    return current


def _is_code(value: Any) -> bool:
    return inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)


def _accessors(value: Any) -> tuple[Any, Any] | None:
    """Functions that get and set the state of an object which has its own way to."""
    if isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return lambda: bits.state, partial(setattr, bits, "state")
    if isinstance(value, random.Random):
        return value.getstate, value.setstate
    for getter, setter in (("state_dict", "load_state_dict"), ("get_state", "set_state")):
        if hasattr(value, getter) and hasattr(value, setter):
            return getattr(value, getter), getattr(value, setter)
    return None


def _record(module: str, name: str, values: dict[str, Any]) -> Any:
    """A named tuple or dataclass of a module that is imported. None of its code is run."""
    kind: Any = getattr(sys.modules.get(module), name, None)
    if isinstance(kind, type) and issubclass(kind, tuple):
        return tuple.__new__(kind, values.values())
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return None
    record = object.__new__(kind)
    for field, value in values.items():
        object.__setattr__(record, field, value)
    return record
