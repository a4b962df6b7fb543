"""The process-wide settings of a run: device, threads, allocator and the shared random streams."""

import ctypes
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from runner.core.errors import ParamError
from runner.core.ranges import Count, Whole
from runner.core.seeds import draw_seed, stream

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@dataclass(frozen=True)
class Machine:
    seed: Whole
    device: Literal["auto", "cpu", "cuda"]
    threads: Count

    def __post_init__(self) -> None:
        if self.device == "cuda" and not torch.cuda.is_available():
            raise ParamError("device", "cannot be used, as torch finds no GPU. Set device=cpu")

    @property
    def resolved_device(self) -> str:
        if self.device == "auto":
            return "cuda" if torch.cuda.is_available() else "cpu"
        return self.device

    def set_up(self) -> None:
        torch.set_num_threads(self.threads)
        # glibc hands large blocks back to the system, so that each new tensor costs page faults.
        if sys.platform == "linux" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
            with suppress(AttributeError):  # another C library
                ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
                ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 512 << 20)


def seed_shared(seed: int, *names: str) -> None:
    """Seed the generators that users' classes and games draw from if they keep none."""
    drawn = draw_seed(stream(seed, "shared", *names))
    random.seed(drawn)
    np.random.seed(drawn)  # noqa: NPY002
    torch.default_generator.manual_seed(drawn)


@contextmanager
def shared_aside(seed: int, *names: str) -> Iterator[None]:
    """Inside, the shared generators are seeded anew; afterwards they go on where they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            seed_shared(seed, *names)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
