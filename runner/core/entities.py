"""The declaration that some numbers of a flat observation are a set of entities."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from runner.core.errors import InputError, suggest
from runner.core.image_parts import part_name
from runner.core.spaces import Layout, Leaf, Space
from runner.core.trees import Array


@dataclass(frozen=True, kw_only=True)
class Entities:
    """Declares that some numbers of a flat observation are a set of entities, such as the enemies.

    - `start`: the index in the flattened Box at which the first slot begins.
    - `count`: the number of slots, which follow each other.
    - `size`: the numbers in each slot. If an entity's numbers lie in several blocks, as with all
      positions and then all velocities, `start` and `size` have an entry for each block.
    - `present`: when a slot holds an entity. An index: if its number there is above 0. `"nonzero"`:
      if any of its numbers is not 0. `"all"`: always.
    - `part`: in a nested space, the keys that lead to the Box, as in `"radar.near"`.
    - `numbered`: whether a network also sees each entity's slot, as it must if actions name slots.
    - `entities`: the sets that lie within each entity's numbers, by name.
    """

    start: int | tuple[int, ...] = 0
    count: int
    size: int | tuple[int, ...]
    present: int | Literal["nonzero", "all"] = "nonzero"
    part: str = ""
    numbered: bool = False
    entities: Mapping[str, "Entities"] = field(default_factory=dict)

    @property
    def blocks(self) -> list[tuple[int, int]]:
        """The `(start, size)` of each block."""
        starts, sizes = np.ravel(self.start).tolist(), np.ravel(self.size).tolist()
        return list(zip(starts, sizes, strict=True))

    def indices(self) -> Array:
        """The indices `[count, total size]` of each slot's numbers in the flattened Box."""
        blocks = [
            start + np.arange(self.count * size).reshape(self.count, size)
            for start, size in self.blocks
        ]
        return np.concatenate(blocks, axis=1)


Declared: TypeAlias = Mapping[str, Entities]  # the sets of one space, by name


def inside_part(declared: Declared, key: str) -> Declared:
    """The same sets, once their space has become the entry `key` of a Dict."""
    return {
        name: replace(entities, part=f"{key}.{entities.part}" if entities.part else key)
        for name, entities in declared.items()
    }


def describe_entities(declared: Declared) -> dict[str, Any]:
    """The sets as JSON."""
    return {
        name: {
            "start": [start for start, _ in entities.blocks],
            "count": int(entities.count),
            "size": [size for _, size in entities.blocks],
            "present": entities.present,
            "part": entities.part,
            "numbered": entities.numbered,
            "entities": describe_entities(entities.entities),
        }
        for name, entities in declared.items()
    }


def rebuild_entities(description: Mapping[str, Any]) -> Declared:
    """The inverse of `describe_entities`."""
    declared = {}
    for name, keys in description.items():
        converted = {
            "start": tuple(keys["start"]),
            "size": tuple(keys["size"]),
            "entities": rebuild_entities(keys["entities"]),
        }
        declared[name] = Entities(**keys | converted)
    return declared


def check_entities(declared: Declared, space: Space, source: str) -> None:
    """Refuse sets that do not fit the space. `source` is where they were declared."""
    _check_types(declared, source)
    boxes = {part_name(leaf): leaf for leaf in Layout(space).leaves if _is_plain_box(leaf)}
    for name, entities in declared.items():
        if entities.part in boxes:
            continue
        if not boxes:
            fix = "Only a Box outside a Sequence or a Graph can be declared, and there is none."
        elif "" in boxes:
            fix = "The space is not nested, so leave `part` out."
        else:
            fix = f"Set `part` to a Box of the space. {suggest(entities.part, boxes)}"
        raise InputError(f"{source}.{name} has part='{entities.part}', which is no Box. {fix}")
    for part, leaf in boxes.items():
        in_part = {name: entities for name, entities in declared.items() if entities.part == part}
        _check_places(in_part, leaf.size, source)


def _is_plain_box(leaf: Leaf) -> bool:
    return not (leaf.discrete or leaf.padded)


def _check_types(declared: Any, source: str) -> None:
    values = declared.values() if isinstance(declared, Mapping) else [None]
    if not all(isinstance(value, Entities) for value in values):
        raise InputError(f"{source} should be a dict with a runner.Entities for each set's name.")


def _check_places(declared: Declared, length: int, source: str) -> None:
    """The sets must lie within `length` numbers, and apart."""
    owners: dict[int, str] = {}
    for name, entities in declared.items():
        key = f"{source}.{name}"
        _check_slots(entities, length, key)
        for index in entities.indices().ravel().tolist():
            if index in owners:
                raise InputError(
                    f"{key} takes the number at index {index}, which is already in "
                    f"{owners[index]}. Correct its start, count or size."
                )
            owners[index] = name
        _check_types(entities.entities, f"{key}.entities")
        if any(inner.part for inner in entities.entities.values()):
            raise InputError(f"{key}.entities lie in one entity's numbers. Leave their `part` out.")
        _check_places(entities.entities, entities.indices().shape[1], f"{key}.entities")


def _check_slots(entities: Entities, length: int, key: str) -> None:
    if not 0 < np.size(entities.start) == np.size(entities.size):
        raise InputError(f"{key} needs one size for each start, and at least one of each.")
    for start, size in entities.blocks:
        are_whole = all(isinstance(n, int | np.integer) for n in (start, size, entities.count))
        if not are_whole or start < 0 or entities.count < 0 or size < 1:
            raise InputError(
                f"{key} needs whole numbers: a start and a count of at least 0, and a size of at "
                "least 1."
            )
        if (end := start + entities.count * size) > length:
            raise InputError(
                f"{key} ends at {start} + {entities.count} x {size} = {end}, but there are only "
                f"{length} numbers. Correct its start, count or size."
            )
    numbers = sum(size for _, size in entities.blocks)
    is_index = type(entities.present) is int and 0 <= entities.present < numbers
    if not (is_index or entities.present in ("nonzero", "all")):
        raise InputError(
            f"{key} has present={entities.present}. Give nonzero, all, or the index of one of an "
            f"entity's numbers, from 0 to {numbers - 1}."
        )
