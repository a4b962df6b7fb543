"""Runs one Hydra job, alone or in a sweep: from a composed config to a finished run."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import OmegaConfBaseException

from runner.cli.explain import one_line
from runner.cli.interpolations import limited_interpolations
from runner.cli.launchers import is_on_ray
from runner.cli.loader import first_policy_origin, key_of, typed_overrides
from runner.cli.naming import run_label
from runner.config.imports import add_cwd_to_import_path, without_garbage_collection
from runner.core.errors import InputError, TargetMissedError, exit_as_error
from runner.core.files import writing
from runner.core.trees import flattened
from runner.engine.interrupts import stoppable
from runner.state.migrations import migrate_config
from runner.storage.run_folder import RunFolder

if TYPE_CHECKING:
    from runner.engine.experiment import Experiment


def run_job(config: DictConfig) -> float | None:
    """Start a new run, and return its objective."""
    hydra = HydraConfig.get()
    with stoppable():
        try:
            with exit_as_error():
                experiment = build_experiment(config, hydra)
        except BaseException:
            with suppress(OSError):
                Path(hydra.runtime.output_dir).rmdir()  # Hydra has made it; it stays if not empty
            raise
        with exit_as_error(), closing(experiment):
            if hydra.mode == RunMode.RUN and not experiment.uses_default_team:
                _drop_team_from_folder_name(hydra, experiment.config)
            folder = RunFolder(Path(hydra.runtime.output_dir))
            with folder.lock():
                folder.check_free()
                with writing(folder.shown):
                    _save_hydra_files(config, hydra, folder.path / ".hydra")
                with carrying_out(experiment, folder):
                    return experiment.start(folder)


@contextmanager
def carrying_out(experiment: "Experiment", folder: RunFolder) -> Iterator[None]:
    """Close the experiment after the block, which runs it.

    The user's code still runs after the summary is written: in a flow's `conclude`, and in the
    `close` of games and teams. If it fails there, so has the run.
    """
    path = folder.path / "summary.json"
    before = path.read_bytes() if path.exists() else None  # a refused resume leaves it as it is
    try:
        with exit_as_error(), closing(experiment):
            yield
    except TargetMissedError:
        raise
    except Exception:
        with suppress(OSError):  # a full disk must not hide the error
            if path.exists() and path.read_bytes() != before:
                folder.write_summary(folder.read_summary() | {"status": "failed"})
        raise


def _save_hydra_files(config: DictConfig, hydra: Any, path: Path) -> None:
    """Write `.hydra/`. Hydra would do so before the folder is known to hold no other run."""
    path.mkdir(exist_ok=True)
    OmegaConf.save(config, path / "config.yaml")
    OmegaConf.save(OmegaConf.create({"hydra": hydra}), path / "hydra.yaml")
    OmegaConf.save(hydra.overrides.task, path / "overrides.yaml")


def _drop_team_from_folder_name(hydra: Any, config: Mapping[str, Any]) -> None:
    """Rename the run's empty folder, which Hydra has made before the game's teams were known."""
    path = Path(hydra.runtime.output_dir)
    is_named_by_label = "override_dirname" in str(hydra.run._get_node("dir"))
    is_named_in_config = any(path.name in str(value) for value in flattened(config).values())
    is_in_use = is_named_in_config or hydra.callbacks or hydra.job.chdir or any(path.iterdir())
    if is_in_use or not is_named_by_label:
        return
    label = run_label(hydra.runtime.choices, typed_overrides(hydra), with_team=False)
    new_path = path.with_name(path.name.replace(hydra.job.override_dirname, label))
    path.rmdir()
    new_path.mkdir(exist_ok=True)
    with read_write(hydra.job), read_write(hydra.runtime):
        hydra.job.override_dirname = label
        hydra.runtime.output_dir = str(new_path)


def plain_config(config: DictConfig) -> dict[str, Any]:
    """The config as plain data, with its interpolations resolved.

    It is migrated too, since a user's files may have been written for an earlier release.
    """
    try:
        with limited_interpolations():
            plain: Any = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        raise InputError(one_line(str(error))) from None
    return migrate_config(plain)


def _keep_check_state_off(env: dict[str, Any], config: DictConfig, hydra: Any) -> None:
    """Turn `env.check_state` off for a policy that was trained in this game without it.

    The check could leave an entry in the observations that the policy has no inputs for.
    """
    if "env.check_state" in map(key_of, typed_overrides(hydra)):
        return
    with suppress(InputError):  # the team that loads the policy will report it
        trained_in = (first_policy_origin(config) or {}).get("env") or {}
        if trained_in.get("id") == env.get("id") and trained_in.get("check_state") is False:
            env["check_state"] = False


def build_experiment(config: DictConfig, hydra: Any) -> "Experiment":
    plain = plain_config(config)
    add_cwd_to_import_path()
    if plain.get("env", {}).get("check_state"):
        _keep_check_state_off(plain["env"], config, hydra)
    with without_garbage_collection():
        from runner.engine.experiment import Composition, Experiment  # only now: it imports torch

    tuned = {}
    tuned_keys = {}
    for section, keys_by_file in hydra.runtime.tuned.items():
        tuned[section] = list(keys_by_file)
        tuned_keys[section] = sorted({key for keys in keys_by_file.values() for key in keys})
    settings = _main_settings(plain, hydra)
    composition = Composition(
        game=settings.get("env"),
        tuned=tuned,
        typed=typed_overrides(hydra),
        settings=settings,
        launched=is_on_ray(hydra),
        tuned_keys=tuned_keys,
        in_sweep=hydra.mode == RunMode.MULTIRUN,
    )
    return Experiment(plain, composition)


def _main_settings(config: Mapping[str, Any], hydra: Any) -> dict[str, Any]:
    """The seed, the options of the game, the teams and the flow, and the keys that were typed."""
    settings = {"seed": config.get("seed")}
    for choice, option in hydra.runtime.choices.items():
        if option and (choice in ("env", "team", "flow") or choice.startswith("team@")):
            settings[choice] = option
    values = flattened(config)
    for override in typed_overrides(hydra):
        key = key_of(override)
        typed_value = override.partition("=")[2]
        settings.setdefault(key, values.get(key, typed_value))
    return settings
