"""Keys that a part of a run changes in the config, as `flow.test_on` and `flow.stages` do."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from runner.config.sections import merge
from runner.core.errors import InputError


def changed(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`values` with `changes` merged over them. `{args.size: 3}` means `{args: {size: 3}}`."""
    merged = dict(values)
    for key, value in changes.items():
        for name in reversed(key.split(".")):
            value = {name: value}
        merged = merge(merged, value)
    return merged


@contextmanager
def changed_by(key: str) -> Iterator[None]:
    """Attribute each `InputError` of the block to the changes that stand under `key`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
