"""Steps the copies of an outside game in several processes.

All seeds are drawn here, in the order of the copies, so results do not depend on the workers.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pickle import PickleBuffer
from time import perf_counter
from typing import Any

import numpy as np

from runner.config.limits import cores
from runner.config.time_limit import time_limit
from runner.core.spec import Spec
from runner.core.stored import stored_state_dict
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View
from runner.games.adapters.batched_envs import BatchedEnvs, episode_seeds, space_seeds
from runner.parallel.processes import Child
from runner.parallel.records import RecordFormat
from runner.parallel.serving import HELLO, Call


class Messages:
    """The formats in which a game's actions, views and outcomes pass to and from its workers."""

    def __init__(self, spec: Spec, with_state: bool) -> None:
        groups = spec.groups
        actions = spec.join([group.actions.blank(1, len(group.agents)) for group in groups])
        obs = spec.join([group.observations.blank(1, len(group.agents)) for group in groups])
        masks = [group.actions.all_legal(1, len(group.agents)) for group in groups]
        legal = spec.join(masks) if spec.masked else None
        state = spec._states.blank(1) if with_state and spec.state_space is not None else None
        by_copy = np.zeros(1, bool)
        by_agent = np.zeros((1, len(spec.agents)), bool)
        view = _view_arrays(View(obs, by_agent, by_agent, legal, state))
        self.actions = RecordFormat((actions, by_copy))  # with the copies that are to be stepped
        self.view = RecordFormat(view)
        # The view, the rewards, the terminations, the truncations and `done`.
        self.outcome = RecordFormat((view, by_agent.astype(float), by_agent, by_agent, by_copy))


class Worker:
    """The object in each worker process, which holds some of the copies."""

    def __init__(
        self, make: Callable[[int], BatchedEnvs], copies: int, timeout: float | None
    ) -> None:
        self.game = make(copies)
        self.timeout = timeout
        self.messages = Messages(self.game.spec, with_state=True)

    def hello(self) -> Spec:
        """The first message to the parent process."""
        return self.game.spec

    def do(self, method: str, *arguments: Any) -> Any:
        """Call a method of the game, within the time limit."""
        with time_limit(self.timeout):
            return getattr(self.game, method)(*arguments)

    def skip_state(self) -> None:
        self.game.skip_state()
        self.messages = Messages(self.game.spec, with_state=False)

    def begin(self, rows: Array, seeds: Array) -> PickleBuffer:
        """Reset some copies, and return the view of all."""
        return self.messages.view.pack(_view_arrays(self.do("begin", rows, seeds)), len(rows))

    def step(self, records: PickleBuffer) -> tuple[PickleBuffer, dict[str, bytes]]:
        """Play a tick, and return its outcome, and apart from that its infos, whose names vary."""
        actions, rows = self.messages.actions.unpack([records])
        outcome = self.do("step", actions, rows)
        view = _view_arrays(outcome.view)
        arrays = view, outcome.reward, outcome.terminated, outcome.truncated, outcome.done
        info = {name: values.tobytes() for name, values in outcome.info.items()}
        return self.messages.outcome.pack(arrays, len(rows)), info

    def replay(self, episodes: Sequence[Any]) -> bool:
        """Replay stored episodes. That takes many steps, so it has no time limit."""
        return self.game.replay(episodes)

    def close(self) -> None:
        self.game.close()


class LocalWorker:
    """A worker in the main process, called like a `Child`. It works while its answer is awaited."""

    def __init__(self, make: Callable[[], Worker]) -> None:
        self.make = make
        self.worker: Worker | None = None
        self.busy = 0.0  # seconds that the last calls took
        self._calls = HELLO

    def send(self, calls: Sequence[Call], timed: bool = True) -> None:
        self._calls = calls

    def receive(self) -> Any:
        start = perf_counter()
        self.worker = self.worker or self.make()
        for method, *arguments in self._calls:
            result = getattr(self.worker, method)(*arguments)
        self.busy = perf_counter() - start
        return result

    def close(self) -> None:
        if self.worker:
            self.worker.close()


