"""Turns whatever goes wrong in a check into the one kind of error that checks raise."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from runner.core.errors import InputError, RunnerError, exit_as_error


def describe_error(error: Exception) -> str:
    """Our own errors' messages as they are; any other error with its type and its place."""
    if isinstance(error, RunnerError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    raised = f"It raised {type(error).__name__} ({place}): {str(error).rstrip('.')}."
    return " ".join([raised, *getattr(error, "__notes__", ())])


def checkpoint_advice(lost: Sequence[str]) -> str:
    """How to fix an object that a checkpoint does not restore. `lost` is what `restore` lacked."""
    names = ", ".join(path.strip(".[]") for path in lost)
    cause = f"It cannot hold {names}. " if lost else ""
    return (
        f"{cause}Keep all state in attributes that are numbers, arrays (none a view of another), "
        "torch modules or containers of them; or cover it all in state_dict and load_state_dict."
    )


@contextmanager
def as_input_error(prefix: str = "") -> Iterator[None]:
    """Raise any error of the block as an `InputError`. One of a user's code stays as its cause."""
    try:
        with exit_as_error():
            yield
    except Exception as error:
        cause = error.__cause__ if isinstance(error, RunnerError) else error
        raise InputError(prefix + describe_error(error)) from cause
