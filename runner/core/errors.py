"""The errors that end a run with one message and no traceback."""

import difflib
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class RunnerError(Exception):
    """An error whose message says all there is to say. `status` is the exit status."""

    status = 1


class RunError(RunnerError):
    """A team or a game broke the rules while the run was going."""


class InputError(RunnerError):
    """The user's input is wrong. The message names the key, the value and the mend."""

    status = 2


class ParamError(InputError):
    """A class objects to one of its parameters. Whoever builds it adds the key and the value."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"{self.name} {self.problem}"

    def placed(self, key: str, value: str) -> InputError:
        return InputError(f"{key}{value} {self.problem}.")


class InnerError(ParamError):
    """What a parameter names cannot be built. `problem` is the whole message, with a bare key."""

    def placed(self, key: str, value: str) -> InputError:
        bare = rf"(?<![^\s+]){self.name}(?=[=.])"
        return InputError(re.sub(bare, lambda _: key, self.problem))


@contextmanager
def inside(name: str) -> Iterator[None]:
    """For a class that resolves or builds its parameter `name`, but does not know its own key."""
    try:
        yield
    except InputError as error:
        raise InnerError(name, str(error)) from None


class TargetMissedError(RunnerError):
    """The run finished without reaching a target that it was required to reach."""

    status = 3


def report(error: Exception) -> int:
    """Show an error, with its traceback unless it is one of these. Returns the exit status."""
    if isinstance(error, RunnerError):
        print(f"Error: {str(error).strip()}", file=sys.stderr)
        return error.status
    traceback.print_exception(error)
    return RunnerError.status


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is most likely a slip for, if any is close."""
    known = list(known)
    close = difflib.get_close_matches(word.lower(), [name.lower() for name in known], n=1)
    cases = [name for name in known if name.lower() in close]
    return difflib.get_close_matches(word, cases, n=1, cutoff=0)[0] if cases else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question that offers the nearest match, with a space after it; or nothing."""
    match = nearest(word, known)
    return f"Did you mean {match}? " if match else ""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest match to `word`, and all choices if they are few."""
    names = sorted(known)
    choices = f"Choose from: {', '.join(names)}." if 0 < len(names) <= 50 else ""
    return (did_you_mean(word, names) + choices).strip()
