"""The config loader of a sweep, which also checks, names and lists its jobs."""

import copy
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, open_dict

from runner.cli.job import build_experiment
from runner.cli.job_process import JobProcess
from runner.cli.launchers import may_use_other_machines
from runner.cli.loader import Loader, typed_overrides
from runner.cli.naming import job_label
from runner.cli.ray_launcher import new_scratch_folder
from runner.core.errors import ExitError, InputError, exit_as_error, warn


class JobFacts(NamedTuple):
    """What is known of a job only once its game and teams have been built."""

    direction: str | None  # of its objective
    uses_default_team: bool
    warnings: list[str]  # about its unused keys


class SweepLoader(Loader):
    """Checks each job as it is composed. A sweeper composes all before it launches any."""

    check_jobs = True
    use_scratch = False  # whether each job runs in a scratch folder, as on Ray

    def __init__(self, config_search_path: ConfigSearchPath) -> None:
        super().__init__(config_search_path)
        self.checker: JobProcess | None = None  # where jobs are checked; None: in this process
        self.checked_jobs: dict[tuple[str, ...], JobFacts | None] = {}
        self.shown_warnings: set[str] = set()
        self.exit_in_check: ExitError | None = None
        self.planned_jobs: dict[str, list[str]] = {}  # the overrides of each job, by its label

    def __getstate__(self) -> dict[str, Any]:
        """Launchers send the loader to their jobs."""
        return vars(self) | {"checker": None, "planned_jobs": {}}

    @property
    def directions(self) -> set[str | None]:
        """The directions of the checked jobs' objectives."""
        return {facts.direction for facts in self.checked_jobs.values() if facts}

    def swept_overrides(self, master_config: DictConfig) -> list[Override]:
        """The sweeper's own `params`, and then the command line's overrides."""
        params = master_config.hydra.sweeper.params or {}
        overrides = [f"{key}={value}" for key, value in params.items()]
        overrides += typed_overrides(master_config.hydra)
        return OverridesParser.create(self).parse_overrides(overrides)

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        config = super().load_sweep_config(master_config, sweep_overrides)
        parsed = OverridesParser.create(self).parse_overrides(typed_overrides(master_config.hydra))
        fixed_keys = [item.get_key_element() for item in parsed if not item.is_sweep_override()]
        overrides = typed_overrides(config.hydra)
        sweep_folder = Path(master_config.hydra.sweep.dir)
        with_team = self._uses_default_team(config, sweep_overrides)
        label = job_label(
            config.hydra.runtime.choices, overrides, fixed_keys, sweep_folder, with_team
        )
        config.hydra.job.override_dirname = label
        self.planned_jobs.setdefault(label, overrides)
        if self.use_scratch:
            config.hydra.sweep.dir = new_scratch_folder()
        return config

    def _uses_default_team(self, config: DictConfig, overrides: list[str]) -> bool:
        """Check the job, if that is due, and return whether the option `team` plays in it."""
        if not self.check_jobs:  # a search's trial is taken to be like those that were checked
            return any(facts.uses_default_team for facts in self.checked_jobs.values() if facts)
        # One check serves all jobs that differ only by a valid seed.
        job = tuple(item for item in overrides if not item.removeprefix("seed=").isdigit())
        if job not in self.checked_jobs:
            self.checked_jobs[job] = self._check_job(config, overrides)
        facts = self.checked_jobs[job]
        return facts is None or facts.uses_default_team

    def _check_job(self, config: DictConfig, overrides: list[str]) -> JobFacts | None:
        """Raises if the job's config is wrong. A job that ends its process will fail by itself."""
        build = partial(_build_job, config)
        try:
            facts = self.checker.call(build) if self.checker else build()
        except InputError as error:
            raise InputError(f"In the job {' '.join(overrides)}: {error}") from None
        except ExitError as error:
            self.exit_in_check = ExitError(str(error))  # without its traceback, for pickle
            return None
        for line in facts.warnings:
            if line not in self.shown_warnings:
                self.shown_warnings.add(line)
                warn(line)
        return facts


def _build_job(config: DictConfig) -> JobFacts:
    """Build the job's experiment without running it."""
    task_config = copy.deepcopy(config)
    HydraConfig.instance().set_config(copy.deepcopy(config))
    with open_dict(task_config):
        del task_config["hydra"]
    if may_use_other_machines(config.hydra) and task_config.get("device") in ("cuda", "auto"):
        task_config.device = "cpu"  # this machine need not have the job's GPU
    with exit_as_error(), closing(build_experiment(task_config, config.hydra)) as experiment:
        return JobFacts(
            experiment.direction, experiment.uses_default_team, experiment.unused_key_warnings
        )
