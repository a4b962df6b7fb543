"""The `marl-serve` command."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from runner.cli.commands import Parser, add_policy_flags, exit_status, find_named_policy
from runner.config.imports import (
    add_cwd_to_import_path,
    refuse_missing_extra,
    without_garbage_collection,
)
from runner.engine.interrupts import INTERRUPTED
from runner.serving.settings import TOKEN_VARIABLE, Settings, listen

if TYPE_CHECKING:
    import socket

    from runner.serving.server import Server

DESCRIPTION = f"""\
Play a stored policy over HTTP and JSON, until Ctrl-C. It needs the extra `serve`.
The server describes its routes at /docs. If the environment variable {TOKEN_VARIABLE} is set,
requests need that token."""
EXAMPLE = """\
example:
  marl-serve outputs/RUN --team red --port 8000"""


def parser() -> argparse.ArgumentParser:
    flags = Parser("marl-serve", "%(prog)s RUN [FLAG ...]", DESCRIPTION, EXAMPLE)
    add_policy_flags(flags)
    add = flags.add_argument
    add(
        "--seed",
        type=_within(int, 0, 2**63),
        default=0,
        metavar="N",
        help="the seed of a policy that samples its actions; default: %(default)s",
    )
    add(
        "--host",
        default=Settings.host,
        help="the address to listen on; any but loopback needs a token; default: %(default)s",
    )
    add(
        "--port",
        type=_within(int, 0, 65_535),
        default=Settings.port,
        metavar="N",
        help="the port to listen on; 0: any free one; default: %(default)s",
    )
    add(
        "--max-body",
        type=_within(int, 1, math.inf),
        default=Settings.max_body,
        metavar="BYTES",
        help="the largest request body; default: %(default)s",
    )
    add(
        "--max-episodes",
        type=_within(int, 1, math.inf),
        default=Settings.max_episodes,
        metavar="N",
        help="the most episodes that are open at a time; default: %(default)s",
    )
    add(
        "--idle-timeout",
        type=_within(float, 0.001, 1e9),
        default=Settings.idle_timeout,
        metavar="SECONDS",
        help="an episode without a request for so long is dropped; default: %(default)g",
    )
    return flags


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    status = exit_status(lambda: _serve(parser().parse_args(argv)))
    return status or INTERRUPTED  # without an error, only a stop signal ends it


def _serve(arguments: argparse.Namespace) -> None:
    settings = Settings(
        host=arguments.host,
        port=arguments.port,
        max_body=arguments.max_body,
        max_episodes=arguments.max_episodes,
        idle_timeout=arguments.idle_timeout,
    )
    with closing(listen(settings)) as listener:
        server = build_server(arguments, settings, listener)
        print(f"Serving at {server.url}, with its routes at {server.url}/docs", flush=True)
        server.serve_here()


def build_server(
    arguments: argparse.Namespace, settings: Settings, listener: "socket.socket"
) -> "Server":
    # These are imported late, to keep --help quick.
    try:
        from runner.serving.server import Server
    except ImportError as error:
        refuse_missing_extra(error, "marl-serve")
        raise
    with without_garbage_collection():
        from runner.inference.standalone import StandalonePolicy
        from runner.parallel.torch_setup import ProcessSettings, set_up
        from runner.serving.episodes import Episodes
        from runner.serving.policy_player import PolicyPlayer
        from runner.serving.reports import ReportReader

    add_cwd_to_import_path()
    set_up(ProcessSettings())
    find_named_policy(arguments)  # so that its errors name the flags
    policy = StandalonePolicy(
        arguments.run, arguments.team, arguments.pick, arguments.seed, strict=True
    )
    reader = ReportReader(policy.spec, ignores_state=True)
    episodes = Episodes(reader, PolicyPlayer(policy), settings)
    return Server(policy.spec, episodes, listener, "marl-serve")


def _within(kind: type, low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not low <= value <= high:
            limits = f"at least {low:g}" if high > 1e6 else f"from {low:g} to {high:g}"
            raise argparse.ArgumentTypeError(f"{text} should be a finite number, {limits}")
        return value

    return number


if __name__ == "__main__":
    sys.exit(main())
