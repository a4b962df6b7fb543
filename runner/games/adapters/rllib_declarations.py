"""Reads how an RLlib game is built, and which agents and spaces it has. Ray is never imported."""

import inspect
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from enum import Enum
from numbers import Integral
from typing import Any

import gymnasium

from runner.core.annotations import signature
from runner.core.errors import InputError
from runner.core.spaces import Space

CONFIG_NAME = re.compile(r"conf|cfg|context|ctx", re.IGNORECASE)


class EnvConfig(dict[str, Any]):
    """A config dict with the attributes of RLlib's `EnvContext`.

    They are the same in every copy, so that results do not depend on the workers.
    """

    worker_index = 0
    vector_index = 0
    num_workers = 0
    remote = False
    recreated_worker = False


def construct(factory: Callable[..., Any], args: dict[str, Any], rendered: bool) -> Any:
    """Call `factory` with `args`: as one config dict if it takes that, or else as keywords."""
    parameters = signature(factory).parameters
    config = _config_parameter(list(parameters.values()), args)
    if config and list(args) == [config.name] and isinstance(args[config.name], Mapping):
        args = args[config.name]
    if rendered and (config or "render_mode" in parameters):
        args = {"render_mode": "rgb_array", **args}
    if config is None:
        return factory(**args)
    if config.kind is config.KEYWORD_ONLY:
        return factory(**{config.name: EnvConfig(args)})
    return factory(EnvConfig(args))


def _config_parameter(
    parameters: list[inspect.Parameter], args: dict[str, Any]
) -> inspect.Parameter | None:
    """The first parameter, if it is for the config dict."""
    if not parameters or parameters[0].kind is inspect.Parameter.VAR_KEYWORD:
        return None
    first, *others = parameters
    if first.name in args and not isinstance(args[first.name], Mapping):
        return None
    if any(other.name in args for other in others):
        return None
    has_default = first.default is not first.empty and first.default is not None
    if has_default and not isinstance(first.default, Mapping):
        return None
    if CONFIG_NAME.search(first.name):
        return first
    is_alone = all(other.kind in (other.VAR_POSITIONAL, other.VAR_KEYWORD) for other in others)
    if first.name in args or not is_alone:
        return None
    # Without anything to pass, `size=None` must not get a dict.
    return first if args or first.default is first.empty else None


def declared_agents(env: Any) -> list[Hashable]:
    """The agents that the game names, in a fixed order. It may name none, or only the first."""
    if possible := attribute(env, "possible_agents"):
        return _in_fixed_order(possible)
    get_ids = attribute(env, "get_agent_ids")
    sources = (
        attribute(env, "agents"),
        attribute(env, "_agent_ids"),
        get_ids() if callable(get_ids) else None,
        attribute(env, "observation_spaces"),
    )
    return list(dict.fromkeys(agent for source in sources for agent in _ids(source)))


def agents_in_spaces(env: Any, present: Iterable[Hashable]) -> list[Hashable]:
    """The keys of the game's one observation or action space, if that is a dict by agent."""
    for name in "observation_space", "action_space":
        keys = _ids(_entries(attribute(env, name)))
        if any(agent in keys for agent in present):
            return keys
    return []


def agent_space(env: Any, kind: str, agent: Hashable) -> Space:
    """An agent's space of this `kind`, "observation" or "action", in RLlib's order of lookup."""
    while isinstance(env, gymnasium.Wrapper):
        own = getattr(env, f"_{kind}_space", None)  # `observation_space` would be the inner one's
        if (space := _space_of_layer(env, kind, agent, own)) is not None:
            return space
        env = env.env
    space = _space_of_layer(env, kind, agent, getattr(env, f"{kind}_space", None))
    if space is None:
        raise InputError(
            f"The game declares no {kind} space for {agent!r}. Set {kind}_spaces in its "
            "constructor, to a dict with a space for each agent."
        )
    return space


def attribute(env: Any, name: str) -> Any:
    """The game's attribute, also under Gymnasium's wrappers. `None` if it has none."""
    while isinstance(env, gymnasium.Wrapper) and not hasattr(env, name):
        env = env.env
    return getattr(env, name, None)


def _space_of_layer(env: Any, kind: str, agent: Hashable, single: Any) -> Space | None:
    """The space that one wrapper, or the bare game, declares. `single` is its `KIND_space`."""
    space: Space | None
    if callable(getter := getattr(env, f"get_{kind}_space", None)):
        try:
            if (space := getter(agent)) is not None:
                return space
        except KeyError:
            return None
    if by_agent := _entries(getattr(env, f"{kind}_spaces", None)):
        return by_agent.get(agent)
    if callable(single):  # as in PettingZoo
        single = single(agent)
    shared = None if isinstance(single, dict) else single
    return _entries(single).get(agent, shared)


def _entries(spaces: Any) -> Mapping[Any, Space]:
    """The entries of a dict or a Dict space. Anything else has none."""
    spaces = getattr(spaces, "spaces", spaces)
    return spaces if isinstance(spaces, Mapping) else {}


def _ids(agents: Any) -> list[Hashable]:
    """The ids in a collection. Many games keep objects of their own in `agents`: those are none."""
    if isinstance(agents, str) or not isinstance(agents, Iterable):
        return []
    return [agent for agent in _in_fixed_order(agents) if _is_id(agent)]


def _is_id(agent: Any) -> bool:
    return isinstance(agent, str | tuple | Integral | Enum)


def _in_fixed_order(agents: Iterable[Any]) -> list[Any]:
    if isinstance(agents, set | frozenset):  # whose order differs from process to process
        return sorted(agents, key=lambda agent: (len(str(agent)), str(agent)))
    return list(agents)


def is_rllib_class(cls: type) -> bool:
    """Whether the class has the API of RLlib's `MultiAgentEnv`."""
    if any(base.__name__ == "MultiAgentEnv" for base in cls.__mro__):
        return True
    has_own_space = getattr(cls, "observation_space", None) is not None
    return (
        issubclass(cls, gymnasium.Env) and hasattr(cls, "observation_spaces") and not has_own_space
    )
