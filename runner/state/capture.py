"""The changing state of objects as plain data. `nodes.py` describes it; `restore.py` reads it.

A built-in class declares its parts, with `@stored`. A user's object is stored by its `state_dict`
if it has one, and else with all its attributes, under their own names. Of a user's subclass of a
built-in class, both are stored; the classes' source tells whose each attribute is.
"""

import ast
import dataclasses
import inspect
import logging
import random
import textwrap
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property, partial
from pathlib import PurePath
from types import MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Space

from runner.config.schedules import Schedule
from runner.core.context import Context
from runner.core.spec import Spec
from runner.core.stored import Declaration, declaration_of, is_built_in_class
from runner.state.nodes import COLLECTIONS, Captured, Node, Parts

BUILT_ANEW = Context, Spec, Schedule, Space, PurePath, logging.Logger, np.dtype, partial, range


def capture(value: Any, replays: bool = True) -> Node:
    """The state of `value` as plain data. Without `replays`, replay buffers are left out."""
    return _Capture(replays).node(value)


class _Visit(NamedTuple):
    value: Any  # held so that no other value gets its id
    number: int
    node: list[Any]  # empty while the value is being described


class _Capture:
    def __init__(self, replays: bool) -> None:
        self.replays = replays
        self.visits: dict[int, _Visit] = {}  # by the value's id

    def node(self, value: Any) -> Node:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self.visits:
            return self._again(self.visits[id(value)])
        node: list[Any] = []
        self.visits[id(value)] = _Visit(value, len(self.visits), node)
        node += self._describe(value)
        return node

    def _again(self, visit: _Visit) -> Node:
        """The node for an object that was met before, so that it is restored as one object."""
        if not visit.node:  # it contains itself
            return ["same"]
        if visit.node[0] != "shared":
            visit.node[:] = ["shared", visit.number, visit.node.copy()]
        return ["again", visit.number]

    def _describe(self, value: Any) -> list[Any]:
        module, name = type(value).__module__, type(value).__qualname__
        if isinstance(value, BUILT_ANEW) or (module == "torch" and name in ("device", "dtype")):
            return ["same"]
        if isinstance(value, Captured):
            return ["captured", value.node]
        if inspect.ismethod(value) and id(value.__self__) in self.visits:
            return ["method", value.__name__, self.node(value.__self__)]
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
            return ["code"]
        if isinstance(value, Enum):
            return ["enum", module, name, value.name]
        if isinstance(value, bytes):
            return ["bytes", value.hex()]
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return ["array" if isinstance(value, np.ndarray) else "scalar", np.asarray(value)]
        if module.startswith("torch") and hasattr(value, "detach"):
            return _tensor_node(value)
        if declaration := declaration_in_use(value):
            return self._declared(value, declaration)
        if accessors := state_accessors(value):
            return ["state", self.node(accessors.get())]
        if _extends_container(value):
            return ["subclass", self._container(value), self._attributes(value)]
        if isinstance(value, dict) or type(value) in COLLECTIONS.values():
            return self._container(value)
        if is_built_in_class(type(value)):  # it declares nothing, so nothing in it changes
            return ["code"]
        return self._users_object(value)

    def _container(self, value: Any) -> list[Any]:
        if isinstance(value, dict):
            return ["dict", [[self.node(key), self.node(entry)] for key, entry in value.items()]]
        kind = next(name for name, cls in COLLECTIONS.items() if isinstance(value, cls))
        return [kind, getattr(value, "maxlen", None), [self.node(entry) for entry in value]]

    def _declared(self, value: Any, declaration: Declaration) -> list[Any]:
        if declaration.is_replay and not self.replays:
            return ["lost"]
        if declaration.attributes is None:
            state = value.state_dict()
            if tuple(state) != declaration.names:
                raise TypeError(f"The state_dict of {declaration.kind} is not as it declares.")
        else:
            attributes = declaration.attributes.items()
            state = {name: getattr(value, attribute) for name, attribute in attributes}
        added = {name: getattr(value, name) for name in _added_by_user(value, declaration)}
        return ["declared", declaration.kind, self._parts(state), self._parts(added)]

    def _users_object(self, value: Any) -> list[Any]:
        attributes = self._attributes(value)
        if not attributes:
            return ["same"] if hasattr(value, "__dict__") else ["lost"]
        if isinstance(value, tuple) or dataclasses.is_dataclass(value):
            return ["record", type(value).__module__, type(value).__qualname__, attributes]
        return ["object", attributes]

    def _attributes(self, value: Any) -> Parts:
        return self._parts({name: getattr(value, name, None) for name in _attribute_names(value)})

    def _parts(self, values: dict[str, Any]) -> Parts:
        return {name: self.node(value) for name, value in values.items()}


