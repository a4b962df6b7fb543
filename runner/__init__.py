"""Multi-agent reinforcement learning experiments. These names are the public API."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner.core.clock import Clock, Trigger
from runner.core.context import Context
from runner.core.errors import InputError
from runner.core.protocols import Choice, Decisions, Event, Game, Learner, Policy, Team
from runner.core.schedules import Schedule
from runner.core.spec import Group, Spec
from runner.core.view import Move, Outcome, View
from runner.data.ledger import Ledger
from runner.data.recordings import Episode, read_recording

__all__ = [
    "Choice",
    "Clock",
    "Context",
    "Decisions",
    "Episode",
    "Event",
    "Game",
    "Group",
    "InputError",
    "Learner",
    "Ledger",
    "Move",
    "Outcome",
    "Policy",
    "Schedule",
    "Spec",
    "Team",
    "Trigger",
    "View",
    "load_policy",
    "load_recording",
    "pettingzoo_env",
]


def load_policy(
    path: str | Path, team: str | None = None, pick: str = "last", seed: int = 0
) -> Any:
    """A stored policy with `act(observations, infos=None)` and `reset()`, for raw observations.

    `path` is a policy file, or a run folder, where `team` and `pick` choose among its policies.
    """
    from runner.storage.standalone import StandalonePolicy  # only now, to keep the import quick

    return StandalonePolicy(path, team, pick, seed)


def load_recording(path: str | Path, team: str | None = None) -> Iterator[Episode]:
    """One team's recorded episodes. `path` is a run folder, a team's folder in it, or a file."""
    return (episode for part in read_recording(str(path), team) for episode in part.episodes())


def pettingzoo_env(name: str, **keys: Any) -> Any:
    """The built-in game `env=name`, with `keys` in place of its defaults, as a PettingZoo game.

    It is an `AECEnv` if the game is turn-based, and else a `ParallelEnv`.
    """
    from runner.cli.export import export  # only now, because it imports Hydra

    return export(name, keys)
