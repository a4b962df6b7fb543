"""An object in a child process, whose methods are called through a pipe and shared memory.

The shared memory has no name, so nothing of it outlives the processes, however they end.
"""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from time import perf_counter
from typing import Any, TypeAlias

import cloudpickle

from runner.core.errors import RunError, RunnerError

Call: TypeAlias = tuple[Any, ...]  # a method's name, then its arguments

SHARED_BYTES = 4 << 20  # each way; what does not fit goes through the pipe
GRACE = 5.0  # seconds for a child to report a time-out, or to close, by itself
THREAD_COUNTS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"


class Wire:
    """One end. Each message is answered before the next, so one buffer each way is enough."""

    def __init__(self, pipe: Any, outbox: Any, inbox: Any) -> None:
        self.pipe = pipe
        self.outbox, self.inbox = (memoryview(box).cast("B") for box in (outbox, inbox))

    def send(self, message: Any) -> None:
        ends = [0]

        def in_band(buffer: pickle.PickleBuffer) -> bool:
            raw = buffer.raw()
            if not 0 < len(raw) <= len(self.outbox) - ends[-1]:
                return True
            ends.append(ends[-1] + len(raw))
            self.outbox[ends[-2] : ends[-1]] = raw
            return False

        body = pickle.dumps(message, protocol=5, buffer_callback=in_band)
        self.pipe.send((ends, body))

    def receive(self) -> Any:
        ends, body = self.pipe.recv()
        buffers = [bytearray(self.inbox[ends[i] : end]) for i, end in enumerate(ends[1:])]
        return pickle.loads(body, buffers=buffers)


class Child:
    """`make()` builds the object. The first `receive` waits for its `hello()`."""

    def __init__(
        self, name: str, make: Callable[[], Any], threads: int, timeout: float | None
    ) -> None:
        self.name, self.timeout = name, timeout
        self._patience: float | None = None  # for the answer that is due
        self.busy = 0.0  # seconds that it took over the last calls
        spawn = multiprocessing.get_context("spawn")
        (pipe, far), down, up = spawn.Pipe(), *(spawn.RawArray("B", SHARED_BYTES) for _ in "12")
        self.wire = Wire(pipe, down, up)
        arguments = name, cloudpickle.dumps(make), far, up, down
        self.process = spawn.Process(target=_serve, args=arguments, name=name)
        # It inherits the ignored SIGINT: Ctrl-C reaches all of us, but is the run's to handle.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        given = {name: os.environ[name] for name in THREAD_COUNTS if name in os.environ}
        os.environ.update(dict.fromkeys(THREAD_COUNTS, str(threads)))
        try:
            self.process.start()
        finally:
            for count in THREAD_COUNTS:
                del os.environ[count]
            os.environ.update(given)
            signal.signal(signal.SIGINT, handler)
        far.close()

    def send(self, calls: Sequence[Call], timed: bool = True) -> None:
        self._patience = self.timeout * len(calls) + GRACE if self.timeout and timed else None
        try:
            self.wire.send(calls)
        except OSError:
            raise self._death() from None

    def receive(self) -> Any:
        """The result of the last of the calls. The child's log lines and errors become ours."""
        ready = wait([self.wire.pipe, self.process.sentinel], self._patience)
        if not ready:
            raise RunError(f"{self.name} has not answered within flow.timeout={self.timeout:g} s.")
        try:
            if self.wire.pipe not in ready:
                raise EOFError
            result, error, lines, self.busy = self.wire.receive()
        except (EOFError, OSError):
            raise self._death() from None
        for logger, level, line in lines:
            logging.getLogger(logger).log(level, "%s", line)
        if error is not None:
            raise error
        return result

    def call(self, *call: Any) -> Any:
        self.send([call])
        return self.receive()

    def close(self) -> None:
        self.wire.pipe.close()
        self.process.join(GRACE)
        self.process.kill()
        self.process.join()

    def _death(self) -> RunError:
        self.process.join(GRACE)
        code = self.process.exitcode or 0
        how = f"by {signal.Signals(-code).name}" if code < 0 else f"with the exit status {code}"
        return RunError(f"{self.name} has died {how}.")


class _Lines(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[str, int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append((record.name, record.levelno, self.format(record)))


def _serve(name: str, make: bytes, *ends: Any) -> None:
    # The run needs its children for a checkpoint. Unlike SIG_IGN, a handler is not passed on to
    # the programs that a game starts.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: None)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    wire, log, served = Wire(*ends), _Lines(), None
    logging.basicConfig(handlers=[log], level=logging.INFO, format="%(message)s", force=True)
    calls: Sequence[Call] = [("hello",)]
    while True:
        result, error, began = None, None, perf_counter()
        try:
            served = served or pickle.loads(make)()
            for method, *arguments in calls:
                result = getattr(served, method)(*arguments)
        except RunnerError as own:
            error = own
        except Exception:
            error = RunError(f"{name} has failed.\n{traceback.format_exc()}")
        try:
            wire.send((result, error, log.lines, perf_counter() - began))
            log.lines = []
            calls = wire.receive()
        except (EOFError, OSError):
            break
    if served is not None:
        served.close()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os._exit(1)
