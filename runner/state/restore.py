"""Puts what `capture` made back into objects that were built anew from the config.

Built-in objects are restored strictly: a part that is missing or left over is an error. A user's
object takes what there is, and what cannot be brought back is reported as lost.
"""

import copy
import dataclasses
import importlib
import sys
from collections import deque
from collections.abc import Callable
from enum import EnumType
from typing import Any, NamedTuple

from runner.core.errors import InputError
from runner.core.stored import DECLARATIONS, Declaration, is_built_in_class, is_record
from runner.core.trees import tree_leaves
from runner.state.capture import declaration_in_use, state_accessors
from runner.state.nodes import COLLECTIONS, Captured, Node, Parts, entries_of


class MismatchError(InputError):
    """A checkpoint's parts are not those that the built-in classes declare."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    def __str__(self) -> str:
        return (
            f"The checkpoint does not fit this run: {self.path.lstrip('.') or 'it'} "
            f"{self.problem}. Resume with the config and the version of marl-run that wrote it, or "
            "start a new run with team.load=RUN."
        )


def restore(current: Any, node: Node, lost: list[str]) -> Any:
    """What `node` was captured from. Objects are changed in place, so `current` must hold them.

    The paths of the parts that cannot be brought back are added to `lost`.
    """
    return _Restore(lost).value(current, node, _Place("", strict=True))


class _Place(NamedTuple):
    path: str
    strict: bool  # whether the nearest object around it is built in, not a user's

    def part(self, name: str, strict: bool) -> "_Place":
        return _Place(f"{self.path}.{name}", strict)

    def entry(self) -> "_Place":
        return _Place(f"{self.path}[]", self.strict)


class _Restore:
    def __init__(self, lost: list[str]) -> None:
        self.lost = lost
        self.shared: dict[int, Any] = {}

    def value(self, current: Any, node: Node, place: _Place) -> Any:
        match node:
            case ["shared", number, inner]:
                self.shared[number] = self.value(current, inner, place)
                return self.shared[number]
            case ["again", number]:
                if place.strict and number not in self.shared:
                    raise MismatchError(place.path, "refers to a part that it does not hold")
                return self.shared.get(number, current)
            case ["either", declared, plain]:
                chosen = declared if declaration_in_use(current) else plain
                return self.value(current, chosen, place)
            case ["same"]:
                return current
            case ["code"]:
                return self._lose(current, place) if current is None else current
            case ["lost"]:
                return self._lose(current, place)
            case ["array", array]:
                return array.copy()
            case ["scalar", array]:
                return array[()]
            case ["tensor", dtype, array]:
                return _tensor(current, dtype, array, place)
            case ["bytes", digits]:
                return bytes.fromhex(digits)
            case ["captured", inner]:
                return Captured(inner)
            case ["enum", module, name, member]:
                members = _imported(module, name)
                is_known = isinstance(members, EnumType)
                return members[member] if is_known else self._lose(current, place)
            case ["method", name, owner_node]:
                owner = self.value(None, owner_node, place)
                if owner is None:
                    return self.value(current, ["code"], place)
                return getattr(owner, name)
            case ["declared", kind, parts, added]:
                return self._declared(current, kind, parts, added, place)
            case ["record", module, name, fields]:
                record = _users_record(module, name, self._attributes(current, fields, place))
                return self._lose(current, place) if record is None else record
            case ["subclass", entries, attributes]:
                return self._container_subclass(current, entries, attributes, place)
            case ["object" | "state", _]:
                return self._undeclared(current, node, place)
            case list():
                return self._container(current, node, place)
        return node

    def _lose(self, current: Any, place: _Place) -> Any:
        if place.path not in self.lost:
            self.lost.append(place.path)
        return current

    def _declared(self, current: Any, kind: str, parts: Parts, added: Parts, place: _Place) -> Any:
        if record_class := _record_class(kind):
            fields = DECLARATIONS[record_class]
            _check_names(fields, parts, place)
            return record_class(**self._declared_attributes(current, fields, parts, place))

        declaration = declaration_in_use(current)
        if declaration is None or kind not in (declaration.kind, declaration.replaces):
            if not place.strict:
                return self._lose(current, place)
            expected = declaration.kind if declaration else "no such part"
            raise MismatchError(place.path, f"holds {kind}, where the run has {expected}")
        if kind == declaration.kind:
            _check_names(declaration, parts, place)
        else:
            for name, part in parts.items():
                if name not in declaration.names and part is not None:
                    self._lose(None, place.part(name, strict=True))
            parts = {name: part for name, part in parts.items() if name in declaration.names}

        place = place._replace(strict=True)
        if declaration.attributes is None:
            current.load_state_dict(self._attributes(None, parts, place, strict=True))
        else:
            _assign(current, self._declared_attributes(current, declaration, parts, place))
        _assign(current, self._attributes(current, added, place))
        return current

    def _declared_attributes(
        self, current: Any, declaration: Declaration, parts: Parts, place: _Place
    ) -> dict[str, Any]:
        assert declaration.attributes is not None
        values = {}
        for name, part in parts.items():
            attribute = declaration.attributes[name]
            before = getattr(current, attribute, None)
            values[attribute] = self.value(before, part, place.part(name, place.strict))
        return values

    def _attributes(
        self, current: Any, nodes: Parts, place: _Place, strict: bool = False
    ) -> dict[str, Any]:
        """Restore the attributes that are stored under their own names."""
        return {
            name: self.value(getattr(current, name, None), node, place.part(name, strict))
            for name, node in nodes.items()
        }

    def _undeclared(self, current: Any, node: Node, place: _Place) -> Any:
        """A user's object, or one with a `state_dict`, such as a torch module or a generator."""
        kind, content = node
        if declaration := declaration_in_use(current):
            if not place.strict:
                return self._lose(current, place)
            raise MismatchError(place.path, f"holds another class than {declaration.kind}")
        if kind == "state" and (accessors := state_accessors(current)):
            state = self.value(None, content, place._replace(strict=False))
            if place.strict and type(current).__module__.startswith("torch.nn"):
                _check_weights(accessors.get(), state, place)
            accessors.set(state)
        elif kind == "state" or current is None:
            self._lose(current, place)
        elif not is_built_in_class(type(current)):
            _assign(current, self._attributes(current, content, place))
        return current

    def _container_subclass(
        self, current: Any, entries: Node, attributes: Parts, place: _Place
    ) -> Any:
        """Refill a user's subclass of dict, list, set or deque, which its constructor has made."""
        base: Any = dict if entries[0] == "dict" else COLLECTIONS[entries[0]]
        restored = self._container(current, entries, place._replace(strict=False))
        if not isinstance(current, base) or type(current) is base:
            return self._lose(restored, place)  # the entries are there, but its class is not
        if base is dict:
            current = restored  # a copy, of the same class
        elif restored is not current:
            fill = set.update if base is set else base.extend  # not the user's own methods
            base.clear(current)
            fill(current, restored)
        _assign(current, self._attributes(current, attributes, place))
        return current

    def _container(self, current: Any, node: Node, place: _Place) -> Any:
        """Restore a dict or a collection. If an entry is lost, all of it stays as it was built."""
        inside = place.entry()
        holes = []

        def entry(before: Any, entry_node: Node) -> Any:
            value = self.value(before, entry_node, inside)
            holes.append(value is None and entry_node is not None)
            return value

        if node[0] == "dict":
            restored, unrestored = _dict(current, node, entry)
        else:
            if place.strict and _holds_tensors(current) and len(current) != len(node[-1]):
                raise MismatchError(place.path, f"has {len(node[-1])} entries, not {len(current)}")
            restored, unrestored = _collection(current, node, entry)

        for value in unrestored if place.strict else ():
            if (declaration := declaration_in_use(value)) and not is_record(type(value)):
                raise MismatchError(place.path, f"lacks an entry, a {declaration.kind}")
        if any(holes) and inside.path in self.lost and current is not None:
            return current
        return restored


