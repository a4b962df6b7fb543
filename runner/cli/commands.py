"""What the commands share: their parser, their exit statuses, and the flags that name a policy."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from runner.core.errors import InputError, report
from runner.engine.interrupts import INTERRUPTED

if TYPE_CHECKING:
    from runner.storage.policies import StoredPolicy


class Parser(argparse.ArgumentParser):
    """An argument parser that raises `InputError` instead of exiting.

    The lines of its description and its epilog are shown as they are written.
    """

    def __init__(
        self, prog: str, usage: str, description: str = "", epilog: str = "", add_help: bool = True
    ) -> None:
        super().__init__(
            prog,
            usage,
            description,
            epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            add_help=add_help,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def exit_status(command: Callable[[], None]) -> int:
    """Run a command, print its error if it raises one, and return its exit status."""
    try:
        command()
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        return report(error)
    return 0


def add_policy_flags(flags: argparse.ArgumentParser) -> None:
    add = flags.add_argument
    add("run", metavar="RUN", help="a run's folder, or a policy file")
    add("--team", metavar="NAME", help="the team whose policy to take, if the run has several")
    add(
        "--pick",
        choices=["last", "best"],
        default="last",
        help="the team's last policy, or the one that tested best; default: last",
    )


def find_named_policy(arguments: argparse.Namespace) -> "StoredPolicy":
    """The policy that the flags of `add_policy_flags` name."""
    from runner.inference.standalone import find_teams_policy  # only now, to keep --help quick
    from runner.storage.policies import ignores_pick

    if ignores_pick(arguments.run, arguments.pick):
        raise InputError(
            f"--pick {arguments.pick}: {arguments.run} is a policy file, not a run. Drop --pick."
        )
    policy = find_teams_policy(arguments.run, arguments.team, arguments.pick, "RUN", "--team")
    team = policy.origin.get("team")
    if arguments.team not in (None, team):
        raise InputError(
            f"--team {arguments.team}: {arguments.run} holds only the team {team}. Name that, or "
            "drop --team."
        )
    return policy
