"""Steps a game for `check_game`, which unlike the platform must control each copy by itself."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from runner.checks.game_rules import EpisodeRules, check_outcome_values, check_view_values
from runner.core.errors import RunError
from runner.core.seeds import stream
from runner.core.trees import Array, Tree, tree_leaves, tree_map, widen
from runner.core.view import View
from runner.engine.game_checks import check_outcome, check_view
from runner.engine.platform import innermost
from runner.engine.setup import Setup
from runner.state.capture import state_accessors

COPIES = 7  # few games have as many agents, so swapped axes show in the shapes

Checksums: TypeAlias = dict[str, Array]  # [E] for each part of a view or an outcome


class GameDriver:
    """A newly opened game, whose results are checked. Every such game gets an equal `rng`.

    `running[E]` marks the copies that are in an episode. With `episode_rules`, those are checked
    too.
    """

    def __init__(self, setup: Setup, episode_rules: bool = False) -> None:
        self.setup = setup
        self.rng = stream(setup.seed, "check", "game")
        self.game = setup.open_game(COPIES, self.rng)
        self.spec = self.game.spec
        self.rules = EpisodeRules(self.spec, COPIES) if episode_rules else None
        self.running = np.zeros(COPIES, bool)
        self.length = np.zeros(COPIES, int)  # of each copy's episode so far
        self.acts = np.zeros((COPIES, len(self.spec.agents)), bool)
        self.view: Any = None
        self.ticks = 0
        self.episodes = 0  # that the game itself has ended
        self.info_names: set[str] = set()

    def reset(self, rows: Array) -> Checksums:
        with self._calling("reset"):
            view = deepcopy(check_view(self.game.reset(rows.copy()), self.spec, COPIES))
            check_view_values(view, self.spec, rows, terminated=np.zeros_like(self.acts))
            if self.rules:
                self.rules.after_reset(view, rows)
        self.view = view
        self.acts[rows] = view.acts[rows]
        self.running |= rows
        self.length[rows] = 0
        return self.view_checksums()

    def step(self, actions: Tree) -> Checksums:
        rows = self.running.copy()
        with self._calling("step"):
            outcome = self.game.step(deepcopy(actions), rows.copy())
            check_outcome(outcome, self.spec, rows)
            outcome = deepcopy(replace(outcome, info=dict(outcome.info)))
            check_outcome_values(outcome, self.spec, rows)
            if self.rules:
                self.rules.after_step(outcome, rows)
        self.ticks += 1
        self.length += rows
        self.episodes += int((outcome.done & rows).sum())
        self.info_names.update(outcome.info)
        self.running &= ~outcome.done & (self.length < (self.setup.options.max_steps or np.inf))
        self.view = outcome.view
        leaving = outcome.terminated | outcome.truncated
        self.acts = outcome.view.acts & self.running[:, None] & ~leaving

        checksums = self.view_checksums()
        for name in "reward", "terminated", "truncated", "done":
            checksums[name] = _checksums(getattr(outcome, name), rows)
        return checksums

    def random_actions(self, rng: np.random.Generator) -> Tree:
        """Legal actions, which are blank where an agent does not act, as the platform's are."""
        by_group = []
        for group, legal in zip(self.spec.groups, self._masks(self.view), strict=True):
            codec = group.actions
            acts = self.acts[:, group.index]
            mask = codec.flat_mask(legal) if legal is not None and codec.width else None
            by_group.append(codec.check(codec.sample(rng, acts.shape, mask), legal, acts))
        return self.spec.join(by_group)

    def view_checksums(self) -> Checksums:
        """The checksums of what the agents that act now see."""
        checksums = {"acts": _checksums(self.acts, self.running)}
        by_group = {"observation": self.spec.split(self.view.obs), "mask": self._masks(self.view)}
        for name, trees in by_group.items():
            checksums[name] = np.zeros(COPIES, np.int64)
            for group, tree in zip(self.spec.groups, trees, strict=True):
                checksums[name] += _checksums(tree, self.acts[:, group.index])
        checksums["state"] = _checksums(self.view.state, self.running)
        return checksums

    def generator_states(self) -> list[Any]:
        """The states of `rng`, and of the generators that the game holds in its attributes."""
        return [deepcopy(accessors.get()) for accessors in self._generators()]

    def set_generator_states(self, states: list[Any]) -> None:
        for accessors, state in zip(self._generators(), states, strict=False):
            accessors.set(state)

    def _generators(self) -> list[Any]:
        attributes = getattr(innermost(self.game), "__dict__", {})
        values = [self.rng, *tree_leaves(attributes)]
        kinds = "Generator", "RandomState", "Random"  # of numpy, torch and Python
        return [state_accessors(value) for value in values if type(value).__name__ in kinds]

    def _masks(self, view: View) -> list[Tree]:
        if view.legal is None:
            return [None] * len(self.spec.groups)
        return list(self.spec.split(view.legal))

    @contextmanager
    def _calling(self, method: str) -> Iterator[None]:
        place = f"In the game's {method}, at tick {self.ticks:,}"
        try:
            yield
        except RunError as error:
            raise RunError(f"{place}: {error}") from None
        except Exception as error:
            error.add_note(f"{place}.")
            if method == "step" and not self.running.all():
                error.add_note("Copies outside `rows` were waiting, which a game must allow for.")
            raise


def _checksums(tree: Tree, in_use: Array) -> Array:
    """For each copy, a checksum of the values that are in use."""
    arrays = list(tree_leaves(tree_map(lambda x: np.where(widen(in_use, x), x, 0), tree)))
    by_copy = [b"".join(array[row].tobytes() for array in arrays) for row in range(COPIES)]
    return np.array([zlib.crc32(data) for data in by_copy])
