"""A model as a batched game, and the base class of teams that train a model-free learner in it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from runner.config.limits import check_fits
from runner.config.params import build, resolve_entry
from runner.config.ranges import Count
from runner.core.context import Context
from runner.core.errors import ParamError, inside
from runner.core.protocols import Decisions, Policy, Weights
from runner.core.stored import stored
from runner.core.trees import Array, Tree, some, tree_map, widen
from runner.core.view import Outcome, View
from runner.data.team_ledgers import Acted
from runner.learn.learning_team import LearningTeam
from runner.nets.devices import device_memory
from runner.planning.model import Model
from runner.planning.team import ModelTeam, ModelTeamParams
from runner.planning.vectors import ModelState
from runner.state.migrations import with_inherited_keys
from runner.state.transfer import Transfer

log = logging.getLogger(__name__)


class ImaginedGame:
    """A `Game` that a model simulates, or one `member` of its ensemble.

    Episodes begin in the real states that `starts` gives, and are truncated after `horizon` steps.
    """

    def __init__(
        self,
        model: Model,
        starts: Callable[[], ModelState],
        horizon: int,
        rng: np.random.Generator,
        member: int | None = None,
    ) -> None:
        self.model = model
        self.starts = starts
        self.horizon = horizon
        self.rng = rng
        self.member = member
        self.spec = model.joint.spec
        self.state: Any = None
        self.end_time: Any = None  # of each copy's truncation

    def reset(self, rows: Array) -> View:
        def select(new: Array, old: Array) -> Array:
            return np.where(widen(rows, new), new, old)

        starts = self.starts()
        fresh = starts, starts.time + self.horizon
        current = fresh if self.state is None else (self.state, self.end_time)
        self.state, self.end_time = tree_map(select, fresh, current)
        return replace(self.model.joint.to_view(self.state), first=rows)

    def step(self, actions: Tree, rows: Array) -> Outcome:
        joint = self.model.joint
        already_ended = self.state.ended
        u = joint.u.encode(actions, len(rows))
        self.state, reward, _ = self.model.step(self.state, u, self.rng, self.member)
        reward = (reward * ~already_ended)[:, joint.view_order]
        done = self.state.ended.all(1) | (self.state.time >= self.end_time)
        terminated = self.state.ended[:, joint.view_order]
        truncated = done[:, None] & ~terminated
        return Outcome(joint.to_view(self.state), reward, terminated, truncated, done)


@dataclass(frozen=True)
class ImaginingParams(ModelTeamParams):
    learner: dict[str, Any]
    rollouts: Count


P = TypeVar("P", bound=ImaginingParams)


@stored("imagining_team", inner="inner")
class ImaginingTeam(ModelTeam[P]):
    """A team that trains a model-free team, `inner`, on model rollouts, and has its policy.

    The inner team's critics get no global state, because the model has none.
    """

    inner_base: ClassVar[type]  # the class that the inner team must derive from
    inner_options: ClassVar[str]  # the teams that do, for the error message

    def __init__(self, context: Context, params: P) -> None:
        context.spec = replace(context.spec, state_space=None)
        super().__init__(context, params)
        with inside("learner"):
            factory, section = resolve_entry(params.learner, "learner", "algorithm")
        if self.inner_base not in getattr(factory, "__mro__", ()):
            name = params.learner["algorithm"]
            raise ParamError("learner.algorithm", f"is {name}, but should be {self.inner_options}")
        with inside("learner"):
            # The outer team's test_mode follows the learner's, in its YAML.
            _, inner_section = section.part(["test_mode"])
            self.inner: LearningTeam = build(
                factory, with_inherited_keys(factory, inner_section), context=context
            )
        for name in ("recurrent", "see_other_actions"):
            if getattr(self.inner.params, name, False):
                raise ParamError(f"learner.{name}", "cannot be imagined by a model. Set it false")
        if getattr(self.inner, "needs_whole_episodes", False):
            raise ParamError(
                "learner.algorithm",
                "needs whole episodes, which a model's rollouts are not. Pick another learner",
            )
        self.architecture_keys += self.inner.architecture_keys

    def policy(self) -> Policy:
        return self.inner.policy()

    def weights(self) -> Weights:
        return {**self.inner.weights(), **super().weights()}

    def load_weights(self, weights: Weights) -> None:
        """Load the policy, and the model too if the weights have one."""
        self.inner.load_weights(weights)
        if any(name.startswith("model.") for name in weights):
            super().load_weights(weights)

    def transfer_weights(self, weights: Weights, transfer: Transfer) -> Weights:
        """The learner's. A model is of one game, so it starts afresh in another."""
        if self.context.learn and any(name.startswith("model.") for name in weights):
            log.warning(
                "Team %s is in another game, so its model starts afresh.", self.context.name
            )
        return self.inner.transfer_weights(weights, transfer)

    def check_memory(self, horizon: int) -> None:
        """Refuse more rollouts of `horizon` steps than fit in memory."""
        total_bytes = 2 * self.params.rollouts * horizon * self.inner.step_bytes()
        check_fits(total_bytes, device_memory(self.context.device), "rollouts")

    def imagine(self, horizon: int) -> Iterator[Sequence[Decisions | None]]:
        """Roll the exploring policy out in the model, from `rollouts` real states.

        For each tick, it yields the decisions that the tick closes, by ledger.
        """
        inner = self.inner
        policy = inner.live_policy
        rng = self.context.rng
        copies = self.params.rollouts
        gamma = inner.params.gamma(self.context.clock)
        ledgers = inner.make_ledgers(copies)
        game = ImaginedGame(self.model, lambda: self.experience.starts(copies, rng), horizon, rng)

        running = np.ones(copies, bool)
        view = game.reset(running)
        seen = policy.with_memory(inner.encoder(view), view, None)
        while some(running):
            chosen, memory = policy.choose(seen, view, rng, "explore")
            outcome = game.step(policy.decode(chosen), running)
            next_seen = policy.with_memory(inner.encoder(outcome.view), outcome.view, memory)
            yield ledgers.record(Acted(view, seen, chosen), outcome, next_seen, gamma)
            self.counts["imagined_steps"] += int(running.sum())
            view, seen = outcome.view, next_seen
            running = ~outcome.done
