"""Starts child processes in the same way on every system, and says how one has died."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

from runner.parallel import watchdog
from runner.parallel.environment import environment
from runner.parallel.watchdog_program import find_process, kill_trees

SPAWN = multiprocessing.get_context("spawn")
START_METHODS = "spawn", "fork", "forkserver"
THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"


def spawn(
    name: str, main: Callable[..., None], arguments: tuple[Any, ...], threads: int | None
) -> BaseProcess:
    """Start a child that cannot outlive this process. `threads` limits those of its libraries."""
    if multiprocessing.get_start_method(allow_none=True) not in (None, *START_METHODS):
        # A child would look up joblib's start method before it has imported joblib.
        multiprocessing.set_start_method("spawn", force=True)
    process = SPAWN.Process(target=main, args=arguments, name=name)
    limits = dict.fromkeys(THREAD_VARIABLES, str(threads)) if threads else {}
    # Ctrl-C reaches every process. The child inherits this, until it has a handler of its own.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with environment(limits):
            process.start()
        assert process.pid is not None
        watchdog.adopt(process.pid)
    finally:
        signal.signal(signal.SIGINT, handler)
    return process


def end(process: BaseProcess, grace_seconds: float) -> None:
    """Let a child end by itself for that long, and then kill it with all that it has started."""
    try:
        process.join(max(grace_seconds, 0))
    finally:
        if process.pid is not None and process.is_alive():
            kill_trees(find_process(process.pid))
        process.join()


def cause_of_death(process: BaseProcess) -> str:
    """The end of the sentence "It has died ...", such as "by SIGKILL"."""
    code = process.exitcode or 0
    if code >= 0:
        return f"with the exit status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"by {names.get(-code, f'signal {-code}')}"
