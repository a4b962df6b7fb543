"""A client for `marl-serve` and `marl-run env=external`.

It needs only Python's standard library, so this one file can be copied to any simulator:

    with Client("http://127.0.0.1:8000") as client:
        episode = client.begin()
        actions = episode.act({"agent": observation})
        actions = episode.act({"agent": next_observation}, rewards={"agent": 1.0})
        episode.end({"agent": last_observation}, rewards={"agent": 1.0}, truncated=False)

A client keeps one connection, so give each thread its own.
"""

from __future__ import annotations

import http.client
import json
import os
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

__all__ = ["Client", "Episode", "EpisodeLostError", "RefusedError", "TrainingOverError"]

CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
TRY_AGAIN = 429, 503  # the server is full, or its run has stopped and may be resumed


class RefusedError(Exception):
    """The server has refused a request, which has changed nothing.

    `status` is the HTTP status, and `detail` says what is wrong and how to fix it. `field` is the
    part of the request that is at fault, such as `"observations.agent"`, or `None`.
    """

    def __init__(self, status: int, detail: str, field: str | None = None) -> None:
        super().__init__(status, detail, field)
        self.status = status
        self.detail = detail
        self.field = field

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})"


class EpisodeLostError(RefusedError):
    """The server has dropped the episode, as it was idle or the run was resumed. Begin another."""


class TrainingOverError(RefusedError):
    """The run has ended, and needs no more episodes."""


class Client:
    """A connection to `marl-serve` or to `marl-run env=external`, for one thread.

    - `url`: the server's address.
    - `token`: the server's token. By default it is the environment variable `MARL_TOKEN`.
    - `patience`: for how many seconds a request is repeated while the server is out of reach,
      full or stopped. Each request carries its step, so none is played twice.
    - `timeout`: the seconds to wait for one response.

    A request that fails raises `RefusedError`, or `ConnectionError` if there is no response.
    A `with` block closes the connection.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        token: str | None = None,
        patience: float = 120.0,
        timeout: float = 600.0,
    ) -> None:
        parts = urlsplit(url)
        if parts.scheme not in CONNECTIONS or not parts.hostname:
            raise ValueError(f"{url!r} should be a URL such as http://127.0.0.1:8000.")
        self.url = url
        self.patience = patience
        self._prefix = parts.path.rstrip("/")
        self._connection = CONNECTIONS[parts.scheme](parts.netloc, timeout=timeout)
        self._headers = {"Content-Type": "application/json"}
        token = token or os.environ.get("MARL_TOKEN", "").strip()
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def spec(self) -> dict[str, Any]:
        """Ask the server for its agents, their spaces and its limits.

        Returns a dict of `agents`, `observation_spaces` and `action_spaces` by agent,
        `state_space` and `limits`. A space is a dict such as `{"type": "Discrete", "n": 2, ...}`.
        """
        return self._request("GET", "/spec", None)

    def begin(self) -> Episode:
        """Begin an episode, and return it. Several may be open at a time."""
        return Episode(self, self._request("POST", "/episodes", {})["id"])

    def close(self) -> None:
        """Close the connection. Open episodes stay open until the server finds them idle."""
        self._connection.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(self, method: str, path: str, fields: dict[str, Any] | None) -> dict[str, Any]:
        body = None if fields is None else json.dumps(_plain(fields)).encode()
        deadline = None
        pause = 0.01
        while True:
            failure: Exception
            try:
                self._connection.request(method, self._prefix + path, body, self._headers)
                response = self._connection.getresponse()
                text = response.read()
            except (OSError, http.client.HTTPException) as error:
                self._connection.close()
                failure = ConnectionError(f"There is no answer from {self.url}: {error}")
            else:
                if response.status == 200:
                    return json.loads(text)
                failure = _refusal(response.status, text)
                if response.status not in TRY_AGAIN:
                    raise failure
            if deadline is None:
                deadline = time.monotonic() + self.patience
            if time.monotonic() >= deadline:
                raise failure
            time.sleep(pause)
            pause = min(2 * pause, 0.25)


class Episode:
    """One episode, from `Client.begin`. Call `act` for each step of the game, and then `end`.

    `id` is the server's name for it, and `step` counts its accepted requests. Values may be
    numbers, lists, dicts, numpy arrays or torch tensors.
    """

    def __init__(self, client: Client, id: str) -> None:
        self.id = id
        self.step = 0
        self._client = client

    def act(
        self,
        observations: Mapping[Any, Any],
        rewards: Mapping[Any, Any] | None = None,
        *,
        terminated: Mapping[Any, Any] | None = None,
        infos: Mapping[Any, Any] | None = None,
        actions: Mapping[Any, Any] | None = None,
        state: Any = None,
    ) -> dict[str, Any]:
        """Report one step, and return the actions of the agents that act, by agent.

        All arguments but `state` are dicts by agent.

        - `observations`: of the agents that are to act now.
        - `rewards`: those earned since the last call. A missing one is 0.
        - `terminated`: true for an agent that will get no more reward. It gets no action.
        - `infos`: an agent's `"action_mask"`, with a 1 for each legal choice, and numbers to log.
        - `actions`: what the simulator itself does on these observations. They are returned too.
        - `state`: the global state. It is required if the server has a `state_space`.

        The actions are plain numbers, lists and dicts, nested like the action space. Raises
        `EpisodeLostError` if the server has dropped the episode, and `TrainingOverError` if its
        run has ended.
        """
        return self._send(
            "act",
            observations=observations,
            rewards=rewards,
            terminated=terminated,
            infos=infos,
            actions=actions,
            state=state,
        )["actions"]

    def end(
        self,
        observations: Mapping[Any, Any] | None = None,
        rewards: Mapping[Any, Any] | None = None,
        truncated: bool | Mapping[Any, Any] = False,
        *,
        infos: Mapping[Any, Any] | None = None,
        state: Any = None,
    ) -> None:
        """End the episode, with the result of its last step.

        - `observations`: by agent, of those that would have acted next.
        - `rewards`: by agent, those earned since the last `act`.
        - `truncated`: whether the episode was cut short, as by a time limit, for all agents or by
          agent. An agent that is not truncated is terminated.
        - `infos`, `state`: as in `act`.
        """
        self._send(
            "end",
            observations=observations,
            rewards=rewards,
            truncated=truncated,
            infos=infos,
            state=state,
        )

    def _send(self, route: str, **fields: Any) -> dict[str, Any]:
        given = {name: value for name, value in fields.items() if value is not None}
        path = f"/episodes/{self.id}/{route}"
        answer = self._client._request("POST", path, {**given, "step": self.step})
        self.step += 1
        return answer


def _plain(value: Any) -> Any:
    """A value as JSON takes it. Arrays and tensors become lists, and named tuples objects."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "_asdict"):  # such as Gymnasium's GraphInstance
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(part) for part in value]
    return value


def _refusal(status: int, text: bytes) -> RefusedError:
    try:
        answer = json.loads(text)
        detail, field = answer["detail"], answer.get("field")
    except (ValueError, LookupError, TypeError):  # a proxy's page
        detail, field = text[:200].decode(errors="replace"), None
    if status == 410:
        return TrainingOverError(status, detail, field)
    if status == 404 and field == "id":
        return EpisodeLostError(status, detail, field)
    return RefusedError(status, detail, field)
