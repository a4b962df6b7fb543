"""One job of a sweep, in whichever process its launcher picks."""

import io
import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from runner.cli.job import build_experiment, run_job
from runner.cli.loader import typed
from runner.cli.resume import can_change
from runner.core.errors import InputError, RunnerError, TargetMissedError, report
from runner.core.files import write_json
from runner.core.limits import cores, sharing_cores
from runner.core.trees import flattened
from runner.storage.run_folder import RunFolder

JOB = "job.json"


def run_sweep_job(config: DictConfig) -> float | None:
    """The objective. A failure is shown at once, and noted in the folder rather than raised."""
    hydra = HydraConfig.get()
    folder, lines = RunFolder(Path(hydra.runtime.output_dir)), typed(hydra)
    note, record = folder.path / JOB, {"number": hydra.job.num, "overrides": lines}
    with _launched(hydra):
        print(f"\nJob {hydra.job.num}: {' '.join(lines)}", flush=True)
        before = json.loads(note.read_bytes())["status"] if note.exists() else None
        value, status = None, 0
        try:
            write_json(note, record | {"status": None if before != 0 else 0})
            if (folder.path / "config.yaml").exists():
                value = _go_on(config, hydra, folder, finished=before == 0)
            else:
                value = run_job(config)
        except Exception as error:
            status = report(error)
            _log(folder, error)
        write_json(note, record | {"status": status})
    return value


def _go_on(config: DictConfig, hydra: Any, folder: RunFolder, finished: bool) -> float | None:
    with folder.lock(), closing(build_experiment(config, hydra, folder)) as experiment:
        then, now = flattened(folder.read()[0]), flattened(experiment.config)
        changed = [key for key in {**then, **now} if then.get(key) != now.get(key)]
        if fixed := [key for key in changed if not can_change(key)]:
            raise InputError(
                f"{folder.shown} holds a run with another {fixed[0]}. Set a new hydra.sweep.dir."
            )
        if not finished or any(key.startswith("flow.") for key in changed):
            return experiment.resume(folder, changed, anew=True)
    print("Skipped: it had finished.")
    summary = json.loads((folder.path / "summary.json").read_bytes())
    return (summary["objective"] or {}).get("last")


def _log(folder: RunFolder, error: Exception) -> None:
    """A run logs its own failure, but it may not have got that far."""
    if not isinstance(error, TargetMissedError):
        text = "".join(traceback.format_exception(error))
        text = f"Failed: {error}\n" if isinstance(error, RunnerError) else text
        path = folder.path / "run.log"
        with suppress(OSError), path.open("a+", encoding="utf-8") as log:
            log.seek(0)
            if text.splitlines()[-1] not in log.read():
                log.write(text)


@contextmanager
def _launched(hydra: Any) -> Iterator[None]:
    """Jobs that run at once share the cores and the terminal."""
    if "joblib" not in hydra.launcher._target_:
        yield
        return
    jobs = hydra.launcher.n_jobs
    with (
        sharing_cores(jobs if jobs > 0 else cores() + 1 + jobs),
        redirect_stdout(_Prefixed(sys.stdout, f"[{hydra.job.num}] ")),
        redirect_stderr(_Prefixed(sys.stderr, f"[{hydra.job.num}] ")),
    ):
        yield


class _Prefixed(io.TextIOBase):
    """Passes on whole lines. As it is no terminal, a run shows plain progress."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO, prefix: str) -> None:
        self.stream, self.prefix, self.rest = stream, prefix, ""

    def write(self, text: str) -> int:
        *lines, self.rest = (self.rest + text).split("\n")
        self.stream.write("".join(f"{self.prefix}{own.rstrip()}\n" for own in lines if own.strip()))
        self.stream.flush()
        return len(text)

    def fileno(self) -> int:
        return self.stream.fileno()
