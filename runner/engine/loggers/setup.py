"""Builds the logger that the config names, and attaches it to a run."""

import hashlib
import json
import re
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Gt, Le

from runner.config.aliases import with_arrow
from runner.config.imports import resolve
from runner.config.keys import MACHINE, is_among
from runner.config.params import MISSING, build, show
from runner.config.sections import section
from runner.core.annotations import pickle_with_code
from runner.core.errors import InputError, TargetMissedError
from runner.core.logger import Logger
from runner.core.trees import flattened
from runner.engine.interrupts import stoppable
from runner.engine.loggers.process import LoggerProcess
from runner.engine.loggers.program import Opening
from runner.engine.run import Run

STOP_SECONDS = 10.0  # the most that a run waits for its logger after a stop signal
MAX_GROUP_LENGTH = 100  # characters, before the hash


@dataclass(frozen=True)
class LoggerOptions:
    """The keys that every logger has."""

    backend: str
    timeout: Annotated[float, Gt(0), Le(86_400)] = 60.0


class LoggerSetup:
    """A config's logger, if it has one. The constructor checks its keys, and starts nothing.

    `settings` are the run's main options, and the keys that were typed.
    """

    def __init__(self, config: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        self._config = dict(config)
        self._settings = settings
        self._pickled_logger: bytes | None = None
        if config.get("logger") in (None, {"backend": None}):
            return
        keys = section(config, "logger")
        if keys.values.get("backend") in (None, MISSING):
            raise InputError(
                "The logger has no class. Write logger=wandb, or logger=custom "
                "logger.backend=module:Class."
            )
        options, params = keys.take(LoggerOptions)
        source = f"logger.backend={options.backend}"
        logger = build(resolve(options.backend, "logger.backend"), params)
        if not isinstance(logger, Logger):
            raise InputError(f"{source} is not a logger. Derive it from runner.Logger.")
        try:
            self._pickled_logger = pickle_with_code(logger)
        except Exception as error:
            raise InputError(
                f"{source} cannot be copied to the logger's process ({error}). Open files and "
                "connections in its method start, and not in its constructor."
            ) from None
        self._timeout = options.timeout
        keys_as_json = json.dumps(
            {"backend": with_arrow(options.backend), **params.values}, default=str
        )
        self._keys = json.loads(keys_as_json)

    @contextmanager
    def attached(self, run: Run, can_resume: bool) -> Iterator[None]:
        """The logger gets the run's earlier points, those of the block, and then the summary."""
        if self._pickled_logger is None:
            yield
            return
        group = group_name(self._config, self._settings)
        opening = Opening(
            self._pickled_logger, self._keys, group, run.folder.path, self._config, self._timeout
        )
        status = "finished"
        with stoppable() as signals:
            logger = run.logger = LoggerProcess(opening, run.folder, run.terminal.say, can_resume)
            try:
                _send_earlier_points(run, logger)
                yield
            except KeyboardInterrupt:
                status = "interrupted"
                raise
            except TargetMissedError:
                raise
            except BaseException:
                status = "failed"
                raise
            finally:
                seconds = min(self._timeout, STOP_SECONDS) if signals else self._timeout
                if signal.SIGINT in signals[1:]:  # a second Ctrl-C exits at once
                    seconds = 0
                logger.finish(run.folder.read_summary() | {"status": status}, seconds)


def _send_earlier_points(run: Run, logger: LoggerProcess) -> None:
    """Send the points and videos from before a resume. The logger skips those that it has had."""
    earlier: list[tuple[int, Any, Any]] = []  # the step, the method that sends it, and the content
    earlier += [(steps, logger.log, metrics) for steps, metrics in run.curves.points()]
    earlier += [(steps, logger.video, path) for steps, path in run.folder.videos().items()]
    for steps, send, content in sorted(earlier, key=lambda entry: entry[0]):
        if steps <= run.clock.steps:  # a later video will be made again
            send(steps, content)


def group_name(config: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """A name for all runs that differ only by their seeds: `spread mappo lr=0.001 3f2a9c1e`.

    It has the options and the typed keys, and a hash of the whole config.
    """

    def shared(values: Mapping[str, Any]) -> list[tuple[str, Any]]:
        keys = [key for key in sorted(values) if not is_among(key, ["seed", *MACHINE])]
        return [(key, values[key]) for key in keys]

    options = []
    typed = []
    for key, value in shared(settings):
        if key in ("env", "team", "flow"):
            options.append(show(value))
        else:
            typed.append(f"{re.sub(r'^(env|team|flow)[.]', '', key)}={show(value)}")
    label = " ".join(word for word in [*options, *typed] if word != "train_test")
    digest = hashlib.sha256(repr(shared(flattened(config))).encode()).hexdigest()[:8]
    return f"{label[:MAX_GROUP_LENGTH]} {digest}".strip()
