"""Runs `marl-run` in a process of its own, as a user would."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
COMMAND = Path(sys.executable).with_name("marl-run")


def marl_run(line: str, folder: Path) -> dict[str, Any]:
    """The run's summary, with its peak memory as `megabytes`. Raises `RuntimeError` if it fails."""
    command = [str(COMMAND), *shlex.split(line), f"hydra.run.dir='{folder.resolve()}'"]
    with subprocess.Popen(
        command,
        cwd=ROOT / "docs" / "examples",
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(errors.strip())
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return json.loads((folder / "summary.json").read_text()) | {"megabytes": megabytes}
