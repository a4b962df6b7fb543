"""Tells which launcher a sweep uses. `hydra` is that section of the sweep's config."""

from typing import Any

from runner.config.limits import cores


def _launcher_class(hydra: Any) -> str:
    return str(hydra.launcher._target_).rpartition(".")[2]


def is_on_ray(hydra: Any) -> bool:
    return _launcher_class(hydra) == "RayLauncher"


def is_joblib(hydra: Any) -> bool:
    return _launcher_class(hydra) == "JoblibLauncher"


def is_local(hydra: Any) -> bool:
    """Whether `local_launcher.py` stands in for the launcher."""
    if _launcher_class(hydra) == "BasicLauncher":
        return not hydra.callbacks  # with this launcher, one callback object sees all jobs
    return is_joblib(hydra)


def may_use_other_machines(hydra: Any) -> bool:
    """Whether it is not Hydra's basic launcher, joblib's, or the local one of submitit."""
    return _launcher_class(hydra) not in ("BasicLauncher", "JoblibLauncher", "LocalLauncher")


def jobs_at_once(hydra: Any) -> int:
    """How many jobs the basic launcher or joblib's runs at the same time."""
    if not is_joblib(hydra):
        return 1
    n_jobs = hydra.launcher.n_jobs
    if n_jobs <= 0:  # to joblib, -1 is all cores, -2 all but one, and so on
        n_jobs = cores() + 1 + n_jobs
    return max(n_jobs, 1)
