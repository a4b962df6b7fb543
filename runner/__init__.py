"""Multi-agent reinforcement learning experiments. These names are the public API."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.config.needs import Need
from runner.config.schedules import Schedule
from runner.core.callback import Callback, FinishedTest
from runner.core.clock import Clock, Trigger
from runner.core.context import Context
from runner.core.entities import Entities
from runner.core.errors import InputError, RunError, TargetMissedError
from runner.core.logger import Logger, RunInfo
from runner.core.padded import PaddedGraph, PaddedSequence
from runner.core.protocols import Choice, Decisions, Event, Game, Learner, Policy, Team
from runner.core.spec import Group, Spec
from runner.core.view import Move, Outcome, View
from runner.data.ledger import Ledger
from runner.data.recordings import Episode, read_recording
from runner.games.compiled.game import CompiledGame

__all__ = [
    "Callback",
    "Choice",
    "Clock",
    "CompiledGame",
    "Context",
    "Decisions",
    "Entities",
    "Episode",
    "Event",
    "FinishedTest",
    "Game",
    "Group",
    "InputError",
    "Learner",
    "Ledger",
    "Logger",
    "Move",
    "Need",
    "Outcome",
    "PaddedGraph",
    "PaddedSequence",
    "Policy",
    "Result",
    "RunError",
    "RunInfo",
    "Schedule",
    "Spec",
    "TargetMissedError",
    "Team",
    "Trigger",
    "View",
    "check_game",
    "check_team",
    "load_policy",
    "load_recording",
    "pettingzoo_env",
    "run",
]


@dataclass(frozen=True)
class Result:
    """A finished run: its folder and its summary."""

    folder: Path
    summary: dict[str, Any]  # its summary.json


def run(*overrides: str, config_dir: str | Path | None = None) -> Result:
    """Run `marl-run` with these arguments, such as `"env=tag"` or `"resume=outputs/RUN"`.

    Raises `InputError` where the command exits with 2, and `TargetMissedError` for 3. A run that
    fails raises `RunError`, or the error of your own code.
    """
    from runner.cli.main import run_from_python  # deferred, because it imports Hydra
    from runner.storage.run_folder import RunFolder

    folder = run_from_python(overrides, config_dir)
    return Result(folder, RunFolder(folder).read_summary())


def load_policy(
    path: str | Path,
    team: str | None = None,
    pick: str = "last",
    seed: int = 0,
    *,
    strict: bool = False,
) -> Any:
    """Load a stored policy, which plays from a game's raw observations.

    - `path`: a run folder, or a policy file.
    - `team`: whose policy to take from a run of several teams.
    - `pick`: `"last"` or `"best"`, among a run's policies.
    - `seed`: of the generator from which the policy samples.
    - `strict`: whether an id that is not one of its agents is an error, or is ignored.

    The policy has `act`, `reset`, `new_episode`, `probabilities`, `q_values` and `values`. A `team`
    or a `pick` that has no effect, as beside a policy file, gets a warning.
    """
    from runner.inference.standalone import StandalonePolicy  # deferred, to keep the import fast

    return StandalonePolicy(path, team, pick, seed, strict)


def load_recording(path: str | Path, team: str | None = None) -> Iterator[Episode]:
    """One team's recorded episodes. `path` is a run folder, a team's folder in it, or a file."""
    chunks = read_recording(str(path), team)
    return (episode for chunk in chunks for episode in chunk.episodes())


def pettingzoo_env(name: str, *, config_dir: str | Path | None = None, **keys: Any) -> Any:
    """The batched game `env=name`, with `keys` in place of its defaults, as a PettingZoo game.

    `name` may be an option in `config_dir`, or a `module:Class` of your own.
    It is an `AECEnv` if the game is turn-based, and otherwise a `ParallelEnv`.
    """
    from runner.cli.pettingzoo_env import export  # deferred, because it imports Hydra

    return export(name, config_dir, keys)


def check_game(game: Any, /, *, config_dir: str | Path | None = None, **keys: Any) -> None:
    """Play a game at random, and raise an `InputError` that names its first fault, if it has one.

    `game` is a class or a function that makes a batched, PettingZoo or Gymnasium game, its
    `"module:Name"`, an option of `env`, or a PettingZoo or Gymnasium game itself. `keys` are its
    parameters, and keys of every game such as `max_steps`.
    """
    from runner.cli import checks  # deferred, because it imports Hydra and torch

    checks.check_game(game, keys, config_dir)


def check_team(
    team: Any,
    /,
    *,
    option: str | None = None,
    game: Any = None,
    game_keys: Mapping[str, Any] | None = None,
    seat: str | None = None,
    steps: int = 16_000,
    config_dir: str | Path | None = None,
    **keys: Any,
) -> None:
    """Train, store and resume a team, and raise an `InputError` that names its first fault, if any.

    `team` is a class, a function that makes one, its `"module:Name"`, or an option of `team`.
    `keys` are its parameters. Beneath them lie those of `option`, by default the built-in option of
    its nearest built-in base class.

    It plays the team `seat`, by default the first, against random ones. `game` and `game_keys` are
    as for `check_game`; without them it plays small games with each kind of space that it takes.
    A team that learns must report an update within `steps`.
    """
    from runner.cli import checks  # deferred, because it imports Hydra and torch

    checks.check_team(team, keys, option, game, game_keys or {}, seat, steps, config_dir)
