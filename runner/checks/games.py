"""Finds the faults of a game, by playing it at random and then playing that again in other ways."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from runner.checks.faults import checkpoint_advice
from runner.checks.game_driver import COPIES, Checksums, GameDriver
from runner.checks.setups import make_setup
from runner.config.options import GameOptions
from runner.core.errors import RunError, suggest
from runner.core.seeds import stream
from runner.core.trees import Array, Tree, tree_leaves, tree_map, widen
from runner.data.episodes import InfoMetric
from runner.engine.hosts.global_generators import GlobalGenerators
from runner.engine.platform import innermost
from runner.engine.setup import Setup
from runner.state.capture import capture
from runner.state.restore import restore

RECORDED_CALLS = 80
CHECKPOINT_CALLS = (4, 13, 41)  # the calls before which a checkpoint is restored
RESET_EVERY = 3  # calls between the extra resets of one copy
WAIT_TICKS = 8  # the first copy is reset only at multiples of this, as copies wait in a test
MIN_TICKS = 100
MAX_TICKS = 10_000  # of an episode without env.max_steps

ALL = np.ones(COPIES, bool)
LAST = np.arange(COPIES) == COPIES - 1


class Call(NamedTuple):
    """One call of a game, and what came of it."""

    reset_rows: Array | None  # None in a step
    actions: Tree  # None in a reset
    checksums: Checksums
    generator_states: list[Any]  # after the call


def check_game(env: Mapping[str, Any]) -> None:
    """Raise an error for the first fault of the game that this section `env` describes."""
    with closing(make_setup(env)) as setup:
        with GlobalGenerators(setup.seed, "recorded"):
            calls = list(islice(_play(GameDriver(setup)), RECORDED_CALLS))
        with GlobalGenerators(setup.seed, "repeated"):
            _check_repeats(setup, calls)
            _check_independence(setup, calls)
            _check_partial_resets(setup, calls)
            _check_whole_episodes(setup)
            _check_checkpoints(setup, calls)


def _play(driver: GameDriver) -> Iterator[Call]:
    """Play at random for ever."""
    rng = stream(driver.setup.seed, "check", "actions")
    for tick in count():
        rows = ~driver.running
        rows[0] &= tick % WAIT_TICKS == 0
        if rows.any():
            yield Call(rows, None, driver.reset(rows), driver.generator_states())
        actions = driver.random_actions(rng)
        yield Call(None, actions, driver.step(actions), driver.generator_states())


def _repeat(driver: GameDriver, call: Call) -> str | None:
    """Make the call again, and return the first part of its result that differs."""
    if call.reset_rows is None:
        return _difference(call.checksums, driver.step(call.actions), ALL)
    return _difference(call.checksums, driver.reset(call.reset_rows), ALL)


def _difference(expected: Checksums, actual: Checksums, rows: Array) -> str | None:
    return next((name for name in expected if (expected[name] != actual[name])[rows].any()), None)


def _check_repeats(setup: Setup, calls: Sequence[Call]) -> None:
    driver = GameDriver(setup)
    source = "the seed that reset gets" if setup.is_outside_game else "the constructor's `rng`"
    for call in calls:
        if part := _repeat(driver, call):
            raise RunError(
                f"The game does not repeat: with the same seed and actions, its {part} differs at "
                f"tick {driver.ticks}. Draw all randomness from {source}, not from a global or "
                "unseeded generator, and keep no state in the class or the module."
            )


def _check_independence(setup: Setup, calls: Sequence[Call]) -> None:
    if part := _disturb_last_copy(GameDriver(setup), calls, extra_resets=False):
        raise RunError(
            f"The game's copies are not independent: other actions in one copy changed the {part} "
            "of another. Look for a sum, `any` or index that lacks the axis of the copies, and for "
            "state that they share."
        )


def _check_partial_resets(setup: Setup, calls: Sequence[Call]) -> None:
    if part := _disturb_last_copy(GameDriver(setup), calls, extra_resets=True):
        fix = "Change only the copies where `rows` is set, and return the view of all."
        if setup.is_outside_game:
            fix = "Keep the game's state in the instance, not in the class or the module."
        raise RunError(f"A reset of one copy changed the {part} of another. {fix}")


def _disturb_last_copy(driver: GameDriver, calls: Sequence[Call], extra_resets: bool) -> str | None:
    """Repeat the calls with other actions in the last copy. Returns what differs in the rest."""
    rng = stream(driver.setup.seed, "check", "other actions")
    for index, call in enumerate(calls):
        if call.reset_rows is None:
            actions = tree_map(_with_last_copy, call.actions, driver.random_actions(rng))
            checksums = driver.step(actions)
        else:
            checksums = driver.reset(call.reset_rows)
        if part := _difference(call.checksums, checksums, ~LAST):
            # If the last copy took more or fewer random numbers, the others rightly got new ones.
            return part if _equal(driver.generator_states(), call.generator_states) else None
        is_reset_due = extra_resets and index % RESET_EVERY == 1
        if is_reset_due and (part := _reset_last_copy(driver)):
            return part
        driver.set_generator_states(call.generator_states)
    return None


def _reset_last_copy(driver: GameDriver) -> str | None:
    """Returns the part of the other copies' view that the reset has changed."""
    before = driver.view_checksums()
    after = driver.reset(LAST)
    # Noisy observations differ after every call. For those, only the next steps can tell.
    is_noisy = _difference(after, driver.reset(LAST), ~LAST)
    return None if is_noisy else _difference(before, after, ~LAST)


