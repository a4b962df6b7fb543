"""The multi-robot warehouse, RWARE (Papoudakis et al. 2021), with the rules of the package rware.

A position is (x, y), with y pointing down. Shelves stand in blocks between the aisles, and the two
goals are in the middle of the lowest row.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from runner.core.errors import ParamError
from runner.core.spec import Spec
from runner.core.trees import Array
from runner.games.builtin.tasks import read_task
from runner.games.canvas import GREY, PALE, SIDE_COLOURS, Canvas
from runner.games.compiled.game import CompiledGame

WAIT, FORWARD, TURN_LEFT, TURN_RIGHT, TOGGLE_LOAD = range(5)  # the actions
UP, DOWN, LEFT, RIGHT = range(4)  # the directions
STEPS = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)])  # by direction
AFTER_LEFT_TURN = np.array([LEFT, RIGHT, DOWN, UP])
AFTER_RIGHT_TURN = np.array([RIGHT, LEFT, UP, DOWN])
NO_SHELF, SHELF, REQUESTED = range(3)  # what a cell holds
NOBODY = -1

SELF_FEATURES = 8  # x, y, whether it carries a shelf, its direction (4), whether it is in an aisle
CELL_FEATURES = 7  # whether a robot is there, its direction (4), a shelf, whether that is requested

BLOCK_HEIGHT = 8  # a block of shelves is two cells wide
BLOCKS = {"tiny": (1, 3), "small": (2, 3), "medium": (2, 5), "large": (3, 5)}  # rows, columns
REQUESTS_PER_ROBOT = {"easy": 2, None: 1, "hard": 0.5}

TASK_PATTERN = (
    rf"(?:rware:)?(?:rware-)?(?:(?P<sight>[1-5])s-)?(?P<size>{'|'.join(BLOCKS)})"
    r"-(?P<robots>[1-9]\d{0,2})ag(?:-(?P<difficulty>easy|hard))?(?:-v2)?"
)
TASK_FORM = f"[SIGHTs-]SIZE-ROBOTSag[-easy or -hard], with the sizes {', '.join(BLOCKS)}"
USUAL_TASKS = [
    f"{size}-{robots}ag{difficulty}"
    for size in BLOCKS
    for robots in (2, 4, 8)
    for difficulty in ("", "-easy", "-hard")
]


@dataclass(frozen=True)
class RobotWarehouseParams:
    task: str


class Task(NamedTuple):
    is_aisle: Array  # [height, width]
    robots: int
    requests: int  # shelves that are requested at any time
    sight: int

    @classmethod
    def named(cls, name: str) -> "Task":
        parts: Any = read_task(name, TASK_PATTERN, TASK_FORM, USUAL_TASKS)
        is_aisle = _aisles(*BLOCKS[parts["size"]])
        robots = int(parts["robots"])
        requests = int(robots * REQUESTS_PER_ROBOT[parts["difficulty"]])
        shelves = np.count_nonzero(~is_aisle)
        if not 0 < requests < shelves:
            raise ParamError(
                "task",
                f"would request {requests} of its {shelves} shelves. Change the number of robots",
            )
        return cls(is_aisle, robots, requests, int(parts["sight"] or 1))


class RobotWarehouse(CompiledGame):
    """A robot gets 1 for carrying a requested shelf to a goal. Another shelf is then requested.

    It can pass under shelves unless it carries one, and can set one down only outside the aisles.
    It observes itself, and then the cells in sight, in reading order.
    """

    def __init__(self, copies: int, rng: np.random.Generator, params: RobotWarehouseParams) -> None:
        task = Task.named(params.task)
        self.is_aisle, self.robots, self.requests, self.sight = task
        self.height, self.width = task.is_aisle.shape
        obs_size = SELF_FEATURES + CELL_FEATURES * (2 * task.sight + 1) ** 2
        agents = [f"agent_{i}" for i in range(task.robots)]
        spec = Spec(
            dict.fromkeys(agents, spaces.Box(-np.inf, np.inf, (obs_size,))),
            dict.fromkeys(agents, spaces.Discrete(5)),
            endless=True,
        )
        state = {
            "x": np.zeros(task.robots, int),
            "y": np.zeros(task.robots, int),
            "direction": np.zeros(task.robots, int),
            "load": np.zeros(task.robots, int),  # the shelf that it carries, or NO_SHELF
            "standing": np.zeros(task.is_aisle.shape, int),  # the shelves that are not carried
            "robot_at": np.full(task.is_aisle.shape, NOBODY),
        }
        super().__init__(copies, rng, spec, state)

    def start(self) -> None:
        for y in range(self.height):
            for x in range(self.width):
                self.standing[y, x] = NO_SHELF if self.is_aisle[y, x] else SHELF
                self.robot_at[y, x] = NOBODY
        for robot in range(self.robots):
            x, y = self.rng.integers(self.width), self.rng.integers(self.height)
            while self.robot_at[y, x] != NOBODY:
                x, y = self.rng.integers(self.width), self.rng.integers(self.height)
            self.robot_at[y, x] = robot
            self.x[robot], self.y[robot] = x, y
            self.direction[robot] = self.rng.integers(4)
            self.load[robot] = NO_SHELF
        for _ in range(self.requests):
            self._request_a_shelf()

    def play(self, actions: Any, outcome: Any) -> None:
        self._move(actions)
        for robot in range(self.robots):
            if actions[robot] == TURN_LEFT:
                self.direction[robot] = AFTER_LEFT_TURN[self.direction[robot]]
            elif actions[robot] == TURN_RIGHT:
                self.direction[robot] = AFTER_RIGHT_TURN[self.direction[robot]]
            elif actions[robot] == TOGGLE_LOAD:
                self._toggle_load(robot)

        for goal_x in (self.width // 2 - 1, self.width // 2):
            robot = self.robot_at[self.height - 1, goal_x]
            if robot != NOBODY and self.load[robot] == REQUESTED:
                self._request_a_shelf()  # first, so that it is another
                self.load[robot] = SHELF
                outcome.reward[robot] += 1

    def observe(self, view: Any) -> None:
        for robot in range(self.robots):
            obs = view.obs[robot]
            x, y = self.x[robot], self.y[robot]
            obs[0], obs[1] = x, y
            obs[2] = self.load[robot] != NO_SHELF
            obs[3 + self.direction[robot]] = 1
            obs[7] = self.is_aisle[y, x]
            index = SELF_FEATURES
            for cell_y in range(y - self.sight, y + self.sight + 1):
                for cell_x in range(x - self.sight, x + self.sight + 1):
                    other, shelf = NOBODY, NO_SHELF
                    if self._is_inside(cell_x, cell_y):
                        other, shelf = self.robot_at[cell_y, cell_x], self._shelf_at(cell_x, cell_y)
                    obs[index] = other != NOBODY
                    obs[index + 1 + (UP if other == NOBODY else self.direction[other])] = 1
                    obs[index + 5] = shelf != NO_SHELF
                    obs[index + 6] = shelf == REQUESTED
                    index += CELL_FEATURES

    def render(self) -> Array:
        """Draw shelves as squares, green if requested, the goals in grey, and robots as arrows."""
        centre = complex(self.width - 1, 1 - self.height) / 2
        canvas = Canvas(max(self.height, self.width) / 2, centre)
        for y, x in np.ndindex(self.height, self.width):
            is_goal = y == self.height - 1 and x in (self.width // 2 - 1, self.width // 2)
            canvas.square(complex(x, -y), 0.47, GREY if is_goal else PALE)
            if shelf := self._shelf_at(x, y):
                canvas.square(complex(x, -y), 0.4, SIDE_COLOURS[2 if shelf == REQUESTED else 1])
        arrow = np.array([0.35, -0.28 + 0.28j, -0.28 - 0.28j])
        for robot in range(self.robots):
            heading = complex(*STEPS[self.direction[robot]]).conjugate()
            colour = SIDE_COLOURS[0 if self.load[robot] else 3]
            canvas.polygon(complex(self.x[robot], -self.y[robot]) + heading * arrow, colour)
        return canvas.frame()

    def _is_inside(self, x: int, y: int) -> bool:
        return 0 <= x < self.width and 0 <= y < self.height

    def _shelf_at(self, x: int, y: int) -> int:
        """Carried or standing."""
        robot = self.robot_at[y, x]
        return self.standing[y, x] + (NO_SHELF if robot == NOBODY else self.load[robot])

    def _request_a_shelf(self) -> None:
        """Each that is not requested is as likely."""
        x, y = self.rng.integers(self.width), self.rng.integers(self.height)
        while self._shelf_at(x, y) != SHELF:
            x, y = self.rng.integers(self.width), self.rng.integers(self.height)
        if self.standing[y, x] == SHELF:
            self.standing[y, x] = REQUESTED
        else:
            self.load[self.robot_at[y, x]] = REQUESTED

    def _toggle_load(self, robot: int) -> None:
        x, y = self.x[robot], self.y[robot]
        if not self.is_aisle[y, x]:
            self.load[robot], self.standing[y, x] = self.standing[y, x], self.load[robot]

    def _move(self, actions: Any) -> None:
        target = np.zeros(self.robots, np.int64)  # the cells' numbers, in reading order
        ahead = np.zeros(self.robots, np.int64)  # who is there now
        for robot in range(self.robots):
            x, y = self._target(robot, actions[robot])
            target[robot] = y * self.width + x
            ahead[robot] = self.robot_at[y, x]
        moves = who_moves(target, ahead)
        for robot in range(self.robots):
            self.robot_at[self.y[robot], self.x[robot]] = NOBODY
        for robot in range(self.robots):
            if moves[robot]:
                self.y[robot], self.x[robot] = divmod(target[robot], self.width)
            self.robot_at[self.y[robot], self.x[robot]] = robot

    def _target(self, robot: int, action: int) -> tuple[int, int]:
        """Where the robot would end if there were no others."""
        x = self.x[robot] + STEPS[self.direction[robot], 0]
        y = self.y[robot] + STEPS[self.direction[robot], 1]
        is_free = self._is_inside(x, y) and not (self.load[robot] and self.standing[y, x])
        return (x, y) if action == FORWARD and is_free else (self.x[robot], self.y[robot])


def who_moves(target: Array, ahead: Array) -> Array:
    """Which robots reach their `target` cell. `ahead` is the robot that is now there, or `NOBODY`.

    Robots in a ring of more than two all move. Of several that want one cell, the one with the
    longest queue behind it wins, and of equals the first. It moves if the cell is left empty.
    """
    robots = len(target)
    moves = np.zeros(robots, np.bool_)
    queue = np.zeros(robots, np.int64)  # its length behind each robot
    for robot in range(robots):
        other, distance = ahead[robot], 1
        while other != NOBODY and other != robot and distance <= robots:
            queue[other] = max(queue[other], distance)
            other, distance = ahead[other], distance + 1
        moves[robot] = other == robot and distance > 2

    wins = np.ones(robots, np.bool_)
    for robot in range(robots):
        for other in range(robots):
            if target[other] == target[robot] and (queue[other], -other) > (queue[robot], -robot):
                wins[robot] = False

    for robot in range(robots):
        front = robot  # of the line of winners that it is in
        for _ in range(robots):
            if wins[front] and ahead[front] != NOBODY:
                front = ahead[front]
        if wins[front] and ahead[front] == NOBODY:
            moves[robot] = True
    return moves


def _aisles(block_rows: int, block_columns: int) -> Array:
    """`[height, width]`. The lowest middle block is left out, for robots to queue at the goals."""
    height, width = (BLOCK_HEIGHT + 1) * block_rows + 2, 3 * block_columns + 1
    is_aisle = np.zeros((height, width), bool)
    is_aisle[:, ::3] = True
    is_aisle[:: BLOCK_HEIGHT + 1] = True
    is_aisle[-1] = True
    is_aisle[-(BLOCK_HEIGHT + 2) :, width // 2 - 1 : width // 2 + 1] = True
    return is_aisle
