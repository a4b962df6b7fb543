"""Runs a sweep's jobs on this machine, in place of Hydra's basic launcher and of joblib's.

The first runs jobs in the sweep's own process. The second gives up all jobs when one of its
processes dies, and kills them all on Ctrl-C. So neither lets a sweep outlive a job.
"""

import copy
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, configure_log, run_job, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from runner.cli.job_process import (
    CHECK_SECONDS,
    GRACE_SECONDS,
    DeathError,
    JobInterrupt,
    JobProcess,
)
from runner.cli.launchers import is_joblib, jobs_at_once
from runner.cli.loader import typed_overrides
from runner.cli.sweep_job import record_death
from runner.cli.sweep_records import JobRecord
from runner.config.limits import cores
from runner.core.errors import WriteError
from runner.engine.interrupts import deferred_interrupts
from runner.parallel.watchdog import sign_of_life

EXIT_SECONDS = 60.0  # after the last job, for users' exit handlers, which may be uploading results


class _RunningJob(NamedTuple):
    record: JobRecord
    started_at: float


class LocalLauncher:
    """A sweeper hands it batches of jobs. `hydra` is that section of the sweep's config."""

    def __init__(self, hydra: Any) -> None:
        count = jobs_at_once(hydra)
        threads = max(cores() // count, 1) if is_joblib(hydra) else None
        self.processes = [JobProcess(threads) for _ in range(count)]
        self.timeout = hydra.launcher.get("timeout")  # joblib's key: the seconds that a job has
        self._running: dict[JobProcess, _RunningJob] = {}
        self._results: dict[int, JobReturn] = {}  # by the job's number

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Inside the block, sweepers get this launcher. Its processes end with the block."""
        plugins: Any = Plugins.instance()
        # Hydra would load a launcher only from the package `hydra_plugins`. A bound method would
        # be copied, processes and all, whenever Hydra's state is.
        plugins.instantiate_launcher = lambda **arguments: self._set_up(**arguments)
        try:
            yield
            self._close(EXIT_SECONDS)
        finally:
            del plugins.instantiate_launcher
            self._close(GRACE_SECONDS)

    def _set_up(
        self, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> "LocalLauncher":
        self.context = hydra_context
        self.task = task_function
        self.config = config
        return self

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        """Run the jobs. After a stop signal, those that are running write their checkpoints."""
        setup_globals()
        configure_log(self.config.hydra.hydra_logging, self.config.hydra.verbose)
        self._results = {}
        waiting = deque(enumerate(job_overrides, initial_job_idx))
        with deferred_interrupts() as signals:
            for process in self.processes[: len(waiting)]:
                process.start()  # so that they import at the same time
            try:
                while (waiting or self._running) and not signals:
                    idle = [process for process in self.processes if process not in self._running]
                    if waiting and idle:
                        self._submit(idle[0], *waiting.popleft())
                    else:
                        self._collect(signals)
                        self._check_time()
            except (JobInterrupt, Exception):
                self._stop_jobs()
                raise
            if signals:
                self._stop_jobs()
                raise KeyboardInterrupt
        return [self._results[number] for number in sorted(self._results)]

    def _submit(self, process: JobProcess, number: int, overrides: Sequence[str]) -> None:
        loader: Any = self.context.config_loader
        loader.checker = process  # the others may be busy, and a sweeper may leave the check to now
        config = loader.load_sweep_config(self.config, list(overrides))
        with open_dict(config):
            config.hydra.job.num = number
            config.hydra.job.id = number
            if is_joblib(config.hydra):
                config.hydra.job.id = f"{config.hydra.job.name}_{number}"
        HydraConfig.instance().set_config(copy.deepcopy(config))  # a folder's name may refer to it
        folder = Path(str(config.hydra.sweep.dir), str(config.hydra.sweep.subdir))
        record = JobRecord(number, folder, typed_overrides(config.hydra))
        keys = "hydra.sweep.dir", "hydra.sweep.subdir"
        process.submit(partial(run_job, self.task, config, *keys, self.context))
        self._running[process] = _RunningJob(record, time.monotonic())

    def _collect(self, signals: list[int]) -> None:
        """Wait a moment, and take the results of the jobs that have ended."""
        for process in self._ended():
            record = self._running.pop(process).record
            try:
                self._results[record.number] = process.result()
            except DeathError as death:
                if not signals:  # or the signal has reached a process that was still starting
                    record_death(record, death.cause)
                # As for a job that has failed: a search counts a trial without a value as failed.
                self._results[record.number] = JobReturn(status=JobStatus.COMPLETED)
            # The other jobs would meet the full disk too.
            if write_error := WriteError.behind(self._results[record.number]._return_value):
                raise write_error

    def _ended(self) -> list[JobProcess]:
        sign_of_life()  # a job that hangs has a watchdog of its own
        wait([process.pipe for process in self._running], CHECK_SECONDS)
        return [process for process in self._running if process.is_done()]

    def _check_time(self) -> None:
        for job in self._running.values():
            if self.timeout and time.monotonic() - job.started_at > self.timeout:
                raise TimeoutError(
                    f"Job {job.record.number} has taken longer than "
                    f"hydra.launcher.timeout={self.timeout:g} seconds."
                )

    def _stop_jobs(self) -> None:
        """Stop the running jobs, and wait for them. They stay unfinished, however they end."""
        for process in self._running:
            process.stop()
        while self._running:
            for process in self._ended():
                del self._running[process]

    def _close(self, grace_seconds: float) -> None:
        for process in self.processes:
            process.dismiss()
        deadline = time.monotonic() + grace_seconds
        for process in self.processes:
            process.close(deadline - time.monotonic())
