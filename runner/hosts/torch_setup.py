"""The settings of a process that runs teams: torch's threads, and the allocator."""

import ctypes
import os
import sys
from contextlib import suppress

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def set_up(threads: int) -> None:
    torch.set_num_threads(threads)
    # glibc hands large blocks back to the system, so that each new tensor costs page faults.
    if sys.platform == "linux" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
            ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 512 << 20)
