"""A batched game that plays nothing itself, but holds what simulators have reported."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le
from gymnasium import spaces

from runner.config.params import Section, build
from runner.config.ranges import Count, Positive
from runner.core.errors import InputError, ParamError
from runner.core.spaces import Layout, Space
from runner.core.spec import Spec
from runner.core.stored import stored
from runner.core.trees import Array, Tree, tree_map
from runner.core.view import Outcome, View
from runner.games.adapters.agent_column import MASK
from runner.games.adapters.step_result import numbers_in
from runner.games.external.plain_spaces import read_space
from runner.games.external.report import Report

MAX_AGENTS = 10_000
LONE_AGENT = "agent"  # the id under `env.agents=null`


@dataclass(frozen=True)
class ExternalParams:
    """The keys of conf/env/external.yaml."""

    agents: list[str] | dict[str, dict[str, Any] | None] | None
    observation_space: Any
    action_space: Any
    state_space: Any
    turn_based: bool
    host: str
    port: Annotated[int, Ge(0), Le(65_535)]
    max_body: Count
    idle_timeout: Positive

    def __post_init__(self) -> None:
        if self.agents is None:
            return
        if not 1 <= len(self.agents) <= MAX_AGENTS:
            raise ParamError("agents", f"should have from 1 to {MAX_AGENTS:,} ids")
        if len(set(self.agents)) < len(self.agents):
            raise ParamError("agents", "has an id twice. Give each agent its own")


@dataclass(frozen=True)
class AgentSpaces:
    """The keys of an entry of `env.agents`."""

    observation_space: Any = None
    action_space: Any = None


@stored("external_game", alive="_alive")
class External:
    """Each copy holds the episode of one simulator, or none.

    Neither `reset` nor `step` waits. They take in `reports`, which the platform has put there by
    copy, and every other copy is `waiting`. See `engine/external/platform.py`.
    """

    def __init__(self, copies: int, params: ExternalParams) -> None:
        self.params = params
        self.spec = spec = _spec(params)
        self.reports: dict[int, Report | None] = {}  # None: the episode is abandoned
        self.wanted_infos: Collection[str] = ()  # a simulator may send any number of others
        self._columns = {agent: column for column, agent in enumerate(spec.agents)}
        self._alive = np.zeros((copies, len(spec.agents)), bool)
        self._acts = np.zeros_like(self._alive)
        self._obs: list[Tree] = []
        self._legal: list[Tree] = []
        self._obs_leaves: dict[Any, list[Array]] = {}  # by agent: its column of each array
        self._legal_leaves: dict[Any, list[Array]] = {}
        for group in spec.groups:
            obs = group.observations.blank(copies, len(group.agents))
            legal = tree_map(np.array, group.actions.all_legal(copies, len(group.agents)))
            masks = [mask for mask in group.actions.flatten(legal) if mask is not None]
            for index, agent in enumerate(group.agents):
                self._obs_leaves[agent] = [x[:, index] for x in group.observations.flatten(obs)]
                self._legal_leaves[agent] = [mask[:, index] for mask in masks]
            self._obs.append(obs)
            self._legal.append(legal)
        self._state: Tree = None
        self._state_leaves: list[Array] = []
        if spec.state_space is not None:
            layout = Layout(spec.state_space)
            self._state = layout.blank(copies)
            self._state_leaves = layout.flatten(self._state)

    def reset(self, rows: Array) -> View:
        self._alive[rows] = self._acts[rows] = False
        for row in np.flatnonzero(rows).tolist():
            report = self.reports.pop(row, None)
            if report is None:
                raise InputError("Only simulators can play env=external, in flow=train_test.")
            self._clear(row)
            self._show(row, report)
        return self._view()

    def step(self, actions: Tree, rows: Array) -> Outcome:
        """The simulators have got their actions earlier."""
        reward = np.zeros(self._alive.shape)
        terminated = np.zeros_like(self._alive)
        done = np.zeros(len(rows), bool)
        waiting = np.ones(len(rows), bool)
        info: dict[str, Array] = {}
        self._acts.fill(False)
        reports, self.reports = self.reports, {}
        for row, report in reports.items():
            done[row] = report is None or report.is_last
            if report is None:
                continue
            waiting[row] = False
            for agent, agent_reward in report.rewards.items():
                reward[row, self._columns[agent]] = agent_reward
            for agent in report.terminated:
                terminated[row, self._columns[agent]] = True
            self._show(row, report)
            self._write_info(info, row, report.infos)
        truncated = np.zeros_like(terminated)  # the platform sets it for the rest of a done copy
        return Outcome(self._view(), reward, terminated, truncated, done, info, waiting=waiting)

    def _clear(self, row: int) -> None:
        """Leave nothing of the copy's last episode to the agents that are yet to be observed."""
        for group in self.spec.groups:
            for agent in group.agents:
                leaves = zip(self._obs_leaves[agent], group.observations.leaves, strict=True)
                for array, leaf in leaves:
                    array[row] = leaf.blank
                for mask in self._legal_leaves[agent]:
                    mask[row] = True

    def _show(self, row: int, report: Report) -> None:
        for agent, values in report.observations.items():
            _write(self._obs_leaves[agent], row, values)
            masks = self._legal_leaves[agent]
            _write(masks, row, report.masks.get(agent) or [True] * len(masks))
            column = self._columns[agent]
            self._alive[row, column] = self._acts[row, column] = True
        for agent in report.terminated:
            column = self._columns[agent]
            self._alive[row, column] = self._acts[row, column] = False
        if report.state is not None:
            _write(self._state_leaves, row, report.state)

    def _write_info(self, info: dict[str, Array], row: int, infos: Mapping[str, Any]) -> None:
        for agent, entries in infos.items():
            for name, value in numbers_in(entries).items():
                if name in self.wanted_infos:
                    if name not in info:
                        info[name] = np.full(self._alive.shape, np.nan)
                    info[name][row, self._columns[agent]] = value

    def _view(self) -> View:
        spec = self.spec
        legal = spec.join(self._legal) if spec.masked else None
        return View(spec.join(self._obs), self._acts.copy(), self._alive.copy(), legal, self._state)