def _dict(current: Any, node: Node, entry: Callable[[Any, Node], Any]) -> tuple[Any, list[Any]]:
    """The restored dict, and the values of `current` that the node has no entry for."""
    old = current if isinstance(current, dict) else {}
    make_default = getattr(old, "default_factory", None) or (lambda: None)
    restored = copy.copy(old)  # a defaultdict must stay one
    restored.clear()
    for key_node, value_node in entries_of(node):
        key = entry(None, key_node)
        restored[key] = entry(old[key] if key in old else make_default(), value_node)
    return restored, [value for key, value in old.items() if key not in restored]


def _collection(
    current: Any, node: Node, entry: Callable[[Any, Node], Any]
) -> tuple[Any, list[Any]]:
    """Likewise for a list, a tuple, a set or a deque."""
    kind, maxlen, entry_nodes = node
    olds = iter(current if isinstance(current, list | tuple) else ())
    entries = [entry(next(olds, None), entry_node) for entry_node in entry_nodes]
    restored = deque(entries, maxlen) if kind == "deque" else COLLECTIONS[kind](entries)
    return restored, list(olds)


def _check_names(declaration: Declaration, parts: Parts, place: _Place) -> None:
    missing = [f"lacks the part {name}" for name in declaration.names if name not in parts]
    unknown = [f"has the unknown part {name}" for name in parts if name not in declaration.names]
    if missing or unknown:
        raise MismatchError(place.path, f"({declaration.kind}) {' and '.join(missing + unknown)}")


def _check_weights(expected: dict[str, Any], stored: dict[str, Any], place: _Place) -> None:
    for name in {**expected, **stored}:
        if name not in stored:
            raise MismatchError(place.path, f"lacks the weight {name}")
        if name not in expected:
            raise MismatchError(place.path, f"has the unknown weight {name}")
        if getattr(stored[name], "shape", None) != getattr(expected[name], "shape", None):
            raise MismatchError(place.path, f"has the weight {name} in another shape")


def _holds_tensors(value: Any) -> bool:
    """Whether it is a list such as an optimiser's, whose length the networks fix."""
    return isinstance(value, list) and hasattr(next(tree_leaves(value), None), "detach")


def _assign(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        object.__setattr__(target, name, value)


def _tensor(current: Any, dtype: str, array: Any, place: _Place) -> Any:
    torch = importlib.import_module("torch")
    if place.strict and isinstance(current, torch.Tensor) and current.shape != array.shape:
        raise MismatchError(place.path, f"has the shape {array.shape}, not {tuple(current.shape)}")
    tensor = torch.tensor(array).to(getattr(current, "device", "cpu"), getattr(torch, dtype))
    if isinstance(current, torch.nn.Parameter) or getattr(current, "requires_grad", False):
        current.data = tensor  # an optimiser holds this very object
        return current
    return tensor


def _record_class(kind: str) -> type | None:
    classes = (cls for cls, declaration in DECLARATIONS.items() if declaration.kind == kind)
    return next(filter(is_record, classes), None)


def _imported(module: str, name: str) -> Any:
    """What has the qualified `name` in a module that is imported already, or None."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _users_record(module: str, name: str, values: dict[str, Any]) -> Any:
    """A named tuple or dataclass of a module that is imported. None of its code is run."""
    cls = _imported(module, name)
    if isinstance(cls, type) and issubclass(cls, tuple):
        return tuple.__new__(cls, values.values())
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
        return None
    record = object.__new__(cls)
    _assign(record, values)
    return record
