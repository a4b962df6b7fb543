"""What the adapters share when they open a game from `env.id` and `env.args`."""

import sysconfig
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.core.errors import InputError, RunnerError
from runner.core.imports import refuse_missing_extra
from runner.core.params import show

_NOT_THE_USERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[1]),
    "<frozen",
)


@dataclass(frozen=True)
class OutsideParams:
    id: str
    args: dict[str, Any]


def open_game(params: OutsideParams, opener: Callable[[OutsideParams], Any]) -> Any:
    """Call `opener`. If an installed game refuses, the id or the arguments are at fault.

    An error that passed through the user's own code keeps its traceback.
    """
    source = f"env.id={params.id}" + (f" env.args={show(params.args)}" if params.args else "")
    try:
        return opener(params)
    except RunnerError:
        raise
    except Exception as error:
        refuse_missing_extra(error, f"env.id={params.id}")
        frames = traceback.extract_tb(error.__traceback__)
        if not all(frame.filename.startswith(_NOT_THE_USERS) for frame in frames):
            raise
        reason = str(error).split(" was raised from the environment creator")[0].rstrip(".")
        raise InputError(
            f"{source} cannot be opened. {type(error).__name__}: {reason}. "
            "Check env.id and env.args against the game's documentation."
        ) from None