def _write(arrays: list[Array], row: int, values: list[Any]) -> None:
    for array, value in zip(arrays, values, strict=True):
        array[row] = value


def _spec(params: ExternalParams) -> Spec:
    agents = params.agents or [LONE_AGENT]
    entries = agents if isinstance(agents, dict) else dict.fromkeys(agents)
    own = {
        agent: build(AgentSpaces, Section(f"env.agents.{agent}", entry or {}))
        for agent, entry in entries.items()
    }
    observation_spaces = _spaces_by_agent("observation_space", params.observation_space, own)
    for agent, space in observation_spaces.items():
        if isinstance(space, spaces.Dict) and MASK in space.spaces:
            raise InputError(
                f"The observation_space of {agent!r} has the part {MASK}, which would mask no "
                f"action. Remove it from the space, and send it as {MASK} in the agent's infos."
            )
    action_spaces = _spaces_by_agent("action_space", params.action_space, own)
    state_space = None
    if params.state_space is not None:
        state_space = read_space(params.state_space, "env.state_space")
    # A mask may turn up in any info, so there is no telling that a game has none.
    masked = any(leaf.discrete for space in action_spaces.values() for leaf in Layout(space).leaves)
    return Spec(
        observation_spaces,
        action_spaces,
        state_space=state_space,
        masked=masked,
        turn_based=params.turn_based,
    )


def _spaces_by_agent(name: str, common: Any, own: Mapping[str, AgentSpaces]) -> dict[str, Space]:
    common_space = None if common is None else read_space(common, f"env.{name}")
    by_agent = {}
    for agent, agent_spaces in own.items():
        if (value := getattr(agent_spaces, name)) is not None:
            by_agent[agent] = read_space(value, f"env.agents.{agent}.{name}")
        elif common_space is not None:
            by_agent[agent] = common_space
        else:
            example = "{type:Discrete,n:2}" if name == "action_space" else "{type:Box,shape:[4]}"
            raise InputError(
                f"The agent {agent!r} has no {name}. Give one, as in 'env.{name}={example}'."
            )
    return by_agent
