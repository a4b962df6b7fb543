"""Runs `marl-run` in a process of its own, as a user would."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
COMMAND = Path(sys.executable).with_name("marl-run")
UNSEEN = 1000  # added to the seed of a test


def execute(command: list[str], folder: Path | None = None) -> tuple[str, float]:
    """What it prints, and the peak megabytes of its largest process. Or a `RuntimeError`."""
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise RuntimeError(errors.read().strip())
    return output, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def marl_run(line: str, folder: Path) -> dict[str, Any]:
    """The run's summary, with its peak memory as `megabytes` and the command's seconds as `wall`.

    If the folder holds a run, that is resumed, unless it has finished.
    """
    summary = folder / "summary.json"
    command = [str(COMMAND), *shlex.split(line), f"hydra.run.dir='{folder.resolve()}'"]
    if summary.exists():
        if (known := json.loads(summary.read_text()))["status"] == "finished":
            return known
        command = [str(COMMAND), f"resume='{folder.resolve()}'"]
    began = time.perf_counter()
    _, megabytes = execute(command, ROOT / "docs" / "examples")
    measured = {"megabytes": megabytes, "wall": time.perf_counter() - began}
    return json.loads(summary.read_text()) | measured


def evaluate(run: Path, line: str, seed: int, folder: Path) -> dict[str, Any]:
    """Each team's part of the summary, from a test of a run's last policies on unseen episodes."""
    load = shlex.quote(f"team.load='{run}'")
    return marl_run(f"flow=evaluate team=saved {load} {line} seed={seed + UNSEEN}", folder)["teams"]
