"""The base of the wrappers that check or amend the results of one copy of an outside game."""

from typing import Any

from runner.games.adapters.step_result import StepResult


class CopyWrapper:
    """A `SingleEnv` that passes each tick of another one through `on_tick`."""

    def __init__(self, copy: Any) -> None:
        self.copy = copy
        self.env = copy.env
        self.spec = copy.spec

    @property
    def has_state(self) -> bool:
        return self.copy.has_state

    @has_state.setter
    def has_state(self, has_state: bool) -> None:
        self.copy.has_state = has_state

    def on_tick(self, tick: StepResult) -> StepResult:
        raise NotImplementedError

    def reset(self, seed: int) -> StepResult:
        return self.on_tick(self.copy.reset(seed))

    def step(self, actions: dict[Any, Any]) -> StepResult:
        return self.on_tick(self.copy.step(actions))

    def render(self) -> Any:
        return self.copy.render()

    def close(self) -> None:
        self.copy.close()
