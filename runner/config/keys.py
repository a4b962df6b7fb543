"""Sets of config keys, as patterns in which `*` stands for any part of one name."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

# The top-level keys that are single values.
SETTINGS = "seed", "device", "threads", "kernels", "cluster", "use_tuned"

# The keys that say where and how a run is executed, and not which experiment it is.
MACHINE = (
    "device",
    "threads",
    "kernels",
    "cluster",
    "flow.workers",
    "flow.timeout",
    "*.host",
    "env.port",
    "env.max_body",
    "env.idle_timeout",
    "logger",
)

# The keys that a resumed run may change. Ask `is_changeable`, which knows the exception.
CHANGEABLE = (
    "flow.steps",
    "flow.episodes",
    "flow.seconds",
    "flow.rounds",
    "flow.horizon",
    "flow.min_gain",
    "flow.patience",
    "flow.target",
    "flow.require_target",
    "flow.test_*",
    "flow.checkpoint_*",
    "flow.log_every",
    "flow.best_episodes",
    "flow.video",
    "flow.agent_returns",
    "flow.actors",
    *MACHINE,
)


def is_changeable(key: str) -> bool:
    """Whether a resumed run may change the key."""
    # The curves and best scores of `flow.test_on` would mix two games under one name.
    return key != "flow.test_on" and is_among(key, CHANGEABLE)


def is_among(key: str, patterns: Iterable[str]) -> bool:
    """Whether `key` matches one of the patterns. A `*` never spans a dot.

    A pattern without a `*` also matches the keys under it.
    """
    return any(
        key.startswith(f"{pattern}.")
        or (key.count(".") == pattern.count(".") and fnmatchcase(key, pattern))
        for pattern in patterns
    )
