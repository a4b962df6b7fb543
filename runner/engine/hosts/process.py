"""Runs a team in a process of its own, here or on Ray.

Calls that return nothing are queued, and sent with the next one that returns something. So a tick
takes one round trip, and teams learn in parallel while they are asked for their next actions.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from runner.core.clock import Clock
from runner.core.protocols import Event
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View
from runner.data.episodes import Episodes
from runner.data.fragments import PackedDecisions
from runner.engine.hosts.inline import InlineHost
from runner.engine.hosts.protocol import Traits
from runner.engine.hosts.recipe import Recipe
from runner.parallel.serving import Call
from runner.parallel.torch_setup import ProcessSettings, set_up
from runner.state.snapshot import Snapshot


class TeamServer:
    """The object in the other process: the team, and the frozen copy that plays its test.

    `ProcessHost` calls its methods by name, and through `do` those of either `InlineHost`.
    """

    def __init__(self, recipe: Recipe, copies: int, test: bool, settings: ProcessSettings) -> None:
        set_up(settings)
        self.hosts = {"team": InlineHost.start(recipe, copies, test)}

    def hello(self) -> Traits:
        return self.hosts["team"].traits

    def make_test_copy(self, copies: int) -> None:
        self.hosts["frozen_copy"] = self.hosts["team"].test_copy(copies)

    def do(self, target: str, method: str, *arguments: Any) -> Any:
        return getattr(self.hosts[target], method)(*arguments)

    def close(self) -> None:
        self.hosts["team"].close()


class Channel(Protocol):
    """The connection to a `TeamServer`: a `Child` process, or `Replicas` on Ray."""

    def send(self, calls: Sequence[Call]) -> None: ...

    def receive(self) -> Any: ...

    def close(self) -> None: ...


class ProcessHost:
    """The `Host` that forwards its calls to a `TeamServer`."""

    remote = True

    def __init__(self, recipe: Recipe, channel: Channel) -> None:
        self.recipe = recipe
        self.spec = recipe.spec
        self._channel = channel
        self._target = "team"
        self._queue: list[Call] = []  # shared with its test copies

    def wait(self) -> None:
        """Wait until the team is built. Start all hosts first, so that they build in parallel."""
        self.traits: Traits = self._channel.receive()

    def ask(self, view: View, clock: Clock) -> None:
        self._enqueue("ask", view, clock)
        self._enqueue("answer")
        self._flush()

    def answer(self) -> Tree:
        return self._channel.receive()

    def overrule(self, actions: Tree, reported: Array) -> None:
        self._enqueue("overrule", actions, reported)

    def observe(self, outcome: Outcome) -> None:
        self._enqueue("observe", outcome)

    def conclude_tick(self, view: View, episodes: Episodes | None) -> None:
        self._enqueue("conclude_tick", view, episodes)

    def learn(self, clock: Clock) -> None:
        self._enqueue("learn", clock)

    def absorb(self, packed: Mapping[int, Sequence[PackedDecisions | None]], ticks: float) -> None:
        self._enqueue("absorb", packed, ticks)

    def note_masks(self, agents: set[int]) -> None:
        self._enqueue("note_masks", agents)

    def request_weights(self, known_updates: int | None) -> None:
        self._enqueue("request_weights", known_updates)
        self._enqueue("answer")
        self._flush()

    def finish_learning(self) -> None:
        self._enqueue("finish_learning")
        self._flush()

    def notify(self, event: Event) -> None:
        self._call("notify", event)

    def metrics(self, clock: Clock) -> dict[str, float]:
        return self._call("metrics", clock)

    def snapshot(self) -> Snapshot | None:
        return self._call("snapshot")

    def capture(self, replays: bool) -> Any:
        return self._call("capture", replays)

    def restore(self, data: Any) -> list[str]:
        return self._call("restore", data)

    def change_game(self, recipe: Recipe, is_trial: bool = False) -> list[str]:
        lines = self._call("change_game", recipe, is_trial)
        if not is_trial:
            self.recipe = recipe
            self.spec = recipe.spec
            self._channel.send([("hello",)])
            self.wait()
        return lines

    def test_copy(self, copies: int) -> "ProcessHost":
        self._queue.append(("make_test_copy", copies))
        frozen_copy = copy.copy(self)
        frozen_copy._target = "frozen_copy"
        return frozen_copy

    def close(self) -> None:
        self._channel.close()

    def _enqueue(self, *call: Any) -> None:
        self._queue.append(("do", self._target, *call))

    def _flush(self) -> None:
        """Send the queued calls. `answer` then returns the result of the last."""
        self._channel.send(self._queue)
        self._queue.clear()

    def _call(self, *call: Any) -> Any:
        self._enqueue(*call)
        self._flush()
        return self._channel.receive()
