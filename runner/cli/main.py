"""The `marl-run` command."""

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig

from runner.cli.arguments import parse
from runner.cli.explain import one_line
from runner.cli.help import help_text
from runner.cli.job import run_job
from runner.cli.own_folder import search_path
from runner.cli.resume import is_resume, read_changes, resume
from runner.cli.sweep import SweepLoader, commands_of, place, sweep
from runner.core.errors import InputError, RunError, report
from runner.reporting.terminal import plain_console

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    stops = signal.SIGINT, signal.SIGTERM
    previous = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    try:
        _dispatch(parse(sys.argv[1:] if argv is None else argv))
    except HydraException as error:
        return report(InputError(one_line(str(error))))
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        return report(error)
    finally:
        GlobalHydra.instance().clear()
        for stop, handler in previous.items():
            signal.signal(stop, handler)
    return 0


def run_from_python(overrides: Sequence[str], config_dir: str | Path | None) -> Path:
    """One run, or its resume. Returns its folder. The caller may be in a Hydra app of its own."""
    if threading.current_thread() is not threading.main_thread():
        raise InputError("runner.run needs the main thread, for signals. Use a process instead.")
    if flags := [own for own in overrides if not isinstance(own, str) or own.startswith("-")]:
        raise InputError(
            f"runner.run takes texts KEY=VALUE, not {flags[0]}. To sweep, call it in a loop."
        )
    lines = parse(overrides).overrides
    theirs = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    try:
        if not any(map(is_resume, lines)):
            return _run_alone(_start_hydra(config_dir), "config", lines)
        folder, changes = read_changes(lines)
        resume(folder, changes)
        return folder.resolve()
    except HydraException as error:
        raise InputError(one_line(str(error))) from None
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = theirs


def _dispatch(arguments: argparse.Namespace) -> None:
    hydra = _start_hydra(arguments.config_dir)
    name, overrides = arguments.config_name, arguments.overrides
    if arguments.help:
        plain_console().print(help_text(hydra.config_loader), soft_wrap=True)  # for `| head` too
    elif arguments.version:
        print(f"marl-run {metadata.version('marl-runner')}")
    elif any(map(is_resume, overrides)):
        if arguments.multirun or arguments.cfg or arguments.info:
            raise InputError("resume= takes no flags. The run's config is its config.yaml.")
        folder, changes = read_changes(overrides)
        if commands_of(folder):
            _resume_sweep(folder.resolve(), [line for line in overrides if not is_resume(line)])
        else:
            resume(folder, changes)
    elif arguments.cfg:
        hydra.show_cfg(name, overrides, arguments.cfg, arguments.package, arguments.resolve)
    elif arguments.info:
        hydra.show_info(arguments.info, name, overrides)
    elif _is_sweep(hydra, arguments):
        sweep(hydra, name, overrides, arguments.config_dir)
    else:
        _run_alone(hydra, name, overrides)


def _resume_sweep(folder: Path, changes: list[str]) -> None:
    """The same as each of its commands, with `hydra.sweep.dir` set to its folder."""
    if others := [line for line in changes if not line.lstrip("+").startswith("hydra")]:
        raise InputError(
            f"{others[0]} would make other jobs of this sweep. Resume each job's folder with it."
        )
    commands, failure = commands_of(folder), None
    if any(command["search"] for command in commands):
        raise InputError(
            f"resume={folder} is a search, which would begin anew. Resume a trial's own folder, or "
            "add trials to a stored study with the first command."
        )
    for command in commands:
        home, config_dir = Path(command["working_folder"]), command["config_dir"]
        lines, failure = [*command["overrides"], *changes, place(folder)], None
        GlobalHydra.instance().clear()
        with contextlib.chdir(home if home.is_dir() else Path.cwd()):
            try:
                sweep(_start_hydra(config_dir), command["config_name"], lines, config_dir)
            except RunError as error:  # the last command's table has all jobs
                failure = error
    if failure:
        raise failure


def _is_sweep(hydra: Hydra, arguments: argparse.Namespace) -> bool:
    """To ask Hydra takes a whole composition, and only a study sets the mode in a file."""
    name, overrides = arguments.config_name, arguments.overrides
    may_be = arguments.config_dir is not None or any(
        "hydra.mode" in line or "experiment=" in line for line in overrides
    )
    return arguments.multirun or (may_be and hydra.get_mode(name, overrides) == RunMode.MULTIRUN)


def _run_alone(hydra: Hydra, name: str, overrides: list[str]) -> Path:
    """Hydra would put a line of its own before the message of an error that passes through it."""
    errors = []

    def job(config: DictConfig) -> None:
        try:
            run_job(config)
        except Exception as error:
            errors.append(error)

    try:
        done = hydra.run(name, job, overrides)
    except OSError as error:  # Hydra makes the folder
        raise InputError(
            f"Cannot make {error.filename}: {error.strerror}. Set hydra.run.dir."
        ) from None
    if errors:
        raise errors[0]
    assert done.hydra_cfg is not None
    return Path(done.hydra_cfg.hydra.runtime.output_dir)


def _start_hydra(config_dir: str | Path | None) -> Hydra:
    hydra = Hydra("marl-run", SweepLoader(search_path(config_dir)))
    GlobalHydra.instance().initialize(hydra)
    return hydra
