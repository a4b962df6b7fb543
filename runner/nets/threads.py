"""Runs independent tasks on spare cores. Each task is the same work on whichever thread it runs.

Torch's own threads split every operation. That gains little on small networks, changes results
with their number, and stalls when other runs share the cores.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")

_pool: ThreadPoolExecutor | None = None


def lend(spare: int) -> None:
    """Let this process use that many threads beside its own."""
    global _pool
    _pool = ThreadPoolExecutor(spare, "task", torch.set_num_threads, (1,)) if spare else None


def side_by_side(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """The results, in order. A task may call this too, and must set its own gradient mode."""
    if _pool is None or len(tasks) == 1:
        return in_turn(tasks)
    if (shared := torch.get_num_threads()) > 1:
        torch.set_num_threads(1)
        try:
            return side_by_side(tasks)
        finally:
            torch.set_num_threads(shared)
    offers = [_pool.submit(task) for task in tasks[1:]]
    # The caller takes back what has not begun, so it only ever waits for a task that is running.
    own = {0: tasks[0]()}
    own |= {place: tasks[place]() for place, offer in enumerate(offers, 1) if offer.cancel()}
    return [
        own[place] if place in own else offers[place - 1].result() for place in range(len(tasks))
    ]


def in_turn(tasks: Sequence[Callable[[], T]]) -> list[T]:
    return [task() for task in tasks]
