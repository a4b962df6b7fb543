"""Dividing a game's agents into named teams, as `env.teams` asks."""

import re
import sys
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from runner.config.keys import SETTINGS
from runner.config.params import show
from runner.core.errors import InputError
from runner.core.files import is_device_name
from runner.core.spec import Spec

COLOURS = ("red", "blue", "green", "yellow")
RESERVED = (*SETTINGS, "env", "flow", "team", "logger", "hydra", "format", "resume")


def divide(spec: Spec, rule: str | Mapping[str, list[str] | str]) -> dict[str, Spec]:
    """The spec of each team, whose agents keep the game's order."""
    members = _by_pattern(spec, rule) if isinstance(rule, Mapping) else _by_rule(spec, rule)
    return {
        name: replace(
            spec,
            observation_spaces={agent: spec.observation_spaces[agent] for agent in agents},
            action_spaces={agent: spec.action_spaces[agent] for agent in agents},
            entities={agent: spec.entities[agent] for agent in agents if agent in spec.entities},
        )
        for name, agents in members.items()
    }


def team_name(index: int) -> str:
    """The default name of a team: a colour, and `team5` and so on once those run out."""
    return COLOURS[index] if index < len(COLOURS) else f"team{index + 1}"


def _by_rule(spec: Spec, rule: str) -> dict[str, list[Hashable]]:
    """The agents of each team, for the rules `auto`, `one` and `each`."""
    if rule == "auto" and spec.teams is not None:
        patterns = {name: [str(agent) for agent in agents] for name, agents in spec.teams.items()}
        return _by_pattern(spec, patterns)
    all_players = all(str(agent).startswith("player") for agent in spec.agents)
    team_per_agent = rule == "each" or (rule == "auto" and (spec.turn_based or all_players))
    teams: dict[Hashable, list[Hashable]] = {}
    for agent in spec.agents:
        if team_per_agent:
            label = agent
        elif rule == "one":
            label = ""
        else:
            label = _prefix(agent)
        teams.setdefault(label, []).append(agent)
    return {team_name(index): agents for index, agents in enumerate(teams.values())}


def _prefix(agent: Hashable) -> str:
    """`wolf` for `wolf_3`, `wolf3` and `("wolf", 3)`."""
    if isinstance(agent, tuple):
        return str(agent[:-1])
    return re.sub(r"[-_ .]?\d+$", "", str(agent))


def _by_pattern(spec: Spec, rule: Mapping[str, list[str] | str]) -> dict[str, list[Hashable]]:
    """The agents of each team, from patterns of agent ids. Each must be in exactly one team."""
    hint = f"The game's agents are {', '.join(map(str, spec.agents))}."
    team_of: dict[Hashable, str] = {}
    for name, patterns in rule.items():
        source = f"env.teams.{name}={show(patterns)}"
        # A team's name is also a config key, a folder and a part of TensorBoard's tags.
        if not re.fullmatch(r"\w[\w-]*", name) or name in RESERVED:
            raise InputError(
                f"{source}: a team cannot be called {name}. Use letters, digits, _ and -, and "
                f"none of {', '.join(RESERVED)}."
            )
        _check_folder_name(name, rule, source)
        if isinstance(patterns, str):
            patterns = [patterns]
        for pattern in patterns or [""]:  # an empty list gets the error below
            matching = [agent for agent in spec.agents if matches_pattern(str(agent), pattern)]
            if not matching:
                raise InputError(f"{source}: no agent matches '{pattern}'. {hint}")
            for agent in matching:
                if team_of.setdefault(agent, name) != name:
                    raise InputError(
                        f"{source}: {agent} is in the team {team_of[agent]} too. Narrow one of "
                        "the patterns."
                    )
    unassigned = [str(agent) for agent in spec.agents if agent not in team_of]
    if unassigned:
        raise InputError(
            f"env.teams={show(rule)} leaves {', '.join(unassigned)} without a team. Add a pattern."
        )
    return {name: [agent for agent in spec.agents if team_of[agent] == name] for name in rule}


def _check_folder_name(name: str, all_names: Iterable[str], source: str) -> None:
    """Refuse a team's name if, on this system, it would not get a folder of its own."""
    if sys.platform == "win32" and is_device_name(name):
        raise InputError(f"{source}: Windows allows no folder called {name}. Rename the team.")
    alike = [other for other in all_names if other.casefold() == name.casefold()]
    if sys.platform in ("win32", "darwin") and len(alike) > 1:
        raise InputError(
            f"{source}: the teams {' and '.join(alike)} would share a folder, as this system "
            "ignores case. Rename one."
        )


def matches_pattern(agent: str, pattern: str) -> bool:
    return agent == pattern or fnmatchcase(agent, pattern)  # an id may itself contain brackets
