"""Lets a flow finish its tick before it stops."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

STOPS = signal.SIGINT, signal.SIGTERM


@contextmanager
def deferring() -> Iterator[list[int]]:
    """Inside, the first stop signal only goes into the list. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    previous = {stop: signal.signal(stop, note) for stop in STOPS}
    try:
        yield received
    finally:
        for stop, handler in previous.items():
            signal.signal(stop, handler)
