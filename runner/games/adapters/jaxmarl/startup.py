"""Imports JAX and JaxMARL, with settings that suit a process in which torch learns."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from runner.config.imports import import_module

CACHE_BYTES = 1 << 30

# A variable that the user has set stays as it is.
ENVIRONMENT = {
    # Where JAX_PLATFORMS asks for the GPU, JAX would take three quarters of its memory at once.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # XLA's threads. More would take cores from the learner, and split sums by their number.
    "PJRT_NPROC": "1",
}


def import_jaxmarl(source: str) -> ModuleType:
    """Import and return `jaxmarl`. `source` is the setting that asks for it, for messages."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    jax = import_module("jax", source)
    if not jax.config.jax_platforms:
        jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # each result is needed at once
    if jax.config.jax_compilation_cache_dir is None:
        with suppress(OSError, RuntimeError):  # without a writable home, every run compiles
            _enable_compilation_cache(jax)
    with _muted():
        return import_module("jaxmarl", source)


@contextmanager
def _muted() -> Iterator[None]:
    """JaxMARL's import prints, after it has set both streams to the process's original ones."""
    streams = {name: getattr(sys, name) for name in ("stdout", "stderr", "__stdout__")}
    vars(sys).update(dict.fromkeys(["stdout", "__stdout__"], io.StringIO()))
    try:
        yield
    finally:
        vars(sys).update(streams)


def _enable_compilation_cache(jax: ModuleType) -> None:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "marl-run", "jax")
    folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        # Only with a limit does JAX lock the folder, which runs that start together need.
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
