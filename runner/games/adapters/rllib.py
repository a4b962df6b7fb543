"""Adapts games with the API of RLlib's `MultiAgentEnv`, whether or not they derive from it."""

import logging
from collections.abc import Hashable, Mapping, Sequence
from contextlib import closing
from functools import cache, partial
from typing import Any

import numpy as np
import pettingzoo

from runner.config.imports import resolve
from runner.core.annotations import signature
from runner.core.errors import InputError, RunError
from runner.games.adapters.batched_envs import BatchedEnvs
from runner.games.adapters.loading import open_game
from runner.games.adapters.mask_method import with_mask_method
from runner.games.adapters.padding import Limits, padded_spec
from runner.games.adapters.rendering import render_headless
from runner.games.adapters.rllib_declarations import (
    agent_space,
    agents_in_spaces,
    attribute,
    construct,
    declared_agents,
)
from runner.games.adapters.step_result import StepResult, unpack_dicts
from runner.games.adapters.wrapped_envs import WrappedEnvs, WrappedEnvsParams, random_actions

log = logging.getLogger(__name__)

ALL = "__all__"  # the entry of terminateds and truncateds that ends the episode
STEP_RESULTS = "observations", "rewards", "terminateds", "truncateds", "infos"
PROBE_TICKS = 200  # of random play, which shows who takes part and whether they take turns
MAX_FOUND_AGENTS = 32  # a game that shows more, and names none, probably invents ids as it goes


class RLlib(WrappedEnvs):
    """The batched game of `env=rllib`."""

    def __init__(
        self,
        copies: int,
        rng: np.random.Generator,
        params: WrappedEnvsParams,
        rendered: bool = False,
    ) -> None:
        if rendered:
            render_headless()
        opener = partial(_open, rendered)
        agents, turn_based = _probe(open_game(params, opener), params)

        def open_copy() -> RLlibCopy:
            return RLlibCopy(open_game(params, opener), agents, params.limits, turn_based)

        super().__init__(open_copy, copies, rng, params)


class UnknownAgentError(RunError):
    """The game gave an observation to an agent that it has not declared."""

    def __init__(self, agent: Hashable) -> None:
        super().__init__(
            f"The game speaks of {agent!r}, who is not among its possible_agents. Set that "
            "attribute in its constructor, to every agent that can ever take part."
        )
        self.agent = agent

    def __reduce__(self) -> tuple[Any, ...]:  # a worker sends it to the main process
        return RunError, self.args


class RLlibCopy:
    """One copy of a game. Exactly the agents that get an observation act on the next tick.

    An agent is alive from its first observation until it is terminated or truncated.
    """

    has_state = False

    def __init__(
        self, env: Any, agents: Sequence[Hashable], limits: Limits, turn_based: bool = False
    ) -> None:
        self.env = env
        self.spec = padded_spec(
            {agent: agent_space(env, "observation", agent) for agent in agents},
            {agent: agent_space(env, "action", agent) for agent in agents},
            limits,
            turn_based=turn_based,
        )
        self._playing: set[Hashable] = set()
        self._ended: set[Hashable] = set()
        self._has_warned = False

    def reset(self, seed: int) -> StepResult:
        obs, info = _reset(self.env, seed)
        self._playing = set()
        self._ended = set()
        self._admit(obs)
        return StepResult(obs, info, acts=list(obs), alive=list(obs))

    def step(self, actions: dict[Any, Any]) -> StepResult:
        obs, reward, terminateds, truncateds, info = _unpack_step(self.env.step(actions))
        reward = {agent: value for agent, value in reward.items() if value is not None}
        is_over = bool(terminateds.get(ALL) or truncateds.get(ALL))
        if self._ended:
            self._warn_of_late_rewards(reward)
            obs = self._without_ended(obs, terminateds, truncateds, is_over)
        self._admit(obs)

        terminated = set(filter(terminateds.get, self._playing))
        truncated = set(filter(truncateds.get, self._playing)) - terminated
        if terminateds.get(ALL):  # many games set it too when every agent is only truncated
            terminated = self._playing - truncated
        elif truncateds.get(ALL):
            truncated = self._playing - terminated
        alive = self._playing - terminated
        acts = alive.intersection(obs)
        self._playing = alive - truncated
        self._ended |= terminated | truncated

        # Agents may still join a game that says that it goes on.
        awaits_others = ALL in terminateds and len(self._ended) < len(self.spec.agents)
        done = is_over or not (self._playing or awaits_others)
        return StepResult(obs, info, acts, alive, reward, terminated, truncated, done)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if close := getattr(self.env, "close", None):
            close()

    def _admit(self, obs: Mapping[Any, Any]) -> None:
        for agent in obs:
            if agent not in self._playing:
                if agent not in self.spec.observation_spaces:
                    raise UnknownAgentError(agent)
                self._playing.add(agent)

    def _without_ended(
        self,
        obs: Mapping[Any, Any],
        terminateds: Mapping[Any, Any],
        truncateds: Mapping[Any, Any],
        is_over: bool,
    ) -> dict[Any, Any]:
        """Many games go on listing the agents that have ended, with their flags still set."""
        for agent in obs:
            is_flagged = is_over or terminateds.get(agent) or truncateds.get(agent)
            if agent in self._ended and not is_flagged:
                raise RunError(
                    f"The game gave an observation to {agent!r}, who has already ended. If it is "
                    "to act again, do not terminate or truncate it: leave it out of the "
                    "observations while it waits."
                )
        return {agent: seen for agent, seen in obs.items() if agent not in self._ended}

    def _warn_of_late_rewards(self, reward: Mapping[Any, Any]) -> None:
        if not self._has_warned and any(reward.get(agent) for agent in self._ended):
            self._has_warned = True
            log.warning(
                "The game rewards an agent after it has ended. That counts in its return, but is "
                "not learned from. End it with its last reward, and until then leave it out of "
                "the observations."
            )


