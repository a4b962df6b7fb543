"""Limits on the time that a call may take, and on the memory and cores that a learner may use."""

import os
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NoReturn

from runner.core.errors import ParamError

UNGUARDED = nullcontext()

_runs = 1  # that share the cores


def time_limit(seconds: float | None) -> AbstractContextManager[None]:
    """Raise `TimeoutError` inside, so that its traceback shows where the time went."""
    return UNGUARDED if seconds is None or not hasattr(signal, "setitimer") else _alarm(seconds)


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> NoReturn:
        raise TimeoutError(f"This call has taken longer than flow.timeout={seconds:g} seconds.")

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def memory() -> float:
    """Bytes of memory that the machine has, or that its container allows."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def cores() -> int:
    """How many this run may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max((allowed or 1) // _runs, 1)


@contextmanager
def sharing_cores(runs: int) -> Iterator[None]:
    global _runs
    before, _runs = _runs, max(runs, 1)
    try:
        yield
    finally:
        _runs = before


def check_fits(size: int, room: float, parameter: str, mend: str = "Lower it") -> None:
    if size > room:
        raise ParamError(
            parameter,
            f"needs about {size / 1e9:,.1f} GB, but there are {room / 1e9:,.1f} GB. {mend}",
        )
