"""Level-based foraging (Albrecht and Ramamoorthy 2013), with the rules of the package lbforaging.

A position is (row, column). Food is never on the border, nor so near other food that a player could
touch both.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from runner.core.entities import Entities
from runner.core.errors import ParamError
from runner.core.spec import Spec
from runner.core.trees import Array
from runner.games.builtin.tasks import read_task
from runner.games.canvas import PALE, SIDE_COLOURS, Canvas
from runner.games.compiled.game import CompiledGame

# The actions are: wait, north, south, west, east and load.
MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)])
LOAD = 5
MAX_PLAYER_LEVEL = 2
LOADERS = 3  # no food is heavier than so many of the weakest players can load together
PLACING_ATTEMPTS = 1000  # after which a crowded grid has less food
MAX_SIZE = 100

TASK_PATTERN = (
    r"(?:lbforaging:)?(?:foraging-)?(?:(?P<sight>[1-9]\d*)s-)?(?P<size>\d+)x(?P=size)"
    r"-(?P<players>[1-9]\d*)p-(?P<foods>[1-9]\d*)f(?P<coop>-coop)?(?:-v3)?"
)
TASK_FORM = "[SIGHTs-]SIZExSIZE-PLAYERSp-FOODSf[-coop]"
USUAL_TASKS = (  # those of Papoudakis et al. 2021
    "8x8-2p-2f-coop",
    "2s-8x8-2p-2f-coop",
    "10x10-3p-3f",
    "2s-10x10-3p-3f",
    "15x15-3p-5f",
    "15x15-4p-3f",
    "15x15-4p-5f",
)


@dataclass(frozen=True)
class LevelBasedForagingParams:
    task: str
    food_rule: Literal["lbforaging1", "lbforaging2"]


class Task(NamedTuple):
    size: int
    players: int
    foods: int
    sight: int
    coop: bool  # whether all food has the highest level

    @classmethod
    def named(cls, name: str) -> "Task":
        parts: Any = read_task(name, TASK_PATTERN, TASK_FORM, USUAL_TASKS)
        size, players, foods = (int(parts[key]) for key in ("size", "players", "foods"))
        if not 3 <= size <= MAX_SIZE:
            raise ParamError("task", f"should have a grid from 3x3 to {MAX_SIZE}x{MAX_SIZE}")
        if max(players, foods) > min((size - 2) ** 2, MAX_SIZE):
            raise ParamError("task", "has too many players or foods. Use fewer, or a larger grid")
        return cls(
            size, players, foods, min(int(parts["sight"] or size), size), bool(parts["coop"])
        )


class LevelBasedForaging(CompiledGame):
    """Players load a food by standing next to it, if their levels add up to at least its level.

    They share its worth by their levels, and all the food of an episode is worth 1. A player
    observes (row, column, level) of each food in sight, of itself, and of each other player in
    sight. Positions count from the corner of what it sees, and unused places hold (-1, -1, 0).
    """

    def __init__(
        self, copies: int, rng: np.random.Generator, params: LevelBasedForagingParams
    ) -> None:
        task = Task.named(params.task)
        self.size, self.players, self.foods, self.sight, self.coop = task
        self.reaches_top_level = params.food_rule == "lbforaging2"

        last = task.size - 1
        food_high = [last, last, MAX_PLAYER_LEVEL * min(task.players, LOADERS)]
        high = food_high * task.foods + [last, last, MAX_PLAYER_LEVEL] * task.players
        low = [-1, -1, 0] * (task.foods + task.players)
        agents = [f"agent_{i}" for i in range(task.players)]
        entities = {  # an unused place has the level 0
            "foods": Entities(count=task.foods, size=3, present=2),
            "players": Entities(
                start=3 * task.foods + 3, count=task.players - 1, size=3, present=2
            ),
        }
        spec = Spec(
            dict.fromkeys(agents, spaces.Box(*np.array([low, high], np.float32))),
            dict.fromkeys(agents, spaces.Discrete(len(MOVES))),
            entities=dict.fromkeys(agents, entities),
            endless=True,
        )
        state = {
            "player": np.zeros((task.players, 2), int),
            "player_level": np.zeros(task.players, int),
            "food": np.zeros((task.foods, 2), int),  # in reading order, as it is observed
            "food_level": np.zeros(task.foods, int),  # 0 once it is loaded
            "total_level": 0,  # of the episode's food
        }
        super().__init__(copies, rng, spec, state)

    def start(self) -> None:
        taken = np.zeros((self.size, self.size), np.bool_)
        for player in range(self.players):
            row, column = self.rng.integers(self.size), self.rng.integers(self.size)
            while taken[row, column]:
                row, column = self.rng.integers(self.size), self.rng.integers(self.size)
            taken[row, column] = True
            self.player[player, 0], self.player[player, 1] = row, column
            self.player_level[player] = self.rng.integers(1, MAX_PLAYER_LEVEL + 1)
        self._place_food(taken)

    def play(self, actions: Any, outcome: Any) -> None:
        self._move(actions)
        left = 0
        for food in range(self.foods):
            self._load(food, actions, outcome.reward)
            left += self.food_level[food]
        if left == 0:
            outcome.done = True
            outcome.terminated[:] = True

    def observe(self, view: Any) -> None:
        for player in range(self.players):
            obs = view.obs[player]
            for place in range(self.foods + self.players):
                obs[3 * place] = obs[3 * place + 1] = -1
            row, column = self.player[player, 0], self.player[player, 1]
            top, left = max(row - self.sight, 0), max(column - self.sight, 0)

            place = 0
            for food in range(self.foods):
                y, x = self.food[food, 0], self.food[food, 1]
                if self.food_level[food] and max(abs(y - row), abs(x - column)) <= self.sight:
                    place = _put(obs, place, y - top, x - left, self.food_level[food])

            place = _put(obs, self.foods, row - top, column - left, self.player_level[player])
            for other in range(self.players):
                # At the top and the left wall, it sees players further than it sees food.
                y, x = self.player[other, 0] - top, self.player[other, 1] - left
                if other != player and min(y, x) >= 0 and max(y, x) <= 2 * self.sight:
                    place = _put(obs, place, y, x, self.player_level[other])

    def render(self) -> Array:
        """Draw food as green squares and players as discs, each with its level."""
        canvas = Canvas(self.size / 2, (self.size - 1) / 2 * (1 - 1j))
        for row, column in np.ndindex(self.size, self.size):
            canvas.square(complex(column, -row), 0.47, PALE)
        pieces = [
            (canvas.square, self.food, self.food_level, SIDE_COLOURS[2]),
            (canvas.disc, self.player, self.player_level, SIDE_COLOURS[0]),
        ]
        for draw, positions, levels, colour in pieces:
            for (row, column), level in zip(positions, levels, strict=True):
                if level:
                    draw(complex(column, -row), 0.38, colour)
                    canvas.text(complex(column, -row), str(level), 0.55, "white")
        return canvas.frame()

    def _place_food(self, taken: Array) -> None:
        """Put it where `taken[row, column]` is not set."""
        levels = np.zeros((self.size, self.size), np.int64)
        placed = 0
        for _ in range(PLACING_ATTEMPTS):
            row = self.rng.integers(1, self.size - 1)
            column = self.rng.integers(1, self.size - 1)
            if not taken[row, column]:
                levels[row, column] = self._draw_food_level()
                _take_cells_near(taken, row, column)
                placed += 1
                if placed == self.foods:
                    break

        self.food_level[:] = 0
        food = 0
        for row in range(self.size):
            for column in range(self.size):
                if levels[row, column]:
                    self.food[food, 0], self.food[food, 1] = row, column
                    self.food_level[food] = levels[row, column]
                    food += 1
        self.total_level = self.food_level.sum()

    def _draw_food_level(self) -> int:
        top_level = 0  # the sum of the lowest levels, of `LOADERS` players
        counted = 0
        for level in range(1, MAX_PLAYER_LEVEL + 1):
            for player in range(self.players):
                if self.player_level[player] == level and counted < LOADERS:
                    top_level += level
                    counted += 1
        if self.coop or top_level == 1:
            return top_level
        return self.rng.integers(1, top_level + self.reaches_top_level)

    def _move(self, actions: Any) -> None:
        """Walls and food block a move. If several players would end in one cell, none moves."""
        target = np.zeros(self.players, np.int64)  # the cells' numbers, in reading order
        for player in range(self.players):
            row = self.player[player, 0] + MOVES[actions[player], 0]
            column = self.player[player, 1] + MOVES[actions[player], 1]
            if self._is_blocked(row, column):
                row, column = self.player[player, 0], self.player[player, 1]
            target[player] = row * self.size + column
        for player in range(self.players):
            arriving = 0
            for other in range(self.players):
                arriving += target[other] == target[player]
            if arriving == 1:
                self.player[player, 0], self.player[player, 1] = divmod(target[player], self.size)

    def _is_blocked(self, row: int, column: int) -> bool:
        for food in range(self.foods):
            if self.food_level[food] and self.food[food, 0] == row and self.food[food, 1] == column:
                return True
        return min(row, column) < 0 or max(row, column) >= self.size

    def _load(self, food: int, actions: Any, reward: Array) -> None:
        level = self.food_level[food]
        strength = 0
        for player in range(self.players):
            if self._is_loading(player, food, actions):
                strength += self.player_level[player]
        if level == 0 or strength < level:
            return
        for player in range(self.players):
            if self._is_loading(player, food, actions):
                reward[player] = self.player_level[player] * level / (strength * self.total_level)
        self.food_level[food] = 0

    def _is_loading(self, player: int, food: int, actions: Any) -> bool:
        rows = abs(self.player[player, 0] - self.food[food, 0])
        columns = abs(self.player[player, 1] - self.food[food, 1])
        return actions[player] == LOAD and rows + columns == 1


def _take_cells_near(taken: Array, row: int, column: int) -> None:
    """Mark the cells within two steps, where other food would share a neighbour with this one."""
    for y in range(max(row - 2, 0), min(row + 3, len(taken))):
        for x in range(max(column - 2, 0), min(column + 3, len(taken))):
            if abs(y - row) + abs(x - column) <= 2:
                taken[y, x] = True


def _put(obs: Array, place: int, row: int, column: int, level: int) -> int:
    """Write a food or a player to that place of an observation, and return the next place."""
    obs[3 * place] = row
    obs[3 * place + 1] = column
    obs[3 * place + 2] = level
    return place + 1