def _attribute_names(value: Any) -> list[str]:
    """A named tuple's fields, or the names in an object's `__dict__` and in all its slots."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(value._fields)
    names = list(getattr(value, "__dict__", ()))
    for cls in type(value).__mro__:
        if "__slots__" in vars(cls):
            members = vars(cls).items()
            names += [name for name, member in members if isinstance(member, MemberDescriptorType)]
    return names


def _extends_container(value: Any) -> bool:
    """Whether it is of a user's subclass of list, set or deque, or of dict and has attributes."""
    if type(value).__module__ in ("builtins", "collections") or is_built_in_class(type(value)):
        return False
    if isinstance(value, dict):
        return bool(_attribute_names(value))
    return isinstance(value, list | set | deque)


def _tensor_node(tensor: Any) -> list[Any]:
    dtype = str(tensor.dtype).removeprefix("torch.")
    tensor = tensor.detach().cpu()
    if dtype == "bfloat16":  # which numpy does not have
        tensor = tensor.float()
    return ["tensor", dtype, tensor.numpy()]


def declaration_in_use(value: Any) -> Declaration | None:
    """The declaration of its class, or None if a user's `state_dict` takes its place."""
    cls: type = type(value)
    declaration = declaration_of(cls)
    if declaration is None or is_built_in_class(cls):
        return declaration
    accessors = state_accessors(value)
    has_users_state = accessors and not accessors.get.__module__.startswith("runner.")
    return None if has_users_state else declaration


class StateAccessors(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]


def state_accessors(value: Any) -> StateAccessors | None:
    """The methods that get and set an object's state, if it has any, such as `state_dict`."""
    if isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return StateAccessors(lambda: bits.state, partial(setattr, bits, "state"))
    if isinstance(value, random.Random):
        return StateAccessors(value.getstate, value.setstate)
    # Torch's own `state_dict` would leave out the plain attributes of a user's module.
    defined_in = getattr(getattr(type(value), "state_dict", None), "__module__", "")
    is_users_class = not type(value).__module__.startswith(("torch", "runner."))
    if is_users_class and defined_in.startswith("torch.nn"):
        return None
    for getter, setter in (("state_dict", "load_state_dict"), ("get_state", "set_state")):
        if hasattr(value, getter) and hasattr(value, setter):
            return StateAccessors(getattr(value, getter), getattr(value, setter))
    return None


def stored_attributes(value: Any) -> list[str]:
    """The names of the attributes that hold an object's changing state."""
    cls: type = type(value)
    declaration = declaration_of(cls)
    if declaration is None or declaration.attributes is None:
        return list(getattr(value, "__dict__", ()))
    return [*declaration.attributes.values(), *_added_by_user(value, declaration)]


def _added_by_user(value: Any, declaration: Declaration) -> list[str]:
    """The attributes of a user's subclass, but for those that only its built-in bases assign."""
    if is_built_in_class(type(value)):
        return []
    built_in: set[str] = set()
    users: set[str] = set()
    for cls in type(value).__mro__:
        (built_in if is_built_in_class(cls) else users).update(_assigned_in(cls))
    skipped = (built_in - users) | set((declaration.attributes or {}).values())
    return [name for name in vars(value) if name not in skipped]


@cache
def _assigned_in(cls: type) -> set[str]:
    """What the class's own code assigns to `self`, and its cached properties."""
    names = {name for name, member in vars(cls).items() if isinstance(member, cached_property)}
    with suppress(OSError, TypeError, SyntaxError):  # a class of the user's may have no source
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                    names.add(name)
    return names
