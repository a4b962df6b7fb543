"""Runs the application in uvicorn, in the calling thread or in one of its own."""

import logging
import socket
import threading
import time

import httptools  # noqa: F401  uvicorn would look for it only when it starts
import uvicorn

from runner.core.errors import RunError
from runner.core.spec import Spec
from runner.serving.app import make_app
from runner.serving.episodes import STOPPED, Episodes
from runner.serving.settings import BACKLOG, url_of

# Once training is over, a server stays to say so: until it has told each simulator that has an
# open episode and none has asked for a moment, but not for long.
QUIET_SECONDS = 0.5
LINGER_SECONDS = 5.0
SHUTDOWN_SECONDS = 2


class Server(uvicorn.Server):
    """Serves `episodes` on a socket that is already listening."""

    def __init__(self, spec: Spec, episodes: Episodes, listener: socket.socket, title: str) -> None:
        config = uvicorn.Config(
            make_app(spec, episodes, title),
            loop="asyncio",
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,  # its warnings are of the clients' mistakes
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=max(5, round(episodes.settings.idle_timeout)),
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        super().__init__(config)
        self.episodes = episodes
        self.listener = listener
        self.url = url_of(listener)
        self._thread: threading.Thread | None = None
        self._closing: tuple[int, str] | None = None
        self._closed_at = 0.0

    def serve_here(self) -> None:
        """Serve until a stop signal arrives."""
        self.run([self.listener])

    def serve_in_thread(self) -> None:
        self._thread = threading.Thread(target=self.serve_here, name="server", daemon=True)
        self._thread.start()

    def check_alive(self) -> None:
        if self._thread is not None and not self._thread.is_alive():
            raise RunError(f"The server at {self.url} has stopped. Its error is above.")

    def turn_away(self, refusal: tuple[int, str]) -> None:
        """Refuse all further requests with this status and reason, and soon stop.

        Any thread may call it. Only the first call counts.
        """
        if self._closing is None:
            self._closed_at = time.monotonic()
            self._closing = refusal

    def close(self) -> None:
        self.turn_away(STOPPED)
        if self._thread is not None:
            self._thread.join(LINGER_SECONDS + 2 * SHUTDOWN_SECONDS)
        self.listener.close()

    async def on_tick(self, counter: int) -> bool:
        """Uvicorn calls this ten times a second. Returns whether to stop."""
        episodes = self.episodes
        if self._closing is None:
            episodes.drop_idle()
            return await super().on_tick(counter)
        if episodes.closing is None:
            episodes.close(*self._closing)
        if self._closing is STOPPED:  # a client that finds no server does the same: it tries again
            return True
        now = time.monotonic()
        is_quiet = not episodes.open and now - episodes.refused_at >= QUIET_SECONDS
        return is_quiet or now - self._closed_at >= LINGER_SECONDS
