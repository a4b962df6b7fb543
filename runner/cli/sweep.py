"""Runs a sweep: sets up its sweeper and its launcher, and ends with a table of its jobs."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.types import RunMode
from omegaconf import DictConfig

from runner.cli.launchers import is_local, is_on_ray
from runner.cli.loader import key_of
from runner.cli.local_launcher import LocalLauncher
from runner.cli.ray_launcher import ray_job
from runner.cli.search import check_search_space, optuna_overrides
from runner.cli.sweep_job import run_sweep_job
from runner.cli.sweep_loader import SweepLoader
from runner.cli.sweep_records import SWEEP_FILE, inherits_tuned, store_command
from runner.cli.sweep_table import print_jobs
from runner.core.errors import InputError, RunError, WriteError
from runner.core.shell import hydra_value, resume_command
from runner.engine.interrupts import stoppable


def sweep(hydra: Hydra, config_name: str, overrides: Sequence[str], config_dir: str | None) -> None:
    """Run all jobs and print their table. Raises `RunError` if any has failed."""
    if any(key_of(override) == "hydra.run.dir" for override in overrides):
        raise InputError("hydra.run.dir is not for a sweep. Set hydra.sweep.dir instead.")
    loader: Any = hydra.config_loader
    all_overrides = [*overrides, "hydra.mode=MULTIRUN"]
    master_config = loader.load_configuration(config_name, all_overrides, RunMode.MULTIRUN)
    folder = Path(master_config.hydra.sweep.dir)
    all_overrides.append(sweep_dir_override(folder))
    loader.inherit_tuned = inherits_tuned(folder)
    sweeper = master_config.hydra.sweeper
    is_search = "optuna" in sweeper._target_
    is_grid = sweeper._target_.endswith(".BasicSweeper")
    trials = sweeper.get("n_trials") if is_search else None
    command = {
        "overrides": [override for override in overrides if key_of(override) != "hydra.sweep.dir"],
        "config_name": config_name,
        "config_dir": config_dir,
        "working_folder": str(Path.cwd()),
        "search": is_search,
    }
    job: Any = _SweepJob(folder.resolve(), command)
    with stoppable(), ExitStack() as stack:
        if is_local(master_config.hydra):
            launcher = LocalLauncher(master_config.hydra)
            stack.enter_context(launcher.installed())
            loader.checker = launcher.processes[0]  # so that only the jobs' processes import torch
        if is_search:
            check_search_space(loader, master_config)
            all_overrides += optuna_overrides(loader.directions, master_config, overrides)
        elif is_grid and sweeper.max_batch_size:
            _compose_all_batches(loader, master_config)
        try:
            if is_on_ray(master_config.hydra):
                on_ray = ray_job(master_config, folder.resolve(), job.store_command)
                job = stack.enter_context(on_ray)
                loader.use_scratch = True
            with stack:  # the table comes when the jobs have ended
                hydra.multirun(config_name, job, all_overrides)
        except Exception as error:
            if write_error := WriteError.behind(error, getattr(error, "filename", None)):
                can_resume = (folder / SWEEP_FILE).exists() and not is_search
                next_step = f"run {resume_command(folder)}" if can_resume else "run it again."
                raise write_error.then(next_step) from None
            # Optuna raises if no trial has a value, and a launcher if a job's process has died.
            if isinstance(error, InputError) or not print_jobs(folder, loader.planned_jobs, trials):
                raise
            raise RunError(f"The sweep has stopped. {type(error).__name__}: {error}") from None
        except KeyboardInterrupt:
            print_jobs(folder, loader.planned_jobs, trials)
            raise
    if is_grid and not loader.planned_jobs:
        raise InputError("The sweep has no jobs, as a range or a glob is empty. Give it values.")
    statuses = print_jobs(folder, loader.planned_jobs)
    if failed := [status for status in statuses if status != 0]:
        failure = RunError(f"The sweep has failed jobs ({len(failed)}). Each has a run.log.")
        failure.status = min(status or 1 for status in failed)
        raise failure


def _compose_all_batches(loader: SweepLoader, master_config: DictConfig) -> None:
    """Check and list all jobs now. The sweeper would come to each batch only in its turn."""
    (jobs,) = BasicSweeper.split_arguments(loader.swept_overrides(master_config), None)
    for overrides in jobs:
        loader.load_sweep_config(master_config, overrides)


class _SweepJob:
    """The function that a launcher calls for each job.

    It stores the sweep's command for `resume=`, so only a sweep that has passed its checks does.
    """

    def __init__(self, folder: Path, command: dict[str, Any]) -> None:
        self.folder = folder
        self.command = command

    def __call__(self, config: DictConfig) -> float | None:
        self.store_command()
        return run_sweep_job(config)

    def store_command(self) -> None:
        store_command(self.folder, self.command)


def sweep_dir_override(folder: Path) -> str:
    return f"hydra.sweep.dir={hydra_value(folder)}".replace("${", "\\${")
