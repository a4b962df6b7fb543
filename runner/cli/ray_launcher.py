"""`hydra/launcher=ray`: each job of a sweep is a Ray task, whose folder is synced to the sweep's.

The package hydra-ray-launcher is not used, because it holds cloudpickle at a version that cannot
pickle a class on Python 3.14. Its config is kept, so that files written for it go on working.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, run_job, setup_globals
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict

from runner.cli.parallel_job import parallel_job
from runner.cli.sweep_job import run_sweep_job
from runner.core.errors import InputError
from runner.parallel.cluster.connection import Cluster

# Hydra takes a launcher only under a name that begins with `hydra_plugins`.
TARGET = "hydra_plugins.hydra_ray_launcher.ray_launcher.RayLauncher"


@dataclass
class RayOptions:
    init: dict[str, Any] = field(default_factory=lambda: {"address": None})  # overrides `cluster`
    remote: dict[str, Any] = field(default_factory=dict)  # of each job's task, such as `num_cpus`


@dataclass
class RayLauncherConfig:
    _target_: str = TARGET
    ray: RayOptions = field(default_factory=RayOptions)


def add_ray_option() -> None:
    """Offer `ray` in the group `hydra/launcher`.

    It is no YAML file, since Hydra would warn of that wherever hydra-ray-launcher is installed.
    """
    ConfigStore.instance().store("ray", RayLauncherConfig, "hydra/launcher", provider="marl-run")


class RayLauncher(Launcher):
    """Runs a sweeper's batch of jobs on the Ray that `ray_job` has connected to."""

    def __init__(self, ray: DictConfig) -> None:
        self.task_options: Any = OmegaConf.to_container(ray.remote, resolve=True)

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.context = hydra_context
        self.job = task_function
        self.master_config = config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from runner.parallel.cluster.remote import run_tasks  # only now, as it imports Ray

        Path(self.master_config.hydra.sweep.dir).mkdir(parents=True, exist_ok=True)
        loader = self.context.config_loader
        tasks = []
        for number, overrides in enumerate(job_overrides, start=initial_job_idx):
            config = loader.load_sweep_config(self.master_config, list(overrides))
            with open_dict(config):
                config.hydra.job.num = number
                config.hydra.job.id = f"job_id_for_{number}"
            tasks.append((self.job, config, self.context, Singleton.get_state()))
        return run_tasks(_run_job, tasks, self.task_options)


def _run_job(
    job: TaskFunction, config: DictConfig, context: HydraContext, hydra_state: Any
) -> JobReturn:
    """Run a job in a worker of Ray's, which first gets the global state of Hydra."""
    setup_globals()
    Singleton.set_state(hydra_state)
    HydraConfig.instance().set_config(config)
    return run_job(job, config, "hydra.sweep.dir", "hydra.sweep.subdir", context)


def new_scratch_folder() -> str:
    """A path that stands in for the sweep's folder for one job, on whichever node it runs."""
    return f"/tmp/marl-run-{uuid.uuid4().hex}"


class RayJob:
    """Runs a job in a scratch folder of its node, which is copied to the sweep's as it changes."""

    def __init__(
        self, cluster: Cluster, folder: Path, cpus: float, before_job: Callable[[], None]
    ) -> None:
        from runner.parallel.cluster.folder_sync import FolderSync  # only now, as it imports Ray

        self.cluster = cluster
        self.folder_sync = FolderSync(folder, before_job)
        self.cpus = cpus
        self.folder = folder

    def __getstate__(self) -> dict[str, Any]:
        """Send users' source files in place of the connection.

        They are read only now, when the checks have imported every file that a job names.
        """
        return vars(self) | {"cluster": None, "sources": self.cluster.sources}

    def __call__(self, config: DictConfig) -> float | None:
        sources = vars(self)["sources"]  # from `__getstate__`
        hydra = HydraConfig.get()
        job_folder = Path(hydra.runtime.output_dir)
        scratch = Path(hydra.sweep.dir).resolve()
        with (
            sources.in_place(),
            self.folder_sync.mirroring(scratch, job_folder.relative_to(scratch)),
            parallel_job(hydra.job.num, int(self.cpus), (str(scratch), str(self.folder))),
        ):
            return run_sweep_job(config)


@contextmanager
def ray_job(
    master_config: DictConfig, folder: Path, before_job: Callable[[], None]
) -> Iterator[RayJob]:
    """Connect to Ray, and yield the function that `RayLauncher` is to launch.

    `before_job` is called on this machine before each job.
    """
    settings: Any = OmegaConf.to_container(master_config.hydra.launcher.ray, resolve=True)
    address = settings["init"].pop("address", None) or master_config.cluster
    if settings["init"]:
        raise InputError(
            f"hydra.launcher.ray.init.{next(iter(settings['init']))} would have no effect. Start "
            "a cluster with `ray start`, and give its address as cluster=HOST:PORT."
        )
    remote = settings["remote"]
    cpus = remote.get("num_cpus", 1)
    resources = {"CPU": cpus, "GPU": remote.get("num_gpus", 0), **remote.get("resources", {})}
    Plugins.instance().class_name_to_class[TARGET] = RayLauncher
    with closing(Cluster(address, "hydra/launcher=ray")) as cluster:
        cluster.check_node("hydra.launcher.ray.remote", **resources)
        yield RayJob(cluster, folder, cpus, before_job)
