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
from runner.data.recordings import Episode, read_episodes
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
    """What `run` returns for a finished run.

    - `folder`: the run's folder.
    - `summary`: the content of its `summary.json`. A team's mean return in the last test is
      `summary["teams"][NAME]["test"]["return"]`.
    """

    folder: Path
    summary: dict[str, Any]


def run(*overrides: str, config_dir: str | Path | None = None) -> Result:
    """Carry out one run in this process, as `marl-run` does, and return its `Result`.

    - `overrides`: one `KEY=VALUE` each, such as `"env=tag"` or `"resume=outputs/RUN"`.
    - `config_dir`: a folder with options of your own, as for `--config-dir`.

    Call it from the main thread. It raises `InputError` for wrong input, and `TargetMissedError`
    for a required target that was missed. A run that fails raises `RunError`, or the error of your
    own code.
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

    - `path`: a policy file, a team's folder of them, or a run's folder.
    - `team`: the team to take, if the run has several.
    - `pick`: that team's `"last"` or `"best"` policy.
    - `seed`: the seed of a policy that samples its actions.
    - `strict`: whether an observation for an agent of another team is an error. If not, it is
      ignored.

    The policy's `act(observations, infos=None)` takes and returns dicts by agent. Call its
    `reset()` at the start of each episode. It also has `new_episode`, `probabilities`, `q_values`
    and `values`. A `team` or a `pick` that has no effect, as beside a policy file, gets a warning.
    """
    from runner.inference.standalone import StandalonePolicy  # deferred, to keep the import fast

    return StandalonePolicy(path, team, pick, seed, strict)


def load_recording(path: str | Path, team: str | None = None) -> Iterator[Episode]:
    """Iterate over one team's episodes, as `flow.record=true` has recorded them.

    - `path`: a run's folder, a team's folder in its `recording/`, or one file of that.
    - `team`: the team to take, if the run has several.
    """
    return read_episodes(str(path), team)


def pettingzoo_env(name: str, *, config_dir: str | Path | None = None, **keys: Any) -> Any:
    """Open one copy of a batched game as a PettingZoo environment.

    - `name`: an option of `env`, such as `"tag"`, or the `"module:Class"` of a game of your own.
    - `config_dir`: a folder with options of your own.
    - `keys`: the game's keys that differ from the option's, such as `max_steps=50`.

    It returns an `AECEnv` if the game is turn-based, and otherwise a `ParallelEnv`.
    """
    from runner.cli.pettingzoo_env import export  # deferred, because it imports Hydra

    return export(name, config_dir, keys)


def check_game(game: Any, /, *, config_dir: str | Path | None = None, **keys: Any) -> None:
    """Play a game at random, and raise an `InputError` that names its first fault, if it has one.

    - `game`: a class or a function that makes a batched, PettingZoo, Gymnasium, RLlib or JaxMARL
      game; its `"module:Name"`; an option of `env`; or a PettingZoo or Gymnasium game itself.
    - `config_dir`: a folder with options of your own.
    - `keys`: the game's parameters, and keys of every game such as `max_steps`.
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

    - `team`: a class, a function that makes a team, its `"module:Name"`, or an option of `team`.
    - `option`: the option of `team` that gives a class its default parameters. Without one, it is
      the built-in option of the class's nearest built-in base.
    - `game`, `game_keys`: as for `check_game`. Without them, the team plays small games with each
      kind of space that it takes.
    - `seat`: the name of the team that it plays, by default the first. The others play at random.
    - `steps`: a team that learns must report an update within so many steps.
    - `config_dir`: a folder with options of your own.
    - `keys`: the team's parameters.
    """
    from runner.cli import checks  # deferred, because it imports Hydra and torch

    checks.check_team(team, keys, option, game, game_keys or {}, seat, steps, config_dir)
