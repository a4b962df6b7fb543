"""Parses the command line of `marl-run`, and rewrites its overrides into Hydra's grammar."""

import argparse
import re
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from runner.cli.commands import Parser
from runner.cli.config_dir import MAX_DEPTH
from runner.core.errors import InputError, nearest

_QUOTED_OR_ARROW = re.compile(r"""("[^"]*"|'[^']*')|\s*->\s*(?=\w)""")
YAML_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def parser() -> argparse.ArgumentParser:
    flags = Parser("marl-run", usage=argparse.SUPPRESS, add_help=False)
    add = flags.add_argument_group("Flags").add_argument
    add("overrides", nargs="*", help=argparse.SUPPRESS)
    add("-m", "--multirun", action="store_true", help="run every combination of a=1,2 b=x,y")
    add("-cd", "--config-dir", metavar="DIR", help="a folder with YAML options of your own")
    add(
        "-cn",
        "--config-name",
        metavar="NAME",
        default="config",
        help="a root config in that folder",
    )
    add(
        "-c",
        "--cfg",
        choices=["job", "hydra", "all"],
        help="show the config instead of running; job is the run's own",
    )
    add("--resolve", action="store_true", help="with --cfg: fill in the interpolations")
    add("-p", "--package", metavar="KEY", help="with --cfg: show this part only")
    sections = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    add(
        "-i",
        "--info",
        nargs="?",
        const="all",
        choices=sections,
        metavar="PART",
        help="show how Hydra composes the config; `defaults` lists its files",
    )
    add("--version", action="store_true", help="show the version")
    add("-h", "--help", action="store_true", help="show this help")
    return flags


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """The flags and the overrides, which may come in any order."""
    flags = parser()
    arguments, unknown = flags.parse_known_intermixed_args(argv)
    if unknown:
        flag = unknown[0]
        if closest := nearest(flag, flags._option_string_actions):
            hint = f"Did you mean {closest}?"
        else:
            example = flag if "=" in flag else f"{flag}=VALUE"
            hint = f"A key takes no dashes: {example.lstrip('-')}"
        raise InputError(f"There is no flag {flag}. {hint}")
    if (arguments.resolve or arguments.package) and not (arguments.cfg or arguments.help):
        raise InputError("--resolve and --package only shape what --cfg shows. Add --cfg job.")
    arguments.overrides = [_normalize_override(override) for override in arguments.overrides]
    return arguments


def _is_group(key: str) -> bool:
    return key.lstrip("+") != "use_tuned" and ("@" in key or "." not in key)


def _nesting_depth(value: str) -> int:
    depth = max_depth = 0
    for character in value:
        if character in "[{(":
            depth += 1
        elif character in "]})":
            depth -= 1
        max_depth = max(max_depth, depth)
    return max_depth


def _normalize_override(override: str) -> str:
    """The override in a form that Hydra can parse."""
    key, equals, value = override.partition("=")
    if _nesting_depth(value) > MAX_DEPTH:
        raise InputError(f"The value of {key} is nested over {MAX_DEPTH} deep. Flatten it.")
    if not equals and not key.startswith("~"):
        raise InputError(f"{override} is not of the form key=value. See marl-run --help.")
    if re.search(r"\w-$", value):
        raise InputError(
            f"{override} ends in a dash: the shell has taken the > of -> for a redirection, and "
            f"has made a file named after your class. Write {override[:-1]}:Class, or put "
            f"'{override}>Class' in quotes."
        )
    # Hydra's lexer refuses an arrow, and the colon means the same.
    value = _QUOTED_OR_ARROW.sub(lambda match: match[1] or ":", value)
    if not _is_group(key):  # as in a YAML file; a game's `if flag:` would take "no" for true
        value = YAML_BOOLEANS.get(value.lower(), value)
    candidates = [f"{key}{equals}{value}"]
    if not re.search(r"""["'\[\]{},]""", value):
        candidates.append(f"{key}='{value}'")  # such as a path with accents or an equals sign
    for candidate in candidates:
        try:
            OverridesParser.create().parse_overrides([candidate])
        except HydraException:
            continue
        return candidate
    raise InputError(
        f"Cannot read {override}. Close all brackets, and put a value with unusual characters "
        f"""in two pairs of quotes: "{key}='VALUE'"."""
    )
