"""What one copy of an outside game reports, and the reading of what its methods return."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from runner.core.errors import RunError


@dataclass(slots=True)
class StepResult:
    """What one copy reports after a reset or a step. Any agent may be left out of it."""

    obs: Mapping[Any, Any]
    info: Mapping[Any, Any]
    acts: Collection[Hashable]  # who moves next, or would have but for a truncation
    alive: Collection[Hashable]  # who is in the game, or would be but for a truncation
    reward: Mapping[Any, Any] = field(default_factory=dict)
    terminated: Collection[Hashable] = ()
    truncated: Collection[Hashable] = ()
    done: bool = False
    state: Any = None
    stale_info: Collection[Hashable] = ()  # the agents whose info is left over from an earlier tick


def unpack(result: Any, method: str, names: Sequence[str]) -> tuple[Any, ...]:
    """Check that a game's method has returned one value for each of `names`, and give those."""
    if not isinstance(result, (tuple, list)) or len(result) != len(names):
        raise RunError(f"The game's {method} must return ({', '.join(names)}).")
    return tuple(result)


def unpack_dicts(result: Any, method: str, names: Sequence[str]) -> tuple[Any, ...]:
    """`unpack` for a method whose values must all be dicts by agent."""
    parts = unpack(result, method, names)
    for index, part in enumerate(parts):
        if type(part) is not dict and not isinstance(part, Mapping):  # the first is quicker
            raise RunError(
                f"The game's {method} must give its {names[index]} as a dict, by agent. For a "
                "game of one agent, use env=gymnasium."
            )
    return parts


def reward_as_float(reward: Any, agent: Hashable) -> float:
    """A game may give a reward as a number, or as an array or a list of one."""
    try:
        if type(reward) is float:  # the usual case
            return reward
        is_array = isinstance(reward, (np.ndarray, list, tuple))
        return float(np.asarray(reward).item() if is_array else reward)
    except (TypeError, ValueError):
        raise RunError(f"The game's reward for {agent!r} is {reward!r}, not a number.") from None


def numbers_in(info: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The numbers in an info. Those in a nested dict are named `outer.inner`."""
    numbers: dict[str, Any] = {}
    for name, value in info.items():
        if isinstance(value, Mapping):
            numbers |= numbers_in(value, f"{prefix}{name}.")
        elif isinstance(value, Real | np.bool_):
            numbers[f"{prefix}{name}"] = value
        elif isinstance(value, np.ndarray) and not value.ndim and value.dtype.kind in "biuf":
            numbers[f"{prefix}{name}"] = value.item()
    return numbers
