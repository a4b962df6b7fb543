"""Runs a logger in a process of its own, for which the run waits only at its end.

There it can neither hold up training, nor touch the terminal, the signal handlers or the random
generators. `program.py` is the other side.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

from runner.core.shell import resume_command
from runner.engine.loggers.program import Opening, Reply
from runner.parallel.watchdog import sign_of_life
from runner.parallel.watchdog_program import find_process, kill_trees
from runner.storage.run_folder import RunFolder

OUTPUT_FILE = "logger.log"
PROGRAM = "from runner.engine.loggers.program import main; main()"
QUIET_SECONDS = 5.0  # that the run waits for the logger before it says so
CHECK_SECONDS = 0.02

log = logging.getLogger(__name__)


class LoggerProcess:
    """The run's handle on its logger. A failure becomes one warning, and later calls do nothing.

    `say` shows a line to the user. `can_resume` is whether the flow has checkpoints.
    """

    def __init__(
        self, opening: Opening, folder: RunFolder, say: Callable[[str], None], can_resume: bool
    ) -> None:
        self._folder = folder
        self._say = say
        self._can_resume = can_resume
        self._calls: SimpleQueue[Any] = SimpleQueue()  # None ends them
        self._replies: SimpleQueue[Reply] = SimpleQueue()
        self._is_over = False  # whether the logger has finished or failed
        self._process: subprocess.Popen[bytes] | None = None
        try:
            self._process = process = _start(folder.path / OUTPUT_FILE)
        except OSError as error:
            self._give_up(f"cannot be started ({error.strerror})")
            return
        self._calls.put(opening)
        threading.Thread(target=self._write_calls, args=[process.stdin], daemon=True).start()
        threading.Thread(target=self._read_replies, args=[process], daemon=True).start()

    def log(self, steps: int, metrics: dict[str, float]) -> None:
        self._call("log", steps, metrics)

    def video(self, steps: int, path: Path) -> None:
        self._call("video", steps, path)

    def finish(self, summary: dict[str, Any], seconds: float) -> None:
        """Give the logger that long to catch up and to finish, and then end its process."""
        if self._process is None:
            return
        try:
            self._call("finish", summary)
            self._wait(self._process, seconds)
            self._give_up(f"has not finished within {seconds:g} s of the run's end")
        finally:
            self._calls.put(None)
            if self._process.poll() is None:
                kill_trees(find_process(self._process.pid))
            self._process.wait()

    def check(self) -> None:
        """Show what the logger has had to say since the last check."""
        while not self._replies.empty():
            reply = self._replies.get()
            if reply.line:
                self._say(reply.line)
            if reply.failure:
                self._give_up(reply.failure)
            self._is_over |= reply.is_finished

    def _call(self, *call: Any) -> None:
        self.check()
        if not self._is_over:
            self._calls.put(call)

    def _wait(self, process: subprocess.Popen[bytes], seconds: float) -> None:
        started = time.monotonic()
        has_said_so = False
        while not (self._is_over and process.poll() is not None):
            waited = time.monotonic() - started
            if waited >= seconds:
                return
            if waited > QUIET_SECONDS and not has_said_so:
                self._say(f"Waiting for the logger, for at most {seconds:g} s.")
                has_said_so = True
            sign_of_life()
            time.sleep(CHECK_SECONDS)
            self.check()

    def _give_up(self, failure: str) -> None:
        if self._is_over:
            return
        self._is_over = True
        advice = f"See {self._folder.shown / OUTPUT_FILE}."
        if self._can_resume:
            advice += f" To give it the rest later: {resume_command(self._folder.shown)}"
        log.warning("The logger %s. The run does not depend on it. %s", failure, advice)

    def _write_calls(self, pipe: IO[bytes]) -> None:
        """In a thread, since the pipe fills up behind a slow logger."""
        with suppress(OSError), pipe:
            while (call := self._calls.get()) is not None:
                pipe.write(pickle.dumps(call))
                pipe.flush()

    def _read_replies(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout is not None
        with suppress(EOFError, OSError, pickle.UnpicklingError), process.stdout:
            while True:
                self._replies.put(pickle.load(process.stdout))
        # This counts only if the logger has neither finished nor failed before.
        self._replies.put(Reply(failure=f"has died with the exit status {process.wait()}"))


def _start(output_path: Path) -> subprocess.Popen[bytes]:
    """Not through multiprocessing, which would run the user's script again."""
    import_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    with output_path.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            env=os.environ | {"PYTHONPATH": import_path},
            start_new_session=True,  # it has no terminal to ask for a password on
        )
