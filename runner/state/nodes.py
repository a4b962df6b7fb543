"""The plain data that `capture` makes: JSON, with arrays among its leaves.

A node is None, a bool, a number, a text, or one of these lists:

    ["declared", kind, parts, added]   a built-in class, and what a user's subclass has added
    ["object", attributes]             a user's object
    ["record", module, name, fields]   a user's dataclass or named tuple
    ["subclass", entries, attributes]  a user's subclass of dict, list, set or deque
    ["state", node]                    what `state_dict` or the like gave
    ["dict", [[key, value], ...]]
    ["list", maxlen, entries]          likewise "tuple", "set", "frozenset" and "deque"
    ["array", array], ["scalar", array], ["tensor", dtype, array]
    ["bytes", hex], ["enum", module, name, member], ["method", name, owner]
    ["captured", node]                 a `Captured`
    ["shared", number, node]           a value that comes again, as ["again", number]
    ["same"]                           left as the constructor made it
    ["code"]                           likewise, and reported as lost if the constructor did not
    ["lost"]                           what could not be stored
    ["either", declared, node]         the first for a built-in class, and else the second
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

Node: TypeAlias = Any
Parts: TypeAlias = dict[str, Node]

COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}


class Captured(NamedTuple):
    """In a `state_dict`: an object's state that its owner will restore, once it has built it."""

    node: Node


def map_children(function: Callable[[Node], Node], node: Node) -> Node:
    """A node like this one, with `function` applied to the nodes directly inside it.

    A plain dict or None may stand where a node does, as at the top of a checkpoint.
    """

    def each(parts: Parts) -> Parts:
        return {name: function(part) for name, part in parts.items()}

    match node:
        case dict():
            return each(node)
        case ["declared", kind, parts, added]:
            return ["declared", kind, each(parts), each(added)]
        case ["object" | "record", *_, attributes]:
            return [*node[:-1], each(attributes)]
        case ["subclass", entries, attributes]:
            return ["subclass", function(entries), each(attributes)]
        case ["state" | "captured" | "shared" | "method", *_, inner]:
            return [*node[:-1], function(inner)]
        case ["either", declared, plain]:
            return ["either", function(declared), function(plain)]
        case ["dict", pairs]:
            return ["dict", [[function(key), function(value)] for key, value in pairs]]
        case [str(kind), maxlen, entries] if kind in COLLECTIONS:
            return [kind, maxlen, [function(entry) for entry in entries]]
    return node


def declared_in(node: Node) -> Iterator[tuple[str, Parts]]:
    """The kind and the parts of every built-in object in it. The parts may be changed in place."""
    match node:
        case ["declared", kind, parts, _]:
            yield kind, parts
    children: list[Node] = []
    map_children(children.append, node)
    for child in children:
        yield from declared_in(child)


def unshared(node: Node) -> Node:
    match node:
        case ["shared", _, inner]:
            return inner
    return node


def entries_of(node: Node) -> list[Node]:
    """The entries of a collection's node, or the pairs of a dict's."""
    return unshared(node)[-1]
