"""The JSON bodies of the requests and of their responses."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from runner.core.errors import suggest
from runner.serving.refusal import RefusalError, brief_key, invalid
from runner.serving.values import LARGEST

Reward = Annotated[float, Field(ge=-LARGEST, le=LARGEST, allow_inf_nan=False)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    rewards: dict[str, Reward] | None = Field(None, description="By agent, since the last request.")
    infos: dict[str, dict[str, Any] | None] | None = Field(
        None, description="By agent: its `action_mask`, and numbers to log."
    )
    state: Any = Field(None, description="The global state, where /spec has a space for it.")
    step: int | None = Field(None, ge=0, description="The episode's requests, counted from 0.")


class Act(Body):
    observations: dict[str, Any] = Field(description="By agent, for those that are to act.")
    terminated: dict[str, bool] | None = Field(
        None, description="By agent: true once it will get no more reward."
    )
    actions: dict[str, Any] | None = Field(
        None, description="By agent: what the simulator itself does on these observations."
    )


class End(Body):
    observations: dict[str, Any] | None = Field(
        None, description="By agent, for those that would have acted next."
    )
    truncated: bool | dict[str, bool] = Field(
        False, description="Whether it was cut short, as by a time limit: for all, or by agent."
    )


class Empty(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewEpisode(BaseModel):
    id: str = Field(description="The episode's id, for the paths of `act` and `end`.")


class Actions(BaseModel):
    actions: dict[str, Any] = Field(description="By agent, for those that are to act.")


class Refusal(BaseModel):
    detail: str = Field(description="What is wrong, and how to fix it.")
    field: str | None = Field(description="The part of the request that is at fault.")


B = TypeVar("B", bound=BaseModel)


def parse(model: type[B], body: bytes) -> B:
    """Parse a request's body, or raise a `RefusalError`. An empty body counts as `{}`."""
    try:
        return model.model_validate_json(body or b"{}")
    except ValidationError as error:
        raise _refusal(model, error.errors(include_url=False, include_input=False)) from None


def _refusal(model: type[BaseModel], faults: list[Any]) -> RefusalError:
    # A misspelt field is also a missing one, and it helps more to name the first.
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    kind, place, message = fault["type"], fault["loc"], fault["msg"]
    if kind == "json_invalid":
        return RefusalError(400, "body", f"is not JSON: {message.removeprefix('Invalid JSON: ')}.")
    field = ".".join(map(brief_key, place)) or "body"
    if kind == "extra_forbidden":
        hint = suggest(field, model.model_fields) or "It takes none."
        return invalid(field, f"is no field of this request. {hint}")
    if kind == "missing":
        return invalid(field, "is missing.")
    if place[:1] == ("truncated",):
        return invalid("truncated", "should be true or false, or an object of these by agent.")
    return invalid(field, f"{message.removeprefix('Input ')}.")
