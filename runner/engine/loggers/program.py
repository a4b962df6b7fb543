"""The logger's own process. `process.py` is the run's side of it.

It reads pickled calls from its input, and writes pickled replies to its output. If the run is
killed, the input ends, and the logger is still finished in order, so that it loses no point.
"""

import faulthandler
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from filelock import FileLock

from runner.core.logger import Logger, RunInfo
from runner.parallel.watchdog_program import find_process, kill_trees
from runner.storage.logger_record import LoggerRecord
from runner.storage.run_folder import RunFolder

VIDEO_TAGS = ["test/video"]
MAX_CAUSE_LENGTH = 300  # characters of an error's message that the user is shown
BACKSTOP_SECONDS = 5.0  # after a time-out, until the process ends even if it holds the GIL


class Opening(NamedTuple):
    """The first thing on the input. Calls follow: a method's name, and then its arguments."""

    pickled_logger: bytes
    keys: dict[str, Any]  # the logger's class and parameters
    group: str
    folder: Path
    config: dict[str, Any]
    timeout: float


class Reply(NamedTuple):
    line: str | None = None  # to show to the user
    failure: str | None = None  # the end of the sentence "The logger ..."
    is_finished: bool = False


class _Program:
    def __init__(self, calls: IO[bytes], replies: IO[bytes]) -> None:
        self.calls = calls
        self.replies = replies
        self.opening: Opening = pickle.load(calls)
        self.timer: threading.Timer | None = None

    def run(self) -> None:
        self._start_timer()
        try:
            # The logger of a run that was killed a moment ago may still be at work.
            with FileLock(self.opening.folder / ".logger.lock"):
                self._serve()
            self._reply(Reply(is_finished=True))
        except BaseException as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            with suppress(OSError):
                traceback.print_exc()
            self._reply(Reply(failure=f"has failed ({cause[:MAX_CAUSE_LENGTH].rstrip('.: ')})"))
        self._start_timer()  # a library may hang as Python exits

    def _serve(self) -> None:
        opening = self.opening
        folder = opening.folder
        record = LoggerRecord(folder, opening.keys, opening.group)
        self._reply(Reply(record.notice))
        logger: Logger = pickle.loads(opening.pickled_logger)
        run = RunInfo(record.id, folder.name, record.group, folder, opening.config, opening.timeout)
        line = logger.start(run)
        self._reply(Reply(line if isinstance(line, str) else None))

        for method, *arguments in self._timed_calls():
            if method == "finish":
                logger.finish(*arguments)
                return
            steps, content = arguments
            tags = VIDEO_TAGS if method == "video" else list(content)
            if not record.was_sent(steps, tags):
                getattr(logger, method)(steps, content)
                record.note_sent(steps, tags)

    def _timed_calls(self) -> Iterator[tuple[Any, ...]]:
        while True:
            self._stop_timer()
            try:
                call = pickle.load(self.calls)
            except (EOFError, pickle.UnpicklingError):  # the run has been killed
                summary = RunFolder(self.opening.folder).read_summary()
                call = "finish", summary | {"status": "failed"}
            self._start_timer()
            yield call

    def _start_timer(self) -> None:
        self._stop_timer()
        self.timer = threading.Timer(self.opening.timeout, self._time_out)
        self.timer.daemon = True
        self.timer.start()
        faulthandler.dump_traceback_later(self.opening.timeout + BACKSTOP_SECONDS, exit=True)

    def _stop_timer(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
        faulthandler.cancel_dump_traceback_later()

    def _time_out(self) -> None:
        faulthandler.dump_traceback()
        self._reply(Reply(failure=f"has hung for logger.timeout={self.opening.timeout:g} s"))
        kill_trees(find_process(os.getpid()))  # all but this process
        os._exit(1)

    def _reply(self, reply: Reply) -> None:
        with suppress(OSError):  # the run may be gone
            self.replies.write(pickle.dumps(reply))


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # a scheduler may signal all of a job
        signal.signal(number, lambda *_: None)
    # The logger gets an empty input, so it cannot wait at a prompt, and its prints go to stderr.
    calls = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    _Program(calls, replies).run()
