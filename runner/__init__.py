"""Multi-agent reinforcement learning experiments. These names are the public API."""

from pathlib import Path
from typing import Any

from runner.core.clock import Clock, Trigger
from runner.core.context import Context
from runner.core.errors import InputError
from runner.core.protocols import Choice, Decisions, Event, Game, Learner, Policy, Team
from runner.core.schedules import Schedule
from runner.core.spec import Group, Spec
from runner.core.view import Outcome, View
from runner.data.ledger import Ledger

__all__ = [
    "Choice",
    "Clock",
    "Context",
    "Decisions",
    "Event",
    "Game",
    "Group",
    "InputError",
    "Learner",
    "Ledger",
    "Outcome",
    "Policy",
    "Schedule",
    "Spec",
    "Team",
    "Trigger",
    "View",
    "load_policy",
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


def pettingzoo_env(name: str, **keys: Any) -> Any:
    """The built-in game `env=name`, with `keys` in place of its defaults, as a PettingZoo game.

    It is an `AECEnv` if the game is turn-based, and else a `ParallelEnv`.
    """
    from runner.cli.export import export  # only now, because it imports Hydra

    return export(name, keys)
