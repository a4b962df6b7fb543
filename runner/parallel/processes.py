"""An object in a child process, whose methods are called through a `Channel`."""

import math
import os
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any

from runner.core.annotations import pickle_with_code
from runner.core.errors import RunError
from runner.parallel import watchdog
from runner.parallel.channel import Channel
from runner.parallel.serving import HELLO, Answer, Call, Server
from runner.parallel.spawning import SPAWN, cause_of_death, end, spawn

SHARED_BYTES = 4 << 20  # each way; what does not fit goes through the socket
GRACE_SECONDS = 5.0  # for a child to report a time-out, or to close, by itself
CHECK_SECONDS = 0.5  # between looks at a child that has not answered yet
CLOSE: Sequence[Call] = [("close",)]


class Child:
    """The parent's handle on an object in a child process.

    `make()` builds the object there. The first `receive` waits for its `hello()`.
    `place` is `(i, n)` for the i-th of n children that work at the same time.
    """

    def __init__(
        self,
        name: str,
        make: Callable[[], Any],
        threads: int,
        timeout: float | None,
        place: tuple[int, int],
    ) -> None:
        self.name = name
        self.timeout = timeout
        self.busy = 0.0  # seconds that the child spent on the last calls
        self._allowed_seconds = math.inf  # for the pending answer
        self._asked_at: float | None = perf_counter()  # None if no answer is pending
        self._is_closed = False
        self._signs_of_life = SPAWN.RawValue("Q")  # the child counts them
        parent_end, child_end = socket.socketpair()
        to_child = SPAWN.RawArray("B", SHARED_BYTES)
        to_parent = SPAWN.RawArray("B", SHARED_BYTES)
        self.channel = Channel(parent_end, outbox=to_child, inbox=to_parent)
        child_channel = child_end, to_parent, to_child
        cores = _cores_for(*place)
        arguments = name, pickle_with_code(make), cores, child_channel, self._signs_of_life
        with child_end:
            self.process = spawn(name, _serve, arguments, threads)

    def send(self, calls: Sequence[Call], timed: bool = True) -> None:
        """Start the calls without waiting for them. If `timed`, each may take `timeout` seconds."""
        if self.timeout and timed:
            self._allowed_seconds = self.timeout * len(calls) + GRACE_SECONDS
        else:
            self._allowed_seconds = math.inf
        self._asked_at = perf_counter()
        try:
            self.channel.send(calls)
        except OSError:
            raise self._death_error() from None

    def receive(self) -> Any:
        """Wait for the last call's result. The child's lines are logged and its error raised."""
        if not self.channel.wait(CHECK_SECONDS):
            self._wait_longer()
        try:
            answer = Answer(*self.channel.receive())
        except (EOFError, OSError):
            raise self._death_error() from None
        self._asked_at = None
        self.busy = answer.seconds
        return answer.take()

    def _wait_longer(self) -> None:
        """Wait for a slow answer, and pass the child's signs of life on to the watchdog."""
        deadline = perf_counter() + self._allowed_seconds - CHECK_SECONDS
        signs_seen = self._signs_of_life.value
        while not self.channel.wait(CHECK_SECONDS):
            if not self.process.is_alive():  # a process that it has started holds the socket open
                raise self._death_error()
            if perf_counter() > deadline:
                raise RunError(
                    f"{self.name} has not answered within flow.timeout={self.timeout:g} s."
                )
            if self._signs_of_life.value != signs_seen:
                signs_seen = self._signs_of_life.value
                watchdog.sign_of_life()

    def call(self, *call: Any) -> Any:
        """Call one method, given as its name and its arguments, and wait for the result."""
        self.send([call])
        return self.receive()

    def close(self) -> None:
        """Close the object and end the child. An error in that is raised, unless one already is."""
        if self._is_closed:
            return
        self._is_closed = True
        if self._asked_at is not None and not self.channel.wait(0):
            # It may hang, and the run has no time to wait for one such child after another.
            deadline = self._asked_at + GRACE_SECONDS
        else:
            deadline = perf_counter() + GRACE_SECONDS
        try:
            if self._asked_at is None and sys.exception() is None:
                self.send(CLOSE)
                if self.channel.wait(GRACE_SECONDS):
                    self.receive()
        finally:
            self.channel.close()
            end(self.process, deadline - perf_counter())

    def _death_error(self) -> RunError:
        self.process.join(GRACE_SECONDS)
        return RunError(f"{self.name} has died {cause_of_death(self.process)}.")


def _cores_for(index: int, count: int) -> list[int]:
    """The cores to pin the `index`-th of `count` children to; none if there are too few.

    Left to itself, Linux often wakes two children on one core, where they take turns.
    """
    allowed = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    size = len(allowed) // count
    return allowed[index * size : (index + 1) * size]


def _serve(
    name: str,
    make: bytes,
    cores: list[int],
    channel_parts: tuple[socket.socket, Any, Any],
    signs_of_life: Any,
) -> None:
    """The child's main loop: answer calls until the parent closes the object or the channel."""

    def count_sign_of_life() -> None:
        signs_of_life.value += 1

    # The run needs its children for a checkpoint. Unlike SIG_IGN, a handler is not passed on to
    # the programs that a game starts.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: None)
    if cores:
        with suppress(OSError):
            os.sched_setaffinity(0, cores)
    watchdog.relay_signs_of_life(count_sign_of_life)
    channel = Channel(*channel_parts)
    server = Server(name, make)
    calls = HELLO
    with suppress(EOFError, OSError):
        while True:
            answer = server.answer(calls)
            channel.send(tuple(answer))  # a class would be imported by name at each end
            if calls == CLOSE:
                return
            if cores:
                channel.spin()
            calls = channel.receive()
    if server.served is not None and calls != CLOSE:
        server.served.close()
