"""Multi-agent reinforcement learning experiments. These names are the public API."""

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
]
