"""The settings of a process that runs teams: its threads, its kernels, its GPU and malloc."""

import ctypes
import os
import sys
from contextlib import suppress
from typing import NamedTuple

import scipy.linalg.cython_blas  # noqa: F401 (the kernels' BLAS must be loaded to be limited)
import torch
from threadpoolctl import threadpool_limits
from torch.optim.optimizer import register_optimizer_step_post_hook

from runner.parallel.threads import use_threads
from runner.parallel.watchdog import sign_of_life

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


class ProcessSettings(NamedTuple):
    torch_threads: int = 1
    kernel_threads: int = 1
    kernels: bool = True
    cuda: bool = False  # whether the run's device is a GPU

    def shared_by(self, processes: int) -> "ProcessSettings":
        return self._replace(
            torch_threads=max(1, self.torch_threads // processes),
            kernel_threads=max(1, self.kernel_threads // processes),
        )


settings = ProcessSettings()  # this process's

# A long update of a user's learner is no hang.
register_optimizer_step_post_hook(lambda *_: sign_of_life())


def set_up(new_settings: ProcessSettings) -> None:
    """Apply the settings, and tune malloc."""
    global settings
    settings = new_settings
    torch.set_num_threads(settings.torch_threads)
    use_threads(settings.kernel_threads)
    threadpool_limits(1, "blas")  # its threads would compete with those above
    torch.backends.cudnn.deterministic = True
    if settings.cuda:
        _make_cuda_deterministic()
    # glibc returns large blocks to the system, so that each new tensor costs page faults.
    if sys.platform == "linux" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        with suppress(AttributeError, OSError, TypeError):  # another C library, or none to load
            ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
            ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 512 << 20)


def _make_cuda_deterministic() -> None:
    """An operation that has no deterministic form still runs, with a warning from torch."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # read at the first matrix product
    torch.backends.cudnn.benchmark = False  # it would pick convolutions by their timings
    if not torch.are_deterministic_algorithms_enabled():  # a user may have asked for errors
        torch.set_deterministic_debug_mode("warn")
        # Or torch would fill each new tensor with NaN first, which costs time.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
