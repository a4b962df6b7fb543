"""The `marl-run` command."""

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig

from runner.cli.arguments import parse
from runner.cli.commands import exit_status
from runner.cli.config_dir import search_path
from runner.cli.explain import one_line
from runner.cli.help import help_text
from runner.cli.job import run_job
from runner.cli.loader import key_of
from runner.cli.logger_changes import is_logger_key
from runner.cli.ray_launcher import add_ray_option
from runner.cli.resume import is_resume, read_changes, resume
from runner.cli.sweep import sweep, sweep_dir_override
from runner.cli.sweep_loader import SweepLoader
from runner.cli.sweep_records import stored_commands
from runner.core.errors import InputError, RunError, WriteError
from runner.reporting.terminal import plain_console


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    previous_handlers = {}
    for signum in (signal.SIGINT, signal.SIGTERM):
        previous_handlers[signum] = signal.signal(signum, signal.default_int_handler)
    try:
        return exit_status(lambda: _dispatch(parse(argv)))
    finally:
        GlobalHydra.instance().clear()
        for signum, handler in previous_handlers.items():
            signal.signal(signum, handler)


def run_from_python(overrides: Sequence[str], config_dir: str | Path | None) -> Path:
    """Start or resume one run, and return its folder.

    The caller may be a Hydra app itself, so Hydra's global state is restored afterwards.
    """
    if threading.current_thread() is not threading.main_thread():
        raise InputError("runner.run needs the main thread, for signals. Use a process instead.")
    for override in overrides:
        if not isinstance(override, str) or override.startswith("-"):
            raise InputError(
                f"runner.run takes strings KEY=VALUE, not {override}. To sweep, call it in a loop."
            )
    overrides = parse(overrides).overrides
    callers_hydra = GlobalHydra.instance().hydra
    callers_config = HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    try:
        with _hydra_errors_as_input_errors():
            if not any(map(is_resume, overrides)):
                return _run_single(_start_hydra(config_dir), "config", overrides)
            folder, changes = read_changes(overrides)
            resume(folder, changes, config_dir=config_dir)
            return folder.resolve()
    finally:
        GlobalHydra.instance().hydra = callers_hydra
        HydraConfig.instance().cfg = callers_config


@contextlib.contextmanager
def _hydra_errors_as_input_errors() -> Iterator[None]:
    try:
        yield
    except HydraException as error:
        raise InputError(one_line(str(error))) from None


@_hydra_errors_as_input_errors()
def _dispatch(arguments: argparse.Namespace) -> None:
    hydra = _start_hydra(arguments.config_dir)
    config_name = arguments.config_name
    overrides = arguments.overrides
    if arguments.help:
        plain_console().print(help_text(hydra.config_loader), soft_wrap=True)  # for `| head` too
    elif arguments.version:
        print(f"marl-run {metadata.version('marl-runner')}")
    elif any(map(is_resume, overrides)):
        _resume_run_or_sweep(arguments)
    elif arguments.cfg:
        _show_config(hydra, arguments)
    elif arguments.info:
        hydra.show_info(arguments.info, config_name, overrides)
    elif _is_sweep(hydra, arguments):
        sweep(hydra, config_name, overrides, arguments.config_dir)
    else:
        _run_single(hydra, config_name, overrides)
    sys.stdout.flush()  # so that a full disk is reported


def _show_config(hydra: Hydra, arguments: argparse.Namespace) -> None:
    overrides = arguments.overrides
    for override in OverridesParser.create().parse_overrides(overrides):
        if arguments.multirun and override.is_sweep_override():
            raise InputError(
                f"{override.input_line} has several values, but --cfg shows one run. Give it one."
            )
    hydra.show_cfg(
        arguments.config_name, overrides, arguments.cfg, arguments.package, arguments.resolve
    )


def _resume_run_or_sweep(arguments: argparse.Namespace) -> None:
    if arguments.multirun or arguments.cfg or arguments.info:
        raise InputError("resume= takes no flags. The run's config is its config.yaml.")
    folder, changes = read_changes(arguments.overrides)
    if stored_commands(folder):
        others = [override for override in arguments.overrides if not is_resume(override)]
        _resume_sweep(folder.resolve(), others)
    else:
        resume(folder, changes, config_dir=arguments.config_dir)


def _resume_sweep(folder: Path, new_overrides: list[str]) -> None:
    """Repeat each of the sweep's stored commands, with `hydra.sweep.dir` set to its folder."""
    for override in new_overrides:
        if not (key_of(override).startswith("hydra") or is_logger_key(key_of(override))):
            raise InputError(
                f"{override} would make other jobs of this sweep. Resume each job's folder with it."
            )
    commands = stored_commands(folder)
    if any(command["search"] for command in commands):
        raise InputError(
            f"resume={folder} is a search, which would start over. Resume a trial's own folder, or "
            "add trials to a stored study with the first command."
        )
    failure = None
    for command in commands:
        failure = None  # only the last command's counts, since its table has all jobs
        working_folder = Path(command["working_folder"])
        config_dir = command["config_dir"]
        old_overrides = command["overrides"]
        if "logger" in map(key_of, new_overrides):  # it has no use for the old logger's keys
            old_overrides = [item for item in old_overrides if not is_logger_key(key_of(item))]
        overrides = [*old_overrides, *new_overrides, sweep_dir_override(folder)]
        GlobalHydra.instance().clear()
        with contextlib.chdir(working_folder if working_folder.is_dir() else Path.cwd()):
            try:
                sweep(_start_hydra(config_dir), command["config_name"], overrides, config_dir)
            except WriteError:
                raise
            except RunError as error:
                failure = error
    if failure:
        raise failure


def _is_sweep(hydra: Hydra, arguments: argparse.Namespace) -> bool:
    """Whether `-m` or the config's `hydra.mode` asks for a sweep.

    Hydra composes the whole config to find the mode, so it is asked only where that may be set.
    """
    if arguments.multirun:
        return True
    may_set_mode = arguments.config_dir is not None or any(
        "hydra.mode" in override or "experiment=" in override for override in arguments.overrides
    )
    if not may_set_mode:
        return False
    return hydra.get_mode(arguments.config_name, arguments.overrides) == RunMode.MULTIRUN


def _run_single(hydra: Hydra, config_name: str, overrides: list[str]) -> Path:
    """Run one job, and return its folder.

    The job's error is raised outside Hydra, which would put a line of its own before the message.
    """
    errors = []
    folders = []

    def job(config: DictConfig) -> None:
        try:
            run_job(config)
            folders.append(Path(HydraConfig.get().runtime.output_dir))
        except Exception as error:
            errors.append(error)

    try:
        hydra.run(config_name, job, overrides)
    except OSError as error:  # Hydra makes the folder
        if write_error := WriteError.behind(error, error.filename):
            raise write_error from None
        raise InputError(
            f"Cannot make {error.filename}: {error.strerror}. Set hydra.run.dir."
        ) from None
    if errors:
        raise errors[0]
    return folders[0]


def _start_hydra(config_dir: str | Path | None) -> Hydra:
    hydra = Hydra("marl-run", SweepLoader(search_path(config_dir)))
    GlobalHydra.instance().initialize(hydra)
    add_ray_option()
    return hydra
