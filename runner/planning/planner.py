"""The base classes of receding-horizon planners, and of the teams that act with one."""

from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from runner.config.needs import Need, Needs, needs_exploring
from runner.config.ranges import Many
from runner.config.schedules import Coefficient, Rate
from runner.core.clock import END_OF_TRAINING, Clock
from runner.core.context import Context
from runner.core.protocols import Choice, Metrics, Mode
from runner.core.stored import stored
from runner.core.trees import Array, Tree, gather, some
from runner.core.view import View
from runner.learn.needs import needs_continuous_actions
from runner.planning.model import Model
from runner.planning.team import ModelTeam, ModelTeamParams
from runner.planning.vectors import ModelState


@dataclass(frozen=True)
class PlannerParams(ModelTeamParams):
    horizon: Many
    gamma: Rate
    noise: Coefficient

    NEEDS: ClassVar[Needs] = (
        needs_exploring("noise"),
        needs_continuous_actions("noise explore"),
        Need("test_mode", "a stochastic policy, which a planner is not", lambda _, __: False),
    )


@stored("plan_memory", plan="plan", time="time")
class PlanMemory(NamedTuple):
    """What a planner carries from one decision to the next."""

    plan: Array  # [E, T, U]: normalised continuous actions (see `ActionCodec`), then one-hot ones
    time: Array  # [E]: decisions so far in the episode


P = TypeVar("P", bound=PlannerParams)


class Planner(ABC, Generic[P]):
    """A policy that plans `horizon` decisions ahead, and takes the first.

    The rest of the plan warm-starts the next one. Until its model is ready, it acts at random.
    """

    def __init__(self, model: Model, params: P) -> None:
        self.model = model
        self.params = params
        self.codec = model.joint.u.codec
        self.clock = END_OF_TRAINING
        self.imagined_steps = 0

    @abstractmethod
    def plan(self, state: ModelState, previous: Array, rng: np.random.Generator) -> Array:
        """A plan `[N, T, U]` for each state. `previous` is the last plan, shifted by one step."""

    def act(self, view: View, memory: Tree, rng: np.random.Generator, mode: Mode) -> Choice:
        joint, codec = self.model.joint, self.codec
        copies = len(view.acts)
        plan, time = self._plan_and_time(view, memory)
        state = joint.to_state(view, time)
        decides = state.acts.sum(1) > 0
        if self.model.ready:
            if some(decides):
                rows = np.flatnonzero(decides)
                shifted = np.concatenate([plan[rows, 1:], plan[rows, -1:]], 1)
                plan[rows] = self.plan(gather(state, rows), shifted, rng)
            continuous, one_hot = np.split(plan[:, 0], [codec.continuous_size], 1)
            noise_std = self.params.noise(self.clock) if mode == "explore" else 0
            if noise_std:
                continuous = continuous + noise_std * rng.standard_normal(continuous.shape)
        else:
            continuous = codec.random_continuous(rng, (copies,))
            one_hot = codec.one_hot(codec.random_discrete(rng, (copies,), state.legal))
        actions = joint.u.decode(np.hstack([codec.in_units(continuous), one_hot]))
        return Choice(actions, PlanMemory(plan, time + decides))

    def _plan_and_time(self, view: View, memory: Tree) -> tuple[Array, Array]:
        """A copy of the memory's plan and time, with zeros where an episode begins."""
        copies = len(view.acts)
        plan = np.zeros((copies, self.params.horizon, self.model.joint.u.size), np.float32)
        time = np.zeros(copies, np.int64)
        if memory is not None:
            continuing = np.flatnonzero(~view.first)
            plan[continuing], time[continuing] = gather(memory, continuing)
        return plan, time


@stored("planning_team", memory="memory")
class PlanningTeam(ModelTeam[P]):
    """A team whose policy is a planner. Each fit of its model counts as one update."""

    planner_class: type[Planner[Any]]

    def __init__(self, context: Context, params: P) -> None:
        super().__init__(context, params)
        self.live_policy = self.planner_class(self.model, params)
        self.memory: Tree = None

    def choose(self, view: View) -> Tree:
        context, planner = self.context, self.live_policy
        planner.clock = context.clock
        planner.imagined_steps = 0
        actions, self.memory = planner.act(view, self.memory, context.rng, context.mode)
        self.counts["imagined_steps"] += planner.imagined_steps
        return actions

    def learn(self, clock: Clock) -> list[Metrics]:
        fitted = self.fit_if_due(clock)
        self.test_if_due(clock)
        return [{}] if fitted else []

    def policy(self) -> Any:
        return deepcopy(self.live_policy, memo={id(self.model.joint): self.model.joint})
