"""Exports one copy of a batched game through PettingZoo's APIs."""

from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import spaces

from runner.core.errors import RunError, suggest
from runner.core.protocols import Game
from runner.core.spaces import Space
from runner.core.stored import stored
from runner.core.trees import Array, Tree, tree_map
from runner.games.adapters.agent_column import MASK

GameFactory = Callable[[np.random.Generator], Game]
ALL_ROWS = np.ones(1, bool)  # the `rows` of the only copy


class PettingZooExport:
    """A batched game of one copy, as a PettingZoo game: what both APIs share.

    An agent that dies stays among `agents`, with its actions ignored, until it is terminated.
    """

    render_mode = None
    view: Any = None  # until the first reset

    def __init__(self, make: GameFactory, name: str, max_steps: int | None) -> None:
        self.make = make
        self.max_steps = max_steps or np.inf
        self.metadata = {"name": name, "render_modes": []}
        self.game = make(np.random.default_rng())
        spec = self.spec = self.game.spec
        self.possible_agents = list(spec.agents)
        self.state_space = spec.state_space
        self.agents: list[Hashable] = []
        self.steps = 0
        self.observation_spaces = {}
        self.action_spaces = {}
        self._indices = {}  # by agent: the index of its group, and its own in that group
        for group_index, group in enumerate(spec.groups):
            for agent_index, agent in enumerate(group.agents):
                space = group.observation_space
                if spec.masked and group.actions.width:
                    mask_space = spaces.Box(0, 1, (group.actions.width,), np.int8)
                    space = spaces.Dict({"observation": space, MASK: mask_space})
                # Each space has a random generator, which agents must not share.
                self.observation_spaces[agent] = deepcopy(space)
                self.action_spaces[agent] = deepcopy(group.action_space)
                self._indices[agent] = group_index, agent_index

    def observation_space(self, agent: Hashable) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> Space:
        return self.action_spaces[agent]

    def observe(self, agent: Hashable) -> Any:
        spec = self.spec
        group_index, agent_index = self._indices[agent]
        group = spec.groups[group_index]
        group_obs = spec.split(self.view.obs)[group_index]
        obs = tree_map(lambda part: part[0, agent_index].copy(), group_obs)
        if not (spec.masked and group.actions.width):
            return obs
        legal = spec.split(self.view.legal)[group_index]
        if legal is None:
            legal = group.actions.all_legal(1, len(group.agents))
        mask = group.actions.flat_mask(legal)
        return {"observation": obs, MASK: mask[0, agent_index].astype(np.int8)}

    def state(self) -> Any:
        return tree_map(lambda part: part[0].copy(), self.view.state)

    def close(self) -> None:
        """There is nothing to close."""

    def _begin(self, seed: int | None) -> None:
        if seed is not None:
            self.game = self.make(np.random.default_rng(seed))
        self.view = self.game.reset(ALL_ROWS)
        self.agents = list(self.possible_agents)
        self.steps = 0

    def _play(self, actions: Mapping[Any, Any]) -> list[dict[Any, Any]]:
        """Step the game, and return rewards, terminations, truncations and infos, by agent."""
        outcome = self.game.step(self._batch_actions(actions), ALL_ROWS)
        self.view = outcome.view
        self.steps += 1
        is_over = outcome.done[0] or self.steps >= self.max_steps
        terminated = outcome.terminated[0]
        truncated = outcome.truncated[0] | (is_over & ~terminated)
        infos = [_agent_info(outcome.info, column) for column in range(len(self.spec.agents))]
        return [
            self._by_agent(outcome.reward[0].tolist()),
            self._by_agent(terminated.tolist()),
            self._by_agent(truncated.tolist()),
            self._by_agent(infos),
        ]

    def _batch_actions(self, actions: Mapping[Any, Any]) -> Tree:
        """Check the agents' actions, and stack them into a batch of one copy."""
        spec = self.spec
        for agent in actions:
            if agent not in self._indices:
                hint = suggest(str(agent), map(str, spec.agents))
                raise RunError(f"There is an action for {agent!r}, who is no agent. {hint}")
        masks = spec.split(self.view.legal) if spec.masked else [None] * len(spec.groups)
        by_group = []
        for group, mask in zip(spec.groups, masks, strict=True):
            codec = group.actions
            agent_actions = [actions.get(agent, spec.idle_actions[agent]) for agent in group.agents]
            by_agent = [codec.flatten(action, batched=False) for action in agent_actions]
            batch = codec.unflatten(np.stack(parts)[None] for parts in zip(*by_agent, strict=True))
            by_group.append(codec.check(batch, mask, self.view.acts[:, group.columns]))
        return spec.join(by_group)

    def _by_agent(self, values: list[Any]) -> dict[Any, Any]:
        """Turn values by column into a dict for the agents that are still in the game."""
        return {agent: values[self.spec.agents.index(agent)] for agent in self.agents}


def _agent_info(info: Mapping[str, Array], column: int) -> dict[str, float]:
    return {
        name: float(values[0, column])
        for name, values in info.items()
        if not np.isnan(values[0, column])
    }


@stored("parallel_env", game="game", view="view", agents="agents", steps="steps")
class ParallelExport(PettingZooExport, pettingzoo.ParallelEnv):
    """The export of a game with simultaneous moves, through the parallel API."""

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self._begin(seed)
        obs = {agent: self.observe(agent) for agent in self.agents}
        return obs, {agent: {} for agent in self.agents}

    def step(self, actions: dict[Any, Any]) -> Any:
        rewards, terminations, truncations, infos = self._play(actions)
        self.agents = [
            agent for agent in self.agents if not (terminations[agent] or truncations[agent])
        ]
        obs = {agent: self.observe(agent) for agent in rewards}
        return obs, rewards, terminations, truncations, infos


@stored(
    "aec_env",
    game="game",
    view="view",
    agents="agents",
    steps="steps",
    rewards="rewards",
    cumulative_rewards="_cumulative_rewards",
    terminations="terminations",
    truncations="truncations",
    infos="infos",
    agent_selection="agent_selection",
    skip_agent_selection="_skip_agent_selection",
)
class AECExport(PettingZooExport, pettingzoo.AECEnv):
    """The export of a turn-based game, through the AEC API."""

    # PettingZoo's attributes, until the first reset.
    rewards = _cumulative_rewards = terminations = truncations = infos = None  # type: Any
    agent_selection = _skip_agent_selection = None  # type: Any

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._begin(seed)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self._pass_turn()

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
            return
        self._check_one_mover()
        self.rewards, self.terminations, self.truncations, self.infos = self._play({agent: action})
        self._cumulative_rewards[agent] = 0.0
        self._accumulate_rewards()
        self._pass_turn()
        self._deads_step_first()

    def _check_one_mover(self) -> None:
        """A step of the AEC API has one action, so any other mover would never be asked."""
        acts = self._by_agent((self.view.acts & self.view.alive)[0].tolist())
        movers = [agent for agent in acts if acts[agent]]
        if len(movers) > 1:
            raise RunError(
                f"The agents {movers} act on the same tick, but a turn-based PettingZoo game has "
                "one mover at a time. Give the game's Spec turn_based=False for the parallel API, "
                "which ignores the actions of those who do not act."
            )

    def _pass_turn(self) -> None:
        self.agent_selection = self.possible_agents[self.view.acts[0].argmax()]
