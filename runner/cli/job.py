"""One job of Hydra's, alone or in a sweep: from a composed config to a finished run."""

import copy
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from runner.cli.explain import one_line
from runner.cli.loader import TUNED, Loader, typed
from runner.core.errors import InputError, RunError, report
from runner.core.imports import lasting
from runner.storage.run_folder import RunFolder

if TYPE_CHECKING:
    from runner.flows.experiment import Experiment


def run_job(config: DictConfig) -> float | None:
    hydra = HydraConfig.get()
    path = Path(hydra.runtime.output_dir)
    try:
        experiment = _experiment(config, hydra)
    except BaseException:
        with suppress(OSError):
            path.rmdir()  # Hydra has made it, unless it has something in it
        raise
    folder = RunFolder(path)
    with closing(experiment), folder.lock():
        folder.check_free()
        # Hydra would write these before anyone has seen whether the folder holds another run.
        (path / ".hydra").mkdir(exist_ok=True)
        OmegaConf.save(config, path / ".hydra" / "config.yaml")
        OmegaConf.save(OmegaConf.create({"hydra": hydra}), path / ".hydra" / "hydra.yaml")
        OmegaConf.save(hydra.overrides.task, path / ".hydra" / "overrides.yaml")
        return experiment.start(folder)


def run_sweep_job(config: DictConfig) -> float | None:
    """Show a failure at once. Hydra goes on with the sweep, and raises only the first."""
    hydra = HydraConfig.get()
    print(f"\nJob {hydra.job.num}: {' '.join(typed(hydra))}", flush=True)
    try:
        return run_job(config)
    except Exception as error:
        failure = RunError(f"The sweep has failed jobs, shown above. The first is {hydra.job.num}.")
        failure.status = report(error)
        raise failure from None


class CheckingLoader(Loader):
    """A sweeper composes all jobs before it launches any, which is the moment to check them."""

    checked: frozenset[tuple[str, ...]] = frozenset()

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        config = super().load_sweep_config(master_config, sweep_overrides)
        # No seed makes a config wrong where another does not, short of being no seed at all.
        job = tuple(line for line in sweep_overrides if not line.removeprefix("seed=").isdigit())
        if job not in self.checked:
            self.checked |= {job}
            task = copy.deepcopy(config)
            HydraConfig.instance().set_config(copy.deepcopy(config))
            with open_dict(task):
                del task["hydra"]
            try:
                _experiment(task, config.hydra).close()
            except InputError as error:
                raise InputError(f"In the job {' '.join(sweep_overrides)}: {error}") from None
        return config


def find_users_modules() -> None:
    # Last, so that a user's platform.py or random.py does not take the place of Python's own.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _experiment(config: DictConfig, hydra: Any) -> "Experiment":
    try:
        plain: Any = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        raise InputError(one_line(str(error))) from None
    find_users_modules()
    with lasting():
        from runner.flows.experiment import Composition, Experiment  # only now: it imports torch

    choices = hydra.runtime.choices
    picks = [(*key.partition("@"), option) for key, option in choices.items() if option]
    tuned = {key: f"{group}/{option}" for group, _, key, option in picks if group in TUNED}
    return Experiment(plain, Composition(choices.get("env"), tuned, typed(hydra)))
