"""Declares the keys that have an effect only under some condition.

A dataclass of parameters lists them in `NEEDS`, and also has the needs of its bases:

    @dataclass(frozen=True)
    class Params(PPO.Params):
        warm_start: bool = False
        warm_steps: int = 100

        NEEDS = (Need("warm_steps", "warm_start=true", lambda params, team: params.warm_start),)
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

LEARNING = "a team that learns: learn=true, in a flow that trains"
EXPLORING = "a team that explores: explore=true, in a flow that trains"


@dataclass(frozen=True)
class Need:
    """Declares that some keys have an effect only under a condition. A run warns if it is unmet.

    A dataclass of parameters lists its needs in the class attribute `NEEDS`.

    - `keys`: the keys' names, separated by spaces.
    - `what`: the condition, as the end of the sentence "It needs ...".
    - `is_met`: a function of the parameters and their owner, which says whether the condition
      holds. The owner is the built team or flow, or for a game's parameters its `Spec`.
    """

    keys: str
    what: str
    is_met: Callable[[Any, Any], object]


Needs: TypeAlias = tuple[Need, ...]


def needs_setting(keys: str, name: str, value: str | bool) -> Need:
    """`keys` need the key `name` to have that value."""
    what = f"{name}={str(value).lower()}"
    return Need(keys, what, lambda params, _: getattr(params, name) == value)


def needs_learning(keys: str) -> Need:
    return Need(keys, LEARNING, lambda _, team: team.context.learn)


def needs_exploring(keys: str) -> Need:
    return Need(keys, EXPLORING, lambda _, team: team.context.explore)


def unmet_needs(params: Any, owner: Any = None) -> dict[str, str]:
    """What each key of `params` needs, for those that have no effect as things are.

    Of several classes that name a key, the most derived decides, as it may use the key otherwise.
    """
    unmet: dict[str, str] = {}
    decided: set[str] = set()
    for cls in type(params).__mro__:
        needs = vars(cls).get("NEEDS", ())
        needs = [need for need in needs if isinstance(need, Need)]
        for need in needs:
            keys = [key for key in need.keys.split() if key not in decided and key not in unmet]
            if keys and _is_unmet(need, params, owner):
                unmet |= dict.fromkeys(keys, need.what)
        decided.update(key for need in needs for key in need.keys.split())
    return unmet


def _is_unmet(need: Need, params: Any, owner: Any) -> bool:
    try:
        return not need.is_met(params, owner)
    except AttributeError:  # a user's class has borrowed the parameters of an unrelated one
        return False
