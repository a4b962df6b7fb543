"""Carries requests from the server's thread to a run that trains, and their answers back."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from runner.games.external.report import Report
from runner.serving.refusal import invalid


class Request(NamedTuple):
    episode: str
    report: Report | None  # None: the episode is abandoned
    answer: "asyncio.Future[dict[str, Any]] | None"  # None at the end of an episode
    is_first: bool = False  # of its episode


class Inbox:
    """The `Player` of `env=external`. `take` and `answer` are for the thread that trains.

    `must_choose` has the agents whose actions a simulator may not report, each with the reason.
    """

    def __init__(self, must_choose: Mapping[str, str]) -> None:
        self._must_choose = must_choose
        self._known: set[str] = set()  # the episodes that have begun, and not ended
        self._gathered: list[Request] = []
        self._queue: SimpleQueue[list[Request]] = SimpleQueue()

    def act(self, episode: str, report: Report) -> "asyncio.Future[dict[str, Any]]":
        for agent in report.actions:
            if agent in self._must_choose:
                raise invalid(f"actions.{agent}", self._must_choose[agent])
        answer = asyncio.get_running_loop().create_future()
        self._put(Request(episode, report, answer, is_first=episode not in self._known))
        self._known.add(episode)
        return answer

    def end(self, episode: str, report: Report | None) -> None:
        self._known.discard(episode)
        self._put(Request(episode, report, None))

    def _put(self, request: Request) -> None:
        """Requests that arrive together are passed on together, and so share a tick."""
        if not self._gathered:
            asyncio.get_running_loop().call_soon(self._pass_on)
        self._gathered.append(request)

    def _pass_on(self) -> None:
        self._queue.put(self._gathered)
        self._gathered = []

    def take(self, timeout: float) -> list[Request]:
        """All requests so far, in order. If there is none, it waits up to `timeout` seconds."""
        requests = []
        with suppress(Empty):
            requests += self._queue.get(timeout=timeout)
            while not self._queue.empty():
                requests += self._queue.get()
        return requests

    @staticmethod
    def answer(answers: Sequence[tuple[Request, dict[str, Any]]]) -> None:
        """Give each request its actions."""

        def deliver() -> None:
            for request, actions in answers:
                if request.answer is not None and not request.answer.done():
                    request.answer.set_result(actions)

        if answers and (first := answers[0][0].answer) is not None:
            first.get_loop().call_soon_threadsafe(deliver)
