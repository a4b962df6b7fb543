"""The errors that end a run with one message and no traceback."""

import difflib
import errno
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

# The ways in which a disk refuses a write, each with its fix.
NO_SPACE = {
    errno.ENOSPC: "Free some disk space",
    errno.EDQUOT: "Free some disk space, or have your quota raised",
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f)",
    errno.EROFS: "Use a disk that can be written to",
}
NO_PERMISSION = dict.fromkeys([errno.EACCES, errno.EPERM], "Allow writing there")


class RunnerError(Exception):
    """An error that is shown as its message alone. `status` is the exit status."""

    status = 1


class RunError(RunnerError):
    """A run has failed, as when a team or a game breaks the rules. `marl-run` exits with 1."""


class WriteError(RunError, OSError):
    """A file cannot be written, as the disk is full or read-only."""

    @classmethod
    def behind(cls, error: BaseException, target: object = None) -> "WriteError | None":
        """`error` as a `WriteError`, or None if it has another cause.

        `target` is what was being written. Without it, a denied permission may be for reading.
        """
        if isinstance(error, WriteError):
            return error
        fixes = NO_SPACE if target is None else NO_SPACE | NO_PERMISSION
        if not isinstance(error, OSError) or error.errno not in fixes:
            return None
        target = target or error.filename or "a file or the output"
        return cls(f"Cannot write {target}: {error.strerror}. {fixes[error.errno]}.")

    def then(self, next_step: str) -> "WriteError":
        """The same error, which also says how to go on."""
        return WriteError(f"{self} What was stored is intact. Then {next_step}")


class ExitError(RunError):
    """Code that a run has called has ended its process, or has tried to."""


class InputError(RunnerError):
    """The input is wrong. The message names the key, the value and the fix.

    `marl-run` prints it without a traceback, and exits with 2. Your own classes may raise it too.
    """

    status = 2


class ParamError(InputError):
    """A class rejects one of its parameters. The code that builds it adds the key and value."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name = name
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.name} {self.problem}"

    def with_key(self, key: str, value: str) -> InputError:
        """The error for the user. `key` is the full config key; `value` is `=VALUE` or empty."""
        return InputError(f"{key}{value} {self.problem}.")

    def renamed(self, name: str) -> "ParamError":
        """The same error, about the parameter whose value was passed on as this one's."""
        return ParamError(name, self.problem)


class InnerError(ParamError):
    """An error in building what a parameter names, such as a nested learner.

    `problem` is the whole message, in which the parameter's bare name stands for its full key.
    """

    def with_key(self, key: str, value: str) -> InputError:
        return InputError(self._problem_with(key))

    def renamed(self, name: str) -> ParamError:
        return InnerError(name, self._problem_with(name))

    def _problem_with(self, key: str) -> str:
        bare_name = rf"(?<![^\s+]){self.name}(?=[=.])"  # starts a word, and comes before = or .
        return re.sub(bare_name, lambda _: key, self.problem)


@contextmanager
def inside(name: str) -> Iterator[None]:
    """Attribute each `InputError` of the block to the parameter `name`.

    It is for a class that resolves or builds that parameter, but does not know its own config key.
    """
    try:
        yield
    except InputError as error:
        raise InnerError(name, str(error)) from None


class TargetMissedError(RunnerError):
    """A run with `flow.require_target` has not reached `flow.target`. `marl-run` exits with 3."""

    status = 3


def exit_error(exit: SystemExit) -> ExitError:
    """The error for a call of `sys.exit`, which would otherwise pass for the end of the run."""
    frames = traceback.extract_tb(exit.__traceback__)
    # The caller of `exit()` or of argparse is of more interest than they are.
    callers = [frame for frame in frames if not _is_in_standard_library(frame.filename)]
    caller = (callers or frames)[-1]
    argument = "" if exit.code is None else repr(exit.code)
    return ExitError(
        f"sys.exit({argument}) was called in {caller.name} ({caller.filename}, line "
        f"{caller.lineno}). A game, team or flow must return or raise, and not end the process."
    )


def _is_in_standard_library(file: str) -> bool:
    is_installed = "site-packages" in file  # that folder may lie inside the standard library's
    return file.startswith(("<frozen", sysconfig.get_path("stdlib"))) and not is_installed


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Turn a call of `sys.exit` in the block into an `ExitError`."""
    try:
        yield
    except SystemExit as exit:
        raise exit_error(exit) from exit


def report(error: Exception) -> int:
    """Print an error, with a traceback unless it is a `RunnerError`. Returns the exit status."""
    error = WriteError.behind(error) or error  # a library's write may meet the full disk first
    with suppress(OSError):  # stderr may be on that disk too
        if isinstance(error, RunnerError):
            print(f"Error: {str(error).strip()}", file=sys.stderr)
        else:
            traceback.print_exception(error)
    flush_or_drop_output()
    return error.status if isinstance(error, RunnerError) else RunnerError.status


def flush_or_drop_output() -> None:
    """Flush stdout and stderr, or drop what cannot be written: Python's exit would fail on it."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def warn(message: str) -> None:
    """Print a warning that belongs to no run. Within a run, log it instead."""
    print(f"Warning: {message}", file=sys.stderr)


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is most likely a typo of, if any is close."""
    known = list(known)
    close = difflib.get_close_matches(word.lower(), [name.lower() for name in known], n=1)
    spellings = [name for name in known if name.lower() in close]  # they differ only in case
    return difflib.get_close_matches(word, spellings, n=1, cutoff=0)[0] if spellings else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question that offers the nearest match, with a space after it; or nothing."""
    match = nearest(word, known)
    return f"Did you mean {match}? " if match else ""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest match to `word`, and all choices if they are few."""
    names = sorted(known)
    choices = f"Choose from: {', '.join(names)}." if 0 < len(names) <= 50 else ""
    return (did_you_mean(word, names) + choices).strip()