def _probe(env: Any, params: WrappedEnvsParams) -> tuple[list[Hashable], bool]:
    """The game's agents, and whether they take turns, from a spare copy that is then closed."""
    agents = declared_agents(env)  # before a reset, which may leave only the first in `agents`
    is_complete = bool(attribute(env, "possible_agents"))
    first_obs, _ = _reset(env, 0)
    if not is_complete:
        found = *agents, *declared_agents(env), *agents_in_spaces(env, first_obs), *first_obs
        agents = list(dict.fromkeys(found))
    if not agents:
        raise InputError(
            f"env.id={params.id} has no agents. Set possible_agents in the game's constructor, to "
            "every agent that can ever take part."
        )
    with closing(RLlibCopy(env, agents, params.limits)):
        while True:
            game = RLlibCopy(env, agents, params.limits)
            try:
                return agents, _takes_turns(game, params, is_complete)
            except UnknownAgentError as error:
                if is_complete or len(agents) >= MAX_FOUND_AGENTS:
                    raise
                agents = [*agents, error.agent]


def _takes_turns(copy: RLlibCopy, params: WrappedEnvsParams, may_stop_early: bool) -> bool:
    """Play at random, and return whether there are several agents and never two act at once."""
    rng = np.random.default_rng(0)
    game = BatchedEnvs([with_mask_method(copy, params.mask_method)], rng, params.state_entry)
    spec = game.spec
    rows = np.ones(1, bool)
    view = game.reset(rows)
    takes_turns = len(spec.agents) > 1
    for _ in range(PROBE_TICKS):
        takes_turns = takes_turns and bool(view.acts.sum() <= 1)
        if may_stop_early and not takes_turns:
            break
        outcome = game.step(random_actions(game, view, rng), rows)
        view = game.reset(rows) if outcome.done[0] else outcome.view
    return takes_turns


def _reset(env: Any, seed: int) -> tuple[Any, ...]:
    """The observations and the infos. Before Ray 2.3, `reset` took no seed and gave no infos."""
    cls: Any = type(env)
    if _takes_seed(cls):
        result = env.reset(seed=seed)
    else:
        if callable(set_seed := getattr(env, "seed", None)):
            set_seed(seed)
        result = env.reset()
    if isinstance(result, Mapping):
        result = result, {}
    return unpack_dicts(result, "reset", ("observations", "infos"))


@cache
def _takes_seed(cls: Any) -> bool:
    reset = getattr(cls, "reset", None)  # a wrapper may only forward it
    return reset is None or len(signature(reset).parameters) > 1


def _unpack_step(result: Any) -> tuple[Any, ...]:
    if isinstance(result, tuple) and len(result) == len(STEP_RESULTS) - 1:  # before Ray 2.3
        obs, reward, dones, info = result
        result = obs, reward, dones, {}, info
    return unpack_dicts(result, "step", STEP_RESULTS)


def _open(rendered: bool, name: str, args: dict[str, Any]) -> Any:
    env = construct(resolve(name, "env.id"), args, rendered)
    if isinstance(env, pettingzoo.ParallelEnv | pettingzoo.AECEnv):
        raise InputError(f"env.id={name} is a PettingZoo game. Use env=pettingzoo.")
    if not (hasattr(env, "reset") and hasattr(env, "step")):
        raise InputError(
            f"env.id={name} gave a {type(env).__name__}, which has no reset and step. Name the "
            "game's class, or a function that makes the game."
        )
    return env
