"""Checks the bodies of the requests `act` and `end` against the agents' spaces."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runner.core.actions import ActionCodec, InvalidActionError
from runner.core.errors import suggest
from runner.core.spec import Spec
from runner.core.trees import Array, tree_leaves
from runner.games.adapters.agent_column import MASK
from runner.games.adapters.masks import MaskReader
from runner.games.adapters.step_result import numbers_in
from runner.games.external.report import Report
from runner.serving.bodies import Act, End
from runner.serving.refusal import brief, brief_key, invalid
from runner.serving.values import LARGEST, ValueReader, numbers


class AgentReader:
    """Reads what a request has for one agent of a group."""

    def __init__(self, observation_space: Any, actions: ActionCodec) -> None:
        self.observation = ValueReader(observation_space)
        self.action = ValueReader(actions.space, in_bounds=True)
        self.codec = actions
        self._read_mask = MaskReader(actions)

    def mask(self, value: Any, field: str) -> list[Any]:
        """A row, or True, for each discrete leaf of the action space."""
        if not self.codec.width:
            raise invalid(field, "has no use, as the agent has no discrete actions.")
        flags = numbers(list(tree_leaves(value)), field)
        try:
            if not np.isin(flags, (0, 1, 2)).all():
                raise ValueError("its entries should be 0 and 1, or true and false")
            rows = [row if row is True else row.astype(bool) for row in self._read_mask(value)]
        except (ValueError, TypeError, LookupError) as error:
            raise invalid(field, f"does not fit the action space: {error}.") from None
        return rows

    def check_legal(self, action: list[Array], mask: list[Any], field: str) -> None:
        rows = iter(mask)
        legal = [
            np.broadcast_to(next(rows), (1, 1, leaf.width)) if leaf.discrete else None
            for leaf in self.codec.leaves
        ]
        batch = self.codec.unflatten(values[None, None] for values in action)
        try:
            self.codec.check(batch, self.codec.unflatten(legal), np.ones((1, 1), bool))
        except InvalidActionError:
            raise invalid(field, f"is not legal under the agent's {MASK}.") from None


class ReportReader:
    """Turns a body into a `Report`, or refuses it. It keeps nothing of any request.

    With `ignores_state`, a `state` is taken and dropped, since a stored policy has no use for one.
    """

    def __init__(self, spec: Spec, ignores_state: bool = False) -> None:
        self.agents: dict[str, AgentReader] = {}
        for group in spec.groups:
            # The spaces of a group may list their keys in different orders, and flat masks follow.
            readers: dict[int, AgentReader] = {}  # by the id of the action space
            for agent in group.agents:
                space = spec.action_spaces[agent]
                if id(space) not in readers:
                    readers[id(space)] = AgentReader(group.observation_space, ActionCodec(space))
                self.agents[str(agent)] = readers[id(space)]
        self._state = None if spec.state_space is None else ValueReader(spec.state_space)
        self._ignores_state = ignores_state

    def read_act(self, body: Act) -> Report:
        if not body.observations:
            raise invalid("observations", f"has no agent. {suggest('', self.agents)}")
        if body.state is None and self._state is not None:
            raise invalid("state", "is missing. It is needed, as /spec has a state_space.")
        flags = self._by_agent(body.terminated, "terminated")
        report = self._read(body, {agent for agent in flags if flags[agent]}, is_last=False)
        acting = report.acting
        for agent in acting:
            if agent in report.masks and not any(map(np.any, report.masks[agent])):
                raise invalid(f"infos.{agent}.{MASK}", "allows no action.")
        actions = {}
        for agent, value in self._by_agent(body.actions, "actions").items():
            field = f"actions.{agent}"
            if agent not in acting:
                raise invalid(field, "is of an agent that has no observation, or is terminated.")
            actions[agent] = self.agents[agent].action(value, field)
            if agent in report.masks:
                self.agents[agent].check_legal(actions[agent], report.masks[agent], field)
        return report._replace(actions=actions)

    def read_end(self, body: End) -> Report:
        if isinstance(body.truncated, bool):
            truncated = dict.fromkeys(self.agents, body.truncated)
        else:
            truncated = dict(self._by_agent(body.truncated, "truncated"))
        terminated = {agent for agent in self.agents if not truncated.get(agent)}
        return self._read(body, terminated, is_last=True)

    def _read(self, body: Act | End, terminated: set[str], is_last: bool) -> Report:
        infos = {}
        for agent, info in self._by_agent(body.infos, "infos").items():
            infos[agent] = info or {}
            for name, number in numbers_in(infos[agent]).items():
                if abs(number) > LARGEST:  # NaN stands for no value
                    problem = f"is {brief(number)}, which is beyond {LARGEST:g}."
                    raise invalid(f"infos.{agent}.{brief_key(name)}", problem)
        observations = {}
        masks = {}
        for agent, value in self._by_agent(body.observations, "observations").items():
            reader = self.agents[agent]
            observations[agent] = reader.observation(value, f"observations.{agent}")
            if (mask := infos.get(agent, {}).get(MASK)) is not None:
                masks[agent] = reader.mask(mask, f"infos.{agent}.{MASK}")
        rewards = self._by_agent(body.rewards, "rewards")
        state = self._read_state(body.state)
        return Report(observations, masks, infos, rewards, terminated, {}, state, is_last)

    def _read_state(self, value: Any) -> list[Array] | None:
        if value is None or self._ignores_state:
            return None
        if self._state is None:
            raise invalid("state", "has no space. Leave it out, or train with env.state_space.")
        return self._state(value, "state")

    def _by_agent(self, values: Mapping[str, Any] | None, field: str) -> Mapping[str, Any]:
        for agent in values or ():
            if agent not in self.agents:
                name = brief_key(agent)
                raise invalid(f"{field}.{name}", f"is no agent here. {suggest(name, self.agents)}")
        return values or {}
