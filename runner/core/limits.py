"""Limits on the time that a call may take, and on the memory that a learner may ask for."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from runner.core.errors import ParamError


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise `TimeoutError` inside, so that its traceback shows where the time went."""
    if seconds is None or not hasattr(signal, "setitimer"):
        yield
        return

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


def check_fits(size: int, parameter: str, mend: str = "Lower it") -> None:
    if size > memory():
        raise ParamError(
            parameter,
            f"needs about {size / 1e9:,.1f} GB, but there are {memory() / 1e9:,.1f} GB. {mend}",
        )
