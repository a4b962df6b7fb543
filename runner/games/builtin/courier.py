"""A delivery race on a grid, in which robots of two to four colours move in turn.

A cell is the complex number x + yj.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le
from gymnasium import spaces

from runner.config.ranges import Count, Few, NonNegativeInt
from runner.config.teams import team_name
from runner.core.entities import Entities
from runner.core.errors import ParamError
from runner.core.spec import Spec
from runner.core.trees import Array
from runner.core.view import View
from runner.games.builtin.nearest import NOTHING, pop_nearest
from runner.games.builtin.plane import put
from runner.games.canvas import GREY, PALE, Canvas, side_colour
from runner.games.compiled.game import CompiledGame

MOVES = np.array([0, -1, 1, -1j, 1j])  # wait, left, right, down, up
FETCH_REWARD = 0.1
DELIVERY_REWARD = 0.5
WIN_REWARD = 1.0  # also the penalty for losing, and for running out of charge
NO_PARCEL = -1  # the load of a robot that carries nothing
OFF_GRID = -1  # the cell of what has not been placed yet
SEEN_PARCELS = 2  # how many of the nearest a robot observes
SEEN_ROBOTS = 2
# Indices into an observation. Positions are relative to the robot, and counted in cells.
CARRYING, BAY, CHARGE, CHARGER, PARCEL = 0, 1, 3, 4, 6
FEATURES = 5  # of each parcel or robot that is seen, and of the race
ROBOT = PARCEL + FEATURES * SEEN_PARCELS
RACE = ROBOT + FEATURES * SEEN_ROBOTS
OBS_SIZE = RACE + FEATURES
ENTITIES = {
    "parcels": Entities(start=PARCEL, count=SEEN_PARCELS, size=FEATURES, present=0),
    "robots": Entities(start=ROBOT, count=SEEN_ROBOTS, size=FEATURES, present=0),
}


@dataclass(frozen=True)
class CourierParams:
    colours: Annotated[int, Ge(2), Le(4)]
    robots: Few
    size: Annotated[int, Ge(3)]
    parcels: Few
    deliveries: Count
    battery: NonNegativeInt
    rounds: Count

    def __post_init__(self) -> None:
        if self.colours * self.robots + 2 * self.parcels + 1 > self.size**2:
            raise ParamError("size", "leaves no room for all robots, parcels and bays. Raise it")


class Courier(CompiledGame):
    """Robots race to carry parcels to their bays. Parcel k belongs in bay k.

    A robot fetches and delivers by ending its move on the cell. A delivered parcel respawns on an
    empty cell. With a battery, each move takes one unit and the corners refill it; a robot that
    runs out elsewhere is out of the game, and its parcel respawns.
    """

    def __init__(self, copies: int, rng: np.random.Generator, params: CourierParams) -> None:
        self.colours = params.colours
        self.size = params.size
        self.parcels = params.parcels
        self.deliveries = params.deliveries
        self.battery = params.battery
        self.rounds = params.rounds
        # The colours alternate, so that none moves twice running while all are in the game.
        self.colour = np.tile(np.arange(params.colours), params.robots)
        self.robots = len(self.colour)  # of all colours
        self.cells = np.add.outer(np.arange(params.size), 1j * np.arange(params.size)).ravel()

        agents = [f"{team_name(c)}_{i // params.colours}" for i, c in enumerate(self.colour)]
        spec = Spec(
            dict.fromkeys(agents, spaces.Box(-np.inf, np.inf, (OBS_SIZE,))),
            dict.fromkeys(agents, spaces.Discrete(len(MOVES))),
            state_space=spaces.Box(0, 1, (1 + params.colours,)),
            entities=dict.fromkeys(agents, ENTITIES),
            masked=True,
            turn_based=True,
            teams={team_name(c): agents[c :: params.colours] for c in range(params.colours)},
            infos=("draw", "time_to_win", "delivered"),
            script=deliver,
        )
        state = {
            "robot": np.zeros(self.robots, complex),
            "load": np.zeros(self.robots, np.int64),  # a parcel's number, or NO_PARCEL
            "charge": np.zeros(self.robots, np.int64),
            "active": np.ones(self.robots, bool),
            "parcel": np.zeros(params.parcels, complex),
            "bay": np.zeros(params.parcels, complex),
            "score": np.zeros(params.colours, np.int64),
            "first": 0,  # the robot that moved first
            "turn": 0,  # counted from robot `first`
        }
        super().__init__(copies, rng, spec, state, infos=["won"])

    def start(self) -> None:
        for parcel in range(self.parcels):
            self.parcel[parcel] = self.bay[parcel] = OFF_GRID
        for robot in range(self.robots):
            self.robot[robot] = OFF_GRID

        for robot in range(self.robots):
            self.robot[robot] = self._empty_cell()
            self.load[robot] = NO_PARCEL
            self.charge[robot] = self.battery
            self.active[robot] = True
        for parcel in range(self.parcels):
            self.parcel[parcel] = self._empty_cell()
            self.bay[parcel] = self._empty_cell()
        for colour in range(self.colours):
            self.score[colour] = 0
        self.turn = 0
        self.first = self.rng.integers(self.robots)

    def play(self, actions: Any, outcome: Any) -> None:
        mover = self._mover()
        outcome.reward[mover] = self._move(mover, MOVES[actions[mover]])
        this_round = 1 + self.turn // self.robots
        anyone_is_active = self._pass_turn()

        decided = self.score[self.colour[mover]] >= self.deliveries
        outcome.done = decided or self.turn >= self.rounds * self.robots or not anyone_is_active
        if not outcome.done:
            return
        for robot in range(self.robots):
            delivered = self.score[self.colour[robot]]
            won = delivered >= self.deliveries
            if decided:
                outcome.reward[robot] += WIN_REWARD if won else -WIN_REWARD
            outcome.terminated[robot] = True
            outcome.info["won"][robot] = won
            outcome.info["draw"][robot] = not decided
            outcome.info["time_to_win"][robot] = this_round if won else np.nan
            outcome.info["delivered"][robot] = delivered

    def observe(self, view: Any) -> None:
        """A robot observes its cargo, the nearest charger, parcels and robots, and the race."""
        time = min(self.turn / (self.rounds * self.robots), 1.0)
        view.state[0] = time
        for colour in range(self.colours):
            view.state[1 + colour] = self.score[colour] / self.deliveries

        to_parcels = np.zeros(self.parcels)
        to_robots = np.zeros(self.robots)
        for robot in range(self.robots):
            view.alive[robot] = self.active[robot]
            view.acts[robot] = self.active[robot] and robot == self._mover()
            for move in range(len(MOVES)):
                view.legal[robot, move] = self._may_enter(robot, self.robot[robot] + MOVES[move])

            obs = view.obs[robot]
            self._observe_self(robot, obs)
            self._observe_parcels(robot, obs, to_parcels)
            self._observe_robots(robot, obs, to_robots)
            obs[RACE + 4] = time

    def render(self) -> Array:
        """Draw bays as grey numbers, parcels as dark squares, and robots as discs."""
        canvas = Canvas(self.size / 2, (self.size - 1) / 2 * (1 + 1j))
        for cell in self.cells:
            canvas.square(cell, 0.47, PALE)
        for parcel in range(self.parcels):
            canvas.text(self.bay[parcel], str(parcel), 0.7, GREY)
            if self._is_on_floor(parcel):
                canvas.square(self.parcel[parcel], 0.28, "#5c4326")
                canvas.text(self.parcel[parcel], str(parcel), 0.4, "white")
        for robot in np.flatnonzero(self.active):
            position = self.robot[robot]
            load = self.load[robot]
            canvas.disc(position, 0.38, side_colour(self.colour[robot]))
            canvas.text(position, str(load) if load >= 0 else "", 0.45, "white")
        return canvas.frame()

    def _mover(self) -> int:
        """The robot whose turn it is."""
        return (self.first + self.turn) % self.robots

    def _move(self, robot: int, move: complex) -> float:
        """Move a robot, fetch or deliver, and return its reward."""
        self.robot[robot] += move
        cell = self.robot[robot]
        load = self.load[robot]
        if self.battery > 0:
            on_charger = cell == self._nearest_charger(cell)
            self.charge[robot] = self.battery if on_charger else self.charge[robot] - (move != 0)
            self.active[robot] = self.charge[robot] > 0
        stranded = not self.active[robot]
        reward = -WIN_REWARD if stranded else 0.0

        if load != NO_PARCEL:
            delivered = cell == self.bay[load]
            if delivered:
                self.score[self.colour[robot]] += 1
                reward += DELIVERY_REWARD
            if delivered or stranded:
                self.load[robot] = NO_PARCEL
                self.parcel[load] = self._empty_cell()
        elif not stranded:
            for parcel in range(self.parcels):
                if cell == self.parcel[parcel] and self._is_on_floor(parcel):
                    self.load[robot] = parcel
                    return FETCH_REWARD
        return reward

    def _pass_turn(self) -> bool:
        """Give the turn to the next robot that is still active. Returns whether there is one."""
        mover = self._mover()
        for later in range(1, self.robots + 1):
            if self.active[(mover + later) % self.robots]:
                self.turn += later
                return True
        self.turn += 1
        return False

    def _is_on_floor(self, parcel: int) -> bool:
        carried = False
        for robot in range(self.robots):
            carried |= self.load[robot] == parcel
        return not carried

    def _may_enter(self, robot: int, cell: complex) -> bool:
        """Whether the cell is on the grid, and free of other robots."""
        for other in range(self.robots):
            if other != robot and self.active[other] and self.robot[other] == cell:
                return False
        return 0 <= cell.real < self.size and 0 <= cell.imag < self.size

    def _empty_cell(self) -> complex:
        """A random cell without a robot, a parcel or a bay. The parameters leave at least one."""
        while True:
            cell = self.cells[self.rng.integers(len(self.cells))]
            taken = False
            for robot in range(self.robots):
                taken |= cell == self.robot[robot]
            for parcel in range(self.parcels):
                taken |= cell == self.parcel[parcel] or cell == self.bay[parcel]
            if not taken:
                return cell

    def _nearest_charger(self, cell: complex) -> complex:
        """The chargers are in the corners. In a tie, it is the one with the lower x or y."""
        last = self.size - 1
        return complex(last if 2 * cell.real > last else 0, last if 2 * cell.imag > last else 0)

    def _observe_self(self, robot: int, obs: Array) -> None:
        cell = self.robot[robot]
        load = self.load[robot]
        if load != NO_PARCEL:
            obs[CARRYING] = 1
            put(obs, BAY, self.bay[load] - cell)
        if self.battery > 0:
            obs[CHARGE] = self.charge[robot]
            put(obs, CHARGER, self._nearest_charger(cell) - cell)

        best_opponent = 0
        for colour in range(self.colours):
            if colour != self.colour[robot] and self.score[colour] > best_opponent:
                best_opponent = self.score[colour]
        put(obs, RACE, cell)
        obs[RACE + 2] = self.score[self.colour[robot]] / self.deliveries
        obs[RACE + 3] = best_opponent / self.deliveries

    def _observe_parcels(self, robot: int, obs: Array, distances: Array) -> None:
        """Of the nearest on the floor: 1, the way to it, and the way from it to its bay."""
        cell = self.robot[robot]
        for parcel in range(self.parcels):
            is_seen = self._is_on_floor(parcel)
            distances[parcel] = _manhattan(self.parcel[parcel] - cell) if is_seen else np.inf
        for index in range(PARCEL, ROBOT, FEATURES):
            parcel = pop_nearest(distances)
            if parcel != NOTHING:
                obs[index] = 1
                put(obs, index + 1, self.parcel[parcel] - cell)
                put(obs, index + 3, self.bay[parcel] - self.parcel[parcel])

    def _observe_robots(self, robot: int, obs: Array, distances: Array) -> None:
        """Of the nearest others: 1, the way to it, whether it is an ally, and if it carries."""
        cell = self.robot[robot]
        for other in range(self.robots):
            is_seen = other != robot and self.active[other]
            distances[other] = _manhattan(self.robot[other] - cell) if is_seen else np.inf
        for index in range(ROBOT, RACE, FEATURES):
            other = pop_nearest(distances)
            if other != NOTHING:
                obs[index] = 1
                put(obs, index + 1, self.robot[other] - cell)
                obs[index + 3] = self.colour[other] == self.colour[robot]
                obs[index + 4] = self.load[other] != NO_PARCEL


def _manhattan(offset: Any) -> Any:
    """Of a number or an array."""
    return abs(offset.real) + abs(offset.imag)


def deliver(view: View, rng: np.random.Generator) -> Array:
    """The scripted team: head for the nearest parcel or its bay, or for a charger in time."""
    obs = view.obs

    def offset_at(index: int) -> Array:
        return obs[..., index] + 1j * obs[..., index + 1]

    to_bay = offset_at(BAY)
    to_charger = offset_at(CHARGER)
    to_parcel = offset_at(PARCEL + 1)
    charge = obs[..., CHARGE]
    must_charge = (charge > 0) & (charge <= _manhattan(to_charger) + 2)
    errand = np.where(obs[..., CARRYING] > 0, to_bay, to_parcel)
    target = np.where(must_charge, to_charger, errand)
    cost = _manhattan(target[..., None] - MOVES) + rng.random(view.legal.shape) / 2
    # Two robots that wait for each other would deadlock, so waiting costs as much as a detour.
    cost[..., 0] += ~must_charge
    return np.where(view.legal, cost, np.inf).argmin(-1)
