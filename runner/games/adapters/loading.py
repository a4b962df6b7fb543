"""Opens an outside game from `env.id`, `env.args` and `env.wrappers`, for all adapters."""

import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.config.imports import refuse_missing_extra
from runner.config.params import Entry, resolve_entry, show
from runner.core.errors import InputError, RunnerError
from runner.games.adapters.reward_watch import RewardTap, RewardWatch, unusual_wrappers

# How the file names of code that is not the user's begin.
_INSTALLED_CODE = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[2]),  # the package `runner`
    "<frozen",
)


@dataclass(frozen=True)
class OutsideParams:
    id: str
    args: dict[str, Any]


@dataclass(frozen=True)
class WrappedParams(OutsideParams):
    wrappers: tuple[Entry, ...]
    state_entry: str | None


def open_game(params: OutsideParams, opener: Callable[..., Any]) -> Any:
    """Call `opener` with the id and the arguments, and apply the wrappers to its game."""
    source = f"env.id={params.id}"
    if params.args:
        source += f" env.args={show(params.args)}"
    with _as_input_error(source, "cannot be opened", "env.id and env.args against the game's"):
        env = opener(params.id, deepcopy(params.args))
    if not isinstance(params, WrappedParams):
        return env
    names = unusual_wrappers(env)
    game = getattr(env, "unwrapped", env)
    game_tap = RewardTap(game) if (names or params.wrappers) and hasattr(game, "step") else None
    for index, entry in enumerate(params.wrappers):
        wrapper, args = resolve_entry(entry, f"env.wrappers.{index}", "wrapper")
        with _as_input_error(f"{args.key}={show(entry)}", "cannot wrap the game", "the wrapper's"):
            env = wrapper(env, **deepcopy(args.values))
        if hasattr(env, "obs_rms"):
            raise InputError(
                f"{args.key}={show(entry)} keeps statistics that neither tests nor stored policies "
                "would have. Remove it: team.normalize=running does its job."
            )
        names.append(getattr(wrapper, "__name__", args.key))
    if game_tap is not None and hasattr(env, "step"):
        RewardWatch(env, game_tap, names)
    return env


@contextmanager
def _as_input_error(source: str, problem: str, whose_docs: str) -> Iterator[None]:
    """Report an error in installed code as bad input. One in user code keeps its traceback."""
    try:
        yield
    except RunnerError:
        raise
    except Exception as error:
        refuse_missing_extra(error, source)
        frames = traceback.extract_tb(error.__traceback__)
        if not all(frame.filename.startswith(_INSTALLED_CODE) for frame in frames):
            raise
        reason = str(error).split(" was raised from the environment creator")[0]
        reason = " ".join(reason.split()).rstrip(".")
        raise InputError(
            f"{source} {problem}. {type(error).__name__}: {reason}. "
            f"Check {whose_docs} documentation."
        ) from None
