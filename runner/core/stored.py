"""How a built-in class declares its part of a checkpoint.

    @stored("optimizer", moments="_moments")
    class Optimizer: ...

The kind, "optimizer", and the stored name on the left of each `=` belong to the format. To change
them, or to add a part, takes a migration: see `state/migrations/`. The attribute on the right,
the class's name and its module are private, and can change freely.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

C = TypeVar("C", bound=type)


@dataclass(frozen=True)
class Declaration:
    kind: str
    names: tuple[str, ...]  # of the parts, in the order in which they are stored and restored
    attributes: Mapping[str, str] | None  # by stored name; None if `state_dict` gives the parts
    replaces: str | None = None
    is_replay: bool = False


DECLARATIONS: dict[type, Declaration] = {}


def stored(kind: str, /, *, replaces: str | None = None, **attributes: str) -> Callable[[C], C]:
    """Store these attributes, after those that its base classes declare.

    `replaces` is the kind of a class whose place this one may take when a run is resumed with other
    settings. The parts that both have are then restored.
    """

    def declare(cls: C) -> C:
        parts: dict[str, str] = {}
        for base in map(declaration_of, cls.__bases__):
            if base is not None and base.attributes is not None:
                parts |= base.attributes
        parts |= attributes
        if is_record(cls) and (undeclared := set(fields_of(cls)) - set(parts.values())):
            raise TypeError(f"Add {min(undeclared)} to the @stored of {cls.__name__}.")
        DECLARATIONS[cls] = Declaration(kind, tuple(parts), parts, replaces)
        return cls

    return declare


def stored_state_dict(kind: str, *names: str, is_replay: bool = False) -> Callable[[C], C]:
    """Store what `state_dict()` gives, which has these keys, for `load_state_dict`.

    With `is_replay`, `flow.checkpoint_replay=false` leaves the object out.
    """

    def declare(cls: C) -> C:
        DECLARATIONS[cls] = Declaration(kind, names, None, is_replay=is_replay)
        return cls

    return declare


@cache
def declaration_of(cls: type) -> Declaration | None:
    """The declaration of the class or its nearest declared base. A record inherits none."""
    bases = [cls] if is_record(cls) else cls.__mro__
    return next((DECLARATIONS[base] for base in bases if base in DECLARATIONS), None)


def is_record(cls: type) -> bool:
    """Whether it is a named tuple or a dataclass. Those are made anew, not restored in place."""
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return is_named_tuple or "__dataclass_fields__" in vars(cls)


def fields_of(record: type) -> tuple[str, ...]:
    if dataclasses.is_dataclass(record):
        return tuple(field.name for field in dataclasses.fields(record))
    return record._fields  # type: ignore[attr-defined]


def is_built_in_class(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "runner"
