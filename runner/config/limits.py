"""The memory and the cores that a run may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from runner.core.errors import ParamError

_core_limit: int | None = None  # set for a run that shares the machine


def machine_memory() -> float:
    """Bytes of memory that the machine has, or that its container allows."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    return min(limits)


def cores() -> int:
    """The number of CPU cores that this run may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = allowed or 1
    return allowed if _core_limit is None else min(allowed, _core_limit)


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Limit `cores()` to `count` inside the block."""
    global _core_limit
    previous = _core_limit
    _core_limit = max(count, 1)
    try:
        yield
    finally:
        _core_limit = previous


def check_fits(size: int, available: float, parameter: str, fix: str = "Lower it") -> None:
    """Reject `parameter` if the `size` bytes that it needs are more than are `available`."""
    if size > available:
        raise ParamError(
            parameter,
            f"needs about {size / 1e9:,.1f} GB, but there are {available / 1e9:,.1f} GB. {fix}",
        )
