"""Bounds the work of resolving a config's interpolations.

OmegaConf resolves `${key}` anew at each use, so ten lines that each repeat the one before can take
years. It has no limit or hook for that, so its one method that looks keys up is wrapped.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from omegaconf import Container, DictConfig, ListConfig, Node, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.core.errors import InputError

MAX_LOOKUPS = 2_000
MAX_VALUES = 100_000  # that the lookups find, in all
VALUE_LENGTH = 100  # a text counts as a value for each so many characters


def text_size(text: str) -> int:
    """The number of values that a text counts for."""
    return 1 + len(text) // VALUE_LENGTH


@contextmanager
def limited_interpolations() -> Iterator[None]:
    """Refuse the config if the block's interpolations go beyond the limits."""
    look_up = Container._select_impl
    lookups = values = 0
    open_keys: list[str] = []  # whose lookups have led to the present one
    refusal: InputError | None = None

    def counted_look_up(container: Container, key: str, *args: Any, **options: Any) -> Any:
        nonlocal lookups, values, refusal
        open_keys.append(key)
        try:
            if refusal is None and (lookups > MAX_LOOKUPS or values > MAX_VALUES):
                refusal = _too_large(open_keys[0])
            if refusal:
                raise refusal
            lookups += 1
            parent, name, found = look_up(container, key, *args, **options)
            values += _size(found)
            return parent, name, found
        finally:
            open_keys.pop()

    Container._select_impl = counted_look_up  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        Container._select_impl = look_up  # type: ignore[method-assign]
        if refusal:  # OmegaConf turns it into errors of its own, or swallows it
            raise refusal from None


def try_interpolations(config: DictConfig) -> None:
    """Resolve each interpolation once, within the limits, so that no later use of it can hang.

    Their own errors are left for that use, as some can only be resolved once a job has begun.
    """
    cache = copy.deepcopy(OmegaConf.get_cache(config))
    for parent, key in _interpolations(config):
        try:
            if OmegaConf.is_config(value := parent[key]):
                OmegaConf.to_container(value, resolve=True)
        except (OmegaConfBaseException, RecursionError) as error:
            if isinstance(error, RecursionError) or str(error).startswith("RecursionError"):
                raise InputError(
                    f"The interpolation at {parent._get_full_key(key)} leads back to itself, or "
                    "through too many others. Give one of the keys on its way a value."
                ) from None
    OmegaConf.set_cache(config, cache)  # or all jobs of a sweep would take `${now:}` from this try


def _interpolations(container: Any) -> Iterator[tuple[Any, Any]]:
    """The parent and the key of each interpolation in the container."""
    for key, node in _children(container):
        if node._is_interpolation():
            yield container, key
        else:
            yield from _interpolations(node)


def _children(node: Node | None) -> list[tuple[Any, Node]]:
    """The keys and nodes of a mapping or a list, without resolving any."""
    content: Any = node._content if isinstance(node, DictConfig | ListConfig) else None
    if isinstance(content, dict):
        return list(content.items())
    return list(enumerate(content)) if isinstance(content, list) else []


def _size(node: Node | None) -> int:
    value = None if node is None else node._value()
    if isinstance(value, str):
        return text_size(value)
    return 1 + sum(_size(child) for _, child in _children(node))


def _too_large(key: str) -> InputError:
    return InputError(
        f"The interpolation ${{{key}}} expands too far: a config may look up {MAX_LOOKUPS:,} keys, "
        f"with {MAX_VALUES:,} values in all. Remove the interpolations that repeat each other."
    )
