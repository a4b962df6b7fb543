"""The open episodes of a server, with their step counters and their limits."""

import asyncio
import secrets
import time
from collections import OrderedDict, deque
from typing import Any, Protocol

from runner.games.external.report import Report
from runner.serving.bodies import Act, End
from runner.serving.refusal import RefusalError
from runner.serving.reports import ReportReader
from runner.serving.settings import Settings

KEPT_ANSWERS = 32  # of each open episode, for repeated steps
KEPT_ENDINGS = 10_000  # the latest episodes whose `end` can be repeated
# What simulators are told when a run ends.
FINISHED = 410, "Training is over."
STOPPED = 503, "The run has stopped. It may be resumed."


class Player(Protocol):
    """What answers the requests. Its methods are called in the event loop, and must not wait."""

    def act(self, episode: str, report: Report) -> "asyncio.Future[dict[str, Any]]":
        """The actions to come, by agent and as JSON. It may raise a `RefusalError` instead."""

    def end(self, episode: str, report: Report | None) -> None:
        """Forget an episode in which it has acted. Without a report, it has been abandoned."""


class Episode:
    """An open episode. `steps` counts its accepted requests. The last answer may be pending."""

    __slots__ = "answers", "heard_at", "steps"

    def __init__(self) -> None:
        self.steps = 0
        self.answers: deque[asyncio.Future[dict[str, Any]]] = deque(maxlen=KEPT_ANSWERS)
        self.heard_at = time.monotonic()

    @property
    def is_answered(self) -> bool:
        return not self.answers or self.answers[-1].done()


class Episodes:
    """The open episodes, by id. Only the event loop may call its methods.

    A request changes nothing until it has passed every check.
    """

    def __init__(self, reader: ReportReader, player: Player, settings: Settings) -> None:
        self.reader = reader
        self.player = player
        self.settings = settings
        self.open: OrderedDict[str, Episode] = OrderedDict()  # the longest silent comes first
        self.closing: tuple[int, str] | None = None  # once set, every request's status and reason
        self.refused_at = 0.0  # when that was last given
        self._ended: OrderedDict[str, int] = OrderedDict()  # the step of each one's `end`

    def begin(self) -> str:
        self._check_open(None)
        self.drop_idle()
        if len(self.open) >= self.settings.max_episodes:
            raise RefusalError(
                429,
                "episodes",
                f"are at their limit of {self.settings.max_episodes:,} open ones. End one, try "
                f"again later, or raise {self.settings.key_of('max_episodes')}.",
            )
        name = secrets.token_hex(12)
        self.open[name] = Episode()
        return name

    async def act(self, name: str, body: Act) -> dict[str, Any]:
        self._check_open(name)
        episode = self._find(name)
        if body.step is not None and 0 < episode.steps - body.step <= len(episode.answers):
            answer = episode.answers[body.step - episode.steps]
        else:
            self._check_step(episode, body.step)
            answer = self.player.act(name, self.reader.read_act(body))
            episode.answers.append(answer)
            episode.steps += 1
            answer.add_done_callback(lambda _: self._mark_active(name))
        # Several requests may wait for it, and one that is cancelled must not cancel it.
        return answer.result() if answer.done() else await asyncio.shield(answer)

    def end(self, name: str, body: End) -> None:
        if name in self._ended and body.step in (None, self._ended[name]):
            return
        self._check_open(name)
        episode = self._find(name)
        self._check_step(episode, body.step)
        report = self.reader.read_end(body)
        if episode.steps:
            self.player.end(name, report)
        del self.open[name]
        self._ended[name] = episode.steps
        if len(self._ended) > KEPT_ENDINGS:
            self._ended.popitem(last=False)

    def drop_idle(self) -> None:
        """Abandon the episodes that have been silent for too long, unless they await an answer."""
        deadline = time.monotonic() - self.settings.idle_timeout
        while self.open:
            name, episode = next(iter(self.open.items()))
            if episode.heard_at > deadline:
                return
            if not episode.is_answered:
                self._mark_active(name)
                continue
            del self.open[name]
            if episode.steps:
                self.player.end(name, None)

    def close(self, status: int, reason: str) -> None:
        """Refuse the requests that await an answer, and all later ones."""
        self.closing = status, reason
        self.refused_at = time.monotonic()
        for name, episode in list(self.open.items()):
            if not episode.is_answered:
                episode.answers[-1].set_exception(RefusalError(status, None, reason))
                del self.open[name]

    def _check_open(self, name: str | None) -> None:
        if self.closing is not None:
            self.open.pop(name or "", None)  # its simulator knows now
            self.refused_at = time.monotonic()
            status, reason = self.closing
            raise RefusalError(status, None, reason)

    def _find(self, name: str) -> Episode:
        if name in self._ended:
            raise RefusalError(409, "id", "is of an episode that has ended. Begin another.")
        if name not in self.open:
            raise RefusalError(
                404,
                "id",
                "is of no open episode. One is dropped when the server stops, or after "
                f"{self.settings.idle_timeout:g} s without a request "
                f"({self.settings.key_of('idle_timeout')}). Begin another.",
            )
        self._mark_active(name)
        return self.open[name]

    def _mark_active(self, name: str) -> None:
        if name in self.open:
            self.open[name].heard_at = time.monotonic()
            self.open.move_to_end(name)

    @staticmethod
    def _check_step(episode: Episode, step: int | None) -> None:
        if step is not None and step != episode.steps:
            raise RefusalError(409, "step", f"is {step}, but the next is {episode.steps}.")
        if not episode.is_answered:
            problem = f"{episode.steps - 1} is still being answered. Wait for its actions."
            raise RefusalError(409, "step", problem)
