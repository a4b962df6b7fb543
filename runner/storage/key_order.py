"""The order in which a game lists the keys of its `Dict` actions, which a flat mask follows.

The description of a space has its keys sorted, so a policy's origin holds that order beside it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gymnasium import spaces

from runner.core.spaces import Space
from runner.core.spec import Spec

ACTION_KEYS = "action_keys"  # the entry of the origin


def describe_key_order(spec: Spec) -> dict[str, Any]:
    """For a policy's origin: by agent, the keys of its action space, if that is nested."""
    keys = {str(agent): _keys(space) for agent, space in spec.action_spaces.items()}
    return {ACTION_KEYS: {agent: listed for agent, listed in keys.items() if listed}}


def with_key_order(spec: Spec, origin: Mapping[str, Any]) -> Spec:
    """With the action spaces as the game lists them. A file of format 1 leaves them sorted."""
    by_agent = origin.get(ACTION_KEYS, {})
    action_spaces = dict(spec.action_spaces)
    for agent, space in spec.action_spaces.items():
        # A shared pool's member may be another seat's, and so have other ids than its origin.
        candidates = [by_agent[agent]] if agent in by_agent else by_agent.values()
        fitting = (keys for keys in candidates if _fits(space, keys))
        action_spaces[agent] = _reordered(space, next(fitting, []))
    return replace(spec, action_spaces=action_spaces)


def _parts(space: Space) -> dict[Any, Space]:
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return space.spaces if isinstance(space, spaces.Dict) else {}


def _keys(space: Space) -> list[Any]:
    """A pair for each part: its key, and the keys of its own parts."""
    return [[key, _keys(part)] for key, part in _parts(space).items()]


def _fits(space: Space, keys: list[Any]) -> bool:
    parts = _parts(space)
    if parts.keys() != {key for key, _ in keys}:
        return False
    return all(_fits(parts[key], inner) for key, inner in keys)


def _reordered(space: Space, keys: list[Any]) -> Space:
    if not keys:
        return space
    parts = [(key, _reordered(_parts(space)[key], inner)) for key, inner in keys]
    if isinstance(space, spaces.Dict):
        return spaces.Dict(parts)  # which would sort a dict, but keeps the order of a list
    return spaces.Tuple(part for _, part in parts)