@stored_state_dict("outside_game", "episodes")
class Workers:
    """A batched game whose copies are divided among worker processes.

    If the workers would leave the main process no core, it is the first of them itself: two
    processes that take turns on one core empty each other's caches. That is not done with a
    `timeout`, as only a child can be stopped when it hangs.
    """

    def __init__(
        self,
        make: Callable[[int], BatchedEnvs],
        copies: int,
        rng: np.random.Generator,
        workers: int,
        timeout: float | None,
    ) -> None:
        self.rng = rng
        edges = np.linspace(0, copies, min(workers, copies) + 1).astype(int).tolist()
        self.slices = [slice(start, stop) for start, stop in pairwise(edges)]  # of the copies
        self.children: list[Child | LocalWorker] = []
        self.replayed = True  # false if a checkpoint's episodes could not be reproduced
        self.waited = 0.0  # seconds of the last call in which the average worker was idle
        shares_the_work = timeout is None and len(self.slices) >= max(cores(), 2)
        try:
            for index, rows in enumerate(self.slices):
                worker = partial(Worker, make, rows.stop - rows.start, timeout)
                place = index, len(self.slices)
                if index == 0 and shares_the_work:
                    self.children.append(LocalWorker(worker))
                else:
                    self.children.append(Child(f"Game worker {index}", worker, 1, timeout, place))
            specs = [child.receive() for child in self.children]
            self.spec = specs[0]
            self.messages = Messages(self.spec, with_state=True)
            seeds = space_seeds(rng, self.spec, copies)
            self._call_all([("do", "seed_spaces", seeds[rows]) for rows in self.slices])
        except BaseException:
            self.close()
            raise

    def skip_state(self) -> None:
        self._call_all([("skip_state",)] * len(self.children))
        self.messages = Messages(self.spec, with_state=False)

    def reset(self, rows: Array) -> View:
        seeds = episode_seeds(self.rng, rows)
        parts = self._call_all([("begin", rows[share], seeds[share]) for share in self.slices])
        return View(*self.messages.view.unpack(parts))

    def step(self, actions: Tree, rows: Array) -> Outcome:
        sent = self.messages.actions
        records = sent.pack((actions, rows), len(rows))
        results = self._call_all([("step", sent.select(records, share)) for share in self.slices])
        arrays = self.messages.outcome.unpack([outcome for outcome, _ in results])
        view, reward, terminated, truncated, done = arrays
        info = self._join_infos([info for _, info in results], reward.shape)
        return Outcome(View(*view), reward, terminated, truncated, done, info)

    def state_dict(self) -> dict[str, Any]:
        parts = self._call_all([("do", "state_dict")] * len(self.children))
        return {"episodes": [episode for part in parts for episode in part["episodes"]]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        calls = [("replay", state["episodes"][rows]) for rows in self.slices]
        self.replayed = all(self._call_all(calls, timed=False))

    def close(self) -> None:
        with ExitStack() as closers:  # all are closed, even if one fails
            for child in self.children:
                closers.callback(child.close)

    def _join_infos(
        self, parts: Sequence[dict[str, bytes]], shape: tuple[int, int]
    ) -> dict[str, Array]:
        """The workers' infos as arrays `[E, A]`. One that a worker lacks is NaN in its copies."""
        info: dict[str, Array] = {}
        for index, part in enumerate(parts):
            for name, values in part.items():
                if name not in info:
                    info[name] = np.full(shape, np.nan)
                info[name][self.slices[index]] = np.frombuffer(values).reshape(-1, shape[1])
        return info

    def _call_all(self, calls: Sequence[Call], timed: bool = True) -> list[Any]:
        """Send one call to each worker, then wait for all results."""
        start = perf_counter()
        for child, call in zip(self.children, calls, strict=True):
            child.send([call], timed)
        results = [child.receive() for child in self.children]
        mean_busy = sum(child.busy for child in self.children) / len(self.children)
        self.waited = perf_counter() - start - mean_busy
        return results


def _view_arrays(view: View) -> tuple[Tree, ...]:
    """What a game puts in a view, in the order of its fields."""
    return view.obs, view.acts, view.alive, view.legal, view.state
