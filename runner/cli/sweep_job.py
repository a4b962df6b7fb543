"""Runs one job of a sweep, in whichever process its launcher picks."""

import traceback
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from runner.cli.job import plain_config, run_job
from runner.cli.launchers import is_joblib, jobs_at_once
from runner.cli.loader import key_of, typed_overrides
from runner.cli.logger_changes import is_logger_key
from runner.cli.parallel_job import parallel_job
from runner.cli.resume import resume
from runner.cli.sweep_records import JobRecord
from runner.config.keys import MACHINE, is_among, is_changeable
from runner.config.limits import cores
from runner.core.errors import (
    InputError,
    RunError,
    RunnerError,
    TargetMissedError,
    WriteError,
    report,
)
from runner.core.trees import flattened
from runner.engine.interrupts import stoppable
from runner.reporting.terminal import plain_console
from runner.state.formats import FORMAT
from runner.storage.run_folder import RunFolder


def run_sweep_job(config: DictConfig) -> float | None:
    """Start or resume the job, and return its objective.

    A failure is shown at once, and recorded in the job's folder. Only a full disk is raised.
    """
    hydra = HydraConfig.get()
    folder = RunFolder(Path(hydra.runtime.output_dir))
    record = JobRecord(hydra.job.num, folder.path, typed_overrides(hydra))
    # A sweeper may ask for one job twice at once. The second then waits, and takes the result.
    with stoppable(), _launcher_context(hydra), FileLock(folder.path / ".job.lock"):
        heading = f"\nJob {record.number}: {' '.join(record.overrides)}"
        plain_console().print(heading, soft_wrap=True)
        earlier = JobRecord.read(folder.path)
        has_passed = earlier is not None and earlier.status == 0
        objective = None
        status = 0
        try:
            record._replace(status=0 if has_passed else None).write()
            if (folder.path / "config.yaml").exists():
                objective = _resume_job(config, folder, has_passed)
            else:
                objective = run_job(config)
        except Exception as error:
            if WriteError.behind(error):  # the sweep says so, once for all jobs
                raise
            status = report(error)
            _log_failure(folder, error)
        record._replace(status=status).write()
    return objective


def record_death(record: JobRecord, cause: str) -> None:
    """Show and record that a job's process has died, which the job could not do itself."""
    error = RunError(f"The process of job {record.number} has died {cause}.")
    record._replace(status=report(error), death=cause).write()
    _log_failure(RunFolder(record.folder), error)


def _resume_job(config: DictConfig, folder: RunFolder, has_passed: bool) -> float | None:
    """Resume the run in the job's folder, or skip it if it has finished.

    The run keeps its stored budgets and the like, which an earlier resume may have changed.
    """
    stored_config, _ = folder.read()
    stored = flattened(stored_config)
    current_config = plain_config(config)
    current = flattened(current_config)
    changed = [key for key in {**stored, **current} if stored.get(key) != current.get(key)]
    if folder.first_format() < FORMAT:  # defaults and tuned settings have changed since
        typed = {key_of(override) for override in typed_overrides(HydraConfig.get())}
        changed = [key for key in changed if key in typed]
    for key in changed:
        if not is_changeable(key):
            raise InputError(
                f"{folder.shown} holds a run with another {key}. Set a new hydra.sweep.dir."
            )
    summary = folder.read_summary()
    is_finished = summary.get("status") == "finished"
    if is_finished and (has_passed or not stored.get("flow.require_target")):
        print("Skipped: it had finished.")
        return (summary["objective"] or {}).get("last")
    changes = {key: current[key] for key in changed if is_among(key, MACHINE) and key in current}
    if changes.get("device") == "auto":  # the run has stored the device that this chose
        del changes["device"]
    changes = {key: value for key, value in changes.items() if not is_logger_key(key)}
    if current_config.get("logger") is not None:  # as a whole, since another has other keys
        changes["logger"] = current_config["logger"]
    return resume(folder.path, changes, in_sweep=True)


def _log_failure(folder: RunFolder, error: Exception) -> None:
    """Append the error to `run.log`, unless the run got far enough to log it itself."""
    if isinstance(error, TargetMissedError):
        return
    if isinstance(error, RunnerError):
        text = f"Failed: {error}\n"
    else:
        text = "".join(traceback.format_exception(error))
    with (
        suppress(OSError),
        (folder.path / "run.log").open("a+", encoding="utf-8", errors="replace") as log,
    ):
        log.seek(0)
        if text.splitlines()[-1] not in log.read():
            log.write(text)


def _launcher_context(hydra: Any) -> AbstractContextManager[None]:
    """Under joblib's launcher, the jobs that run at once share the cores equally."""
    if not is_joblib(hydra):
        return nullcontext()
    return parallel_job(hydra.job.num, cores() // jobs_at_once(hydra))
