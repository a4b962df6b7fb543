"""Finds the faults of a team, by training, repeating, resuming, freezing and storing it."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from runner.checks.faults import as_input_error, checkpoint_advice, describe_error
from runner.checks.setups import make_setup
from runner.checks.team_driver import COPIES, TeamDriver
from runner.core.clock import Clock
from runner.core.errors import InputError, RunError, suggest
from runner.core.protocols import Event, Weights
from runner.core.trees import Tree, tree_leaves
from runner.core.view import Move
from runner.engine.evaluation.testing import means_of
from runner.engine.hosts.frozen_team import FrozenTeam
from runner.engine.hosts.inline import InlineHost

TRIAL_GAME = "runner.checks.trial_game->TrialGame"
# The kinds of the observation space and of the action space.
SPACES = ("Box", "Discrete"), ("Discrete", "Discrete"), ("Box", "Box"), ("Discrete", "Box")
REFUSALS = InputError, ValueError, NotImplementedError, AssertionError  # of a constructor
TICKS = 20  # that are played beyond those needed for an update


class Failure(NamedTuple):
    """Why a team could not play the first tick of a game."""

    error: Exception
    was_built: bool


def check_team(
    team: Mapping[str, Any], env: Mapping[str, Any] | None, seat: str | None, steps: int
) -> None:
    """Raise an error for the first fault of a team. `team` and `env` are sections of a config.

    Without `env`, a team that cannot play one tick of a plain game is not meant for its spaces.
    """
    if env is not None:
        with closing(TeamCheck(team, env, seat, steps)) as check:
            check.run()
        return

    failures = {}
    for observations, actions in SPACES:
        spaces = f"{observations} observations and {actions} actions"
        env = {"game": TRIAL_GAME, "observations": observations, "actions": actions}
        with (
            closing(TeamCheck(team, env | {"plain": True}, seat, steps)) as plain,
            closing(TeamCheck(team, env | {"plain": False}, seat, steps)) as full,
        ):
            if failure := plain.try_one_tick():
                failures[spaces] = failure
                continue
            failure = full.try_one_tick()
            is_refused = failure and not failure.was_built and isinstance(failure.error, REFUSALS)
            masks = "masks, " if actions == "Discrete" else ""
            features = "" if is_refused else f", and with {masks}turns and deaths"
            with as_input_error(f"In a game with {spaces}{features}: "):
                (plain if is_refused else full).run()
    if len(failures) == len(SPACES):
        _raise_for_no_game(failures)


def _raise_for_no_game(failures: Mapping[str, Failure]) -> None:
    """Report the games in which the team got furthest, since it is most likely meant for those."""
    built = {spaces: failure for spaces, failure in failures.items() if failure.was_built}
    furthest = built or failures
    spaces_by_message: dict[str, list[str]] = {}
    for spaces, failure in furthest.items():
        spaces_by_message.setdefault(describe_error(failure.error), []).append(spaces)
    first_error = next(iter(furthest.values())).error
    if len(furthest) == len(SPACES) and len(spaces_by_message) == 1:
        lines = [describe_error(first_error)]
    else:
        lines = [
            f"With {', or '.join(spaces)}: {message}"
            for message, spaces in spaces_by_message.items()
        ]
    if built or not isinstance(first_error, InputError):
        lines.append("If it is written for other spaces or for one game, name that with game=.")
    raise InputError("\n".join(lines)) from first_error


class TeamCheck:
    """The checks of one team in one game."""

    def __init__(
        self, team: Mapping[str, Any], env: Mapping[str, Any], seat: str | None, steps: int
    ) -> None:
        self.setup = make_setup(env, team)
        recipes = self.setup.recipes
        if seat is not None and seat not in recipes:
            raise InputError(f"seat={seat} is no team of the game. {suggest(str(seat), recipes)}")
        self.recipe = recipes[seat or next(iter(recipes))]
        self.steps = steps
        self._closers = ExitStack()
        self._closers.callback(self.setup.close)

    def close(self) -> None:
        self._closers.close()

    def try_one_tick(self) -> Failure | None:
        try:
            host = self._start()
        except Exception as error:
            return Failure(error, was_built=False)
        try:
            self._drive(host).play(1)
        except Exception as error:
            return Failure(error, was_built=True)
        return None

    def run(self) -> None:
        driver = self._drive(self._start())
        host = driver.host
        if method := host.traits.misnamed_learn:
            raise RunError(
                f"The team has no method learn, and its {method} is never called. Name it "
                "learn(self, clock)."
            )
        self._train(driver)
        ticks = len(driver.history)
        second = self._check_repeats(driver)
        self._check_checkpoint(driver, second)
        is_stored = host.traits.has_weights and not host.traits.handles_tests
        if is_stored:
            self._check_weights_load(host)
        self._test(driver)
        if is_stored:
            self._check_frozen(ticks)
            self._check_stored_policy(driver)

    def _start(self, **options: Any) -> InlineHost:
        """Build the team, with other values for these keys of every team."""
        recipe = replace(self.recipe, options=replace(self.recipe.options, **options))
        try:
            host = InlineHost.start(recipe, COPIES, test=False)
        except Exception as error:
            error.add_note("In the team's constructor.")
            raise
        self._closers.callback(host.close)
        if not hasattr(host.team, "act"):
            kind = type(host.team).__name__
            raise InputError(f"A {kind} is not a team: it needs a method act(self, view).")
        return host

    def _drive(self, host: InlineHost, test: bool = False) -> TeamDriver:
        return TeamDriver(self.setup, host, self.steps, test)

    def _train(self, driver: TeamDriver) -> None:
        if driver.host.traits.learns and not driver.play_until_update():
            raise RunError(
                f"The team's learn reported no update in {self.steps:,} steps. Return a dict of "
                "metrics for each update. If it needs longer, give check_team more steps=."
            )
        driver.play(TICKS)

    def _check_repeats(self, first: TeamDriver) -> TeamDriver:
        """Train a second team as the first was trained, and return its driver."""
        second = self._drive(self._start())
        second.play(len(first.history))
        if difference := _difference(first, second):
            raise RunError(
                f"The team does not repeat: from the same seed, {difference}. Draw from "
                "context.rng or the global generators, not from an unseeded one or the time, and "
                "keep no state in the class or the module."
            )
        return second

    def _check_checkpoint(self, unbroken: TeamDriver, resumed: TeamDriver) -> None:
        """Check that a team restored from a checkpoint continues as the unbroken one does."""
        for driver in unbroken, resumed:
            driver.host.notify(Event("checkpoint", driver.clock))
        checkpoint = deepcopy(resumed.host.capture(replays=True))
        resumed.host = self._start()
        lost = resumed.host.restore(checkpoint)

        if unbroken.host.traits.learns:
            unbroken.play_until_update()
        unbroken.play(TICKS)
        fix = checkpoint_advice(lost)
        with as_input_error(f"A checkpoint does not bring the team back. {fix} After a resume: "):
            resumed.play(len(unbroken.history) - len(resumed.history))
        if difference := _difference(unbroken, resumed):
            raise RunError(
                f"A checkpoint does not bring the team back: after a resume, {difference}. {fix}"
            )

    def _test(self, driver: TeamDriver) -> None:
        """Do what a run does around a test, which must raise no error."""
        host = driver.host
        host.metrics(driver.clock)
        with as_input_error("In a test: "):
            test = self._drive(host.test_copy(COPIES), test=True)
            test.platform.reset(driver.clock)
            test.platform.parked[:] = True
            ended = None
            while ended is None:
                ended = test.platform.tick(driver.clock)
        host.notify(Event("test", driver.clock, means_of(ended.metrics)[driver.name]))

    def _check_frozen(self, ticks: int) -> None:
        with as_input_error("With learn=false: "):
            driver = self._drive(self._start(learn=False))
            before = _weights(driver.host)
            driver.play(ticks)
        if name := _changed_weight(before, _weights(driver.host)):
            raise RunError(
                f"The team learns while context.learn is off: its weight {name} has changed. "
                "Change weights only in learn, or only if context.learn is set."
            )

    def _check_stored_policy(self, driver: TeamDriver) -> None:
        has_policy = hasattr(driver.host.team, "policy")
        if not has_policy:  # the team itself must show how it plays, so it may not explore
            driver = self._drive(self._start(explore=False, test_mode="greedy"))
            self._train(driver)
            driver.finish_episodes()
        host = driver.host
        snapshot = host.snapshot()
        assert snapshot is not None
        snapshot = replace(snapshot, test_mode="greedy")

        with as_input_error("As a stored policy: "):
            stored = self._drive(FrozenTeam.of(self.recipe, snapshot).test_copy(COPIES), test=True)
            stored.play(TICKS)
            stored.finish_episodes()
        if not _plays_alike(stored.host, stored.moves):
            return  # it acts at random even in tests, so actions cannot be compared

        trained = host.test_copy(COPIES) if has_policy else host
        trained.context.test_mode = "greedy"
        trained.context.learn = False
        trained.traits = trained.traits._replace(learns=False)
        is_alike = _plays_alike(trained, stored.moves)
        # A team that read `context.learn` once, in its constructor, may have gone on learning.
        if not is_alike and not _changed_weight(snapshot.weights, _weights(host)):
            raise RunError(
                "The stored policy plays differently from the team that it was taken from. Have "
                "weights return all that act depends on, and load_weights take all of it."
            )

    def _check_weights_load(self, trained: InlineHost) -> None:
        snapshot = trained.snapshot()
        assert snapshot is not None
        host = self._start()
        with as_input_error("In load_weights, with what weights returned: "):
            snapshot.load_into(host.team, host.spec)
        if name := _changed_weight(snapshot.weights, _weights(host)):
            raise RunError(
                f"The weight {name} does not come back: after load_weights, weights returns "
                "another value for it. Have load_weights take all that weights returns."
            )


def _weights(host: InlineHost) -> Weights:
    snapshot = host.snapshot()
    return deepcopy(snapshot.weights) if snapshot else {}


def _changed_weight(before: Weights, after: Weights) -> str | None:
    for name in {**before, **after}:
        if name not in before or name not in after or not _equal(before[name], after[name]):
            return name
    return None


def _difference(first: TeamDriver, second: TeamDriver) -> str | None:
    """How two teams differ that should have played and learned alike."""
    for tick, (one, other) in enumerate(zip(first.history, second.history, strict=True)):
        if one.obs_checksum != other.obs_checksum:
            raise RunError("The game does not repeat from its seed. Find out why with check_game.")
        if not _equal(one.actions, other.actions):
            return f"its actions differ at tick {tick}"
    name = _changed_weight(_weights(first.host), _weights(second.host))
    return f"its weight {name} differs" if name else None


def _plays_alike(host: InlineHost, moves: Sequence[Move]) -> bool:
    """Whether the team answers these moves' views with their actions."""
    spec = host.spec
    for move in deepcopy(moves):
        host.ask(move.view, Clock())
        answers = spec.split(host.answer())
        recorded = spec.split(move.actions)
        for group, answer, expected in zip(spec.groups, answers, recorded, strict=True):
            actions = group.actions.check(answer, None, move.view.acts[:, group.index])
            pairs = zip(tree_leaves(actions), tree_leaves(expected), strict=True)
            if not all(np.allclose(one, other, atol=1e-5) for one, other in pairs):
                return False
        host.observe(move.outcome)
    return True


def _equal(first: Tree, second: Tree) -> bool:
    pairs = zip(tree_leaves(first), tree_leaves(second), strict=True)
    return all(np.array_equal(one, other) for one, other in pairs)
