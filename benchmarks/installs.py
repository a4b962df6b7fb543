"""Installs the last commit in new environments, and runs it from an empty folder.

python benchmarks/installs.py [--lowest] [--tests] [--uv] PYTHON [PYTHON ...]

Each Python gets a git URL with no extras, and a built wheel with all. Both run the main job, game
workers, a hosted team and a report. The second also runs a joblib sweep and an Optuna search. Ray
is imported, but not started. The installer picks all versions, but that pip is held to the torch
of constraints.txt.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from itertools import product
from pathlib import Path

from command import ROOT, execute

SHORT = "flow.steps=64 flow.best_episodes=0 flow.test_every=0"
COMMANDS = (
    "marl-run --help",
    "marl-run env=tag team=mappo team@blue=dqn flow.steps=20000 flow.test_every=0 "
    "flow.video=true hydra.run.dir=run",
    f"marl-run env=cartpole team=ippo team.rollout=4 flow.workers=2 team.host=process {SHORT}",
    "marl-report run --out report",
)
WITH_EXTRAS = (
    f"marl-run -m env=kuhn,foraging hydra/launcher=joblib {SHORT}",
    f"marl-run -m env=matrix team=ippo team.lr=interval(1e-4,1e-2) {SHORT} hydra/sweeper=optuna "
    "hydra.sweeper.n_trials=2 hydra.sweeper.storage=sqlite:///study.db hydra.sweeper.study_name=a",
    "python -c 'import runner.flows.distributed'",
    "marl-export run --team red",
)
# Of `make test`, those that lean most on other packages or on Python's own workings.
TESTS = (
    "cli/test_bad_input.py",
    "cli/test_composition.py",
    "cli/test_main.py",
    "cli/test_ray_launcher.py",
    "cli/test_sweep.py",
    "comparison",
    "config",
    "core/test_annotations.py",
    "engine/test_videos_and_boards.py",
    "flows/test_every_flow.py",
    "games/adapters",
    "games/compiled/test_game.py",
    "learn/test_subclasses.py",
    "nets",
    "parallel",
    "populations/test_exploitability.py",
    "populations/test_solvers.py",
    "reporting",
    "storage",
)


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("pythons", nargs="+", metavar="PYTHON")
    add("--lowest", action="store_true", help="each dependency at its lower bound; for Python 3.11")
    add("--tests", action="store_true", help="also run a sample of the tests, with all extras")
    add("--uv", action="store_true", help="install with uv, which shares one copy of torch")
    return parser.parse_args()


def pins(clone: Path, arguments: argparse.Namespace) -> list[str]:
    """The lines of a constraints file."""
    if arguments.lowest:
        project = tomllib.loads((clone / "pyproject.toml").read_text())["project"]
        requirements = list(project["dependencies"])
        for extra, packages in project["optional-dependencies"].items():
            if extra not in ("all", "dev"):
                requirements += packages
        return [re.sub(r"(\[.*\])?>=", "==", line, count=1) for line in requirements]
    if arguments.uv:
        return []
    return re.findall(r"^torch==.*", (clone / "constraints.txt").read_text(), re.M)


def try_out(python: str, clone: Path, extras: bool, arguments: argparse.Namespace) -> str:
    """Install and run in a new virtual environment. Returns what has passed, or raises."""
    if extras:
        wheel = next((clone / "dist").glob("*.whl"))
        packages = [f"marl-runner[all] @ {wheel.as_uri()}", "pytest", "hypothesis"]
    else:
        packages = [f"marl-runner @ git+file://localhost{ROOT}"]  # old pips need a host
    with tempfile.TemporaryDirectory() as scratch:
        tools = Path(scratch, "venv", "bin")
        execute([python, "-m", "venv", str(tools.parent)])
        constraints = Path(scratch, "constraints.txt")
        constraints.write_text("\n".join(pins(clone, arguments)))
        if arguments.uv:
            install = ["uv", "pip", "install", "--python", str(tools / "python")]
        else:
            install = [str(tools / "pip"), "install"]
        execute([*install, "-c", str(constraints), *packages], Path(scratch))

        empty = Path(scratch, "empty")
        empty.mkdir()
        commands = COMMANDS + WITH_EXTRAS if extras else COMMANDS
        for command in commands:
            program, *words = shlex.split(command)
            try:
                execute([str(tools / program), *words], empty)
            except RuntimeError as error:
                raise RuntimeError(f"{command}\n{error}") from None
        passed = f"{len(commands)} commands ran"
        if extras and arguments.tests:
            passed += f"; tests: {run_tests(tools, clone)}"
        return passed


def run_tests(tools: Path, clone: Path) -> str:
    """The last line of pytest's output. If a test fails, all of it is raised."""
    pytest = [tools / "pytest", "-q", "--tb=short", "--disable-warnings", "-m", "not more"]
    paths = [f"tests/{path}" for path in TESTS]
    result = subprocess.run([*pytest, *paths], cwd=clone, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stdout + result.stderr)
    return result.stdout.splitlines()[-1]


def main() -> int:
    arguments = read_arguments()
    os.environ.pop("PYTHONPATH", None)  # it could stand in for what is installed
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch)
        execute(["git", "clone", str(ROOT), scratch])
        execute([sys.executable, "-m", "build", "--wheel", scratch])
        shutil.rmtree(clone / "runner")  # so that the tests import the installed package
        for python, extras in product(arguments.pythons, (False, True)):
            try:
                status = try_out(python, clone, extras, arguments)
            except RuntimeError as error:
                status = f"FAILED: {error}"
                failures += 1
            print(f"{python}, {'all' if extras else 'no'} extras: {status}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