def _with_last_copy(recorded: Array, other: Array) -> Array:
    return np.where(widen(LAST, recorded), other, recorded)


def _equal(first: Tree, second: Tree) -> bool:
    pairs = zip(tree_leaves(first), tree_leaves(second), strict=False)
    return all(np.array_equal(one, other) for one, other in pairs)


def _check_whole_episodes(setup: Setup) -> None:
    driver = GameDriver(setup, episode_rules=True)
    options = setup.options
    limit = options.max_steps or MAX_TICKS
    for _ in _play(driver):
        if driver.ticks >= MIN_TICKS and (driver.episodes >= COPIES or driver.ticks > limit):
            break

    # An outside game has no spec in which to say that it is endless. Its time limit says so.
    has_own_limit = setup.is_outside_game and options.max_steps not in (None, GameOptions.max_steps)
    if not (driver.episodes or setup.spec.endless or has_own_limit):
        fix = "give it max_steps" if setup.is_outside_game else "give its Spec endless=True"
        raise RunError(
            f"No episode ended within {limit:,} ticks of random play. End the episodes, or raise "
            f"max_steps. If only the time limit is meant to end them, {fix}."
        )

    declared = {InfoMetric.parse(text).name: "Spec.infos" for text in setup.spec.infos}
    if options.verdict != GameOptions.verdict:
        declared[options.verdict] = "env.verdict"
    for name, setting in declared.items():
        if name not in driver.info_names:
            raise RunError(
                f"{setting} names {name}, but no outcome had that info. Put it into `info`, with "
                f"NaN where it has no value. {suggest(name, driver.info_names)}".strip()
            )


def _check_checkpoints(setup: Setup, calls: Sequence[Call]) -> None:
    driver = GameDriver(setup)
    lost: list[str] = []
    for index, call in enumerate(calls):
        if index in CHECKPOINT_CALLS:
            # `rng` comes after the game, because restoring a game may draw from it.
            checkpoint = deepcopy(capture((driver.game, driver.rng)))
            fresh = GameDriver(setup)
            restore((fresh.game, fresh.rng), checkpoint, lost)
            driver.game = fresh.game
            driver.rng = fresh.rng
        is_replayed = getattr(innermost(driver.game), "replayed", True)
        part = _repeat(driver, call) if is_replayed else "observation"
        if part is None:
            continue
        if setup.is_outside_game:
            fix = (
                "An episode does not follow from its seed and actions alone. Have reset clear all "
                "that earlier episodes left."
            )
        else:
            fix = checkpoint_advice(lost)
        raise RunError(
            f"A checkpoint does not bring the game back: after a resume, its {part} differs. {fix}"
        )
