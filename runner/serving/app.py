"""The four routes, and their OpenAPI page."""

import json
from typing import Any

from fastapi import FastAPI, Request, Response
from gymnasium import spaces
from pydantic import BaseModel, Field

from runner.core.padded import PaddedGraph, PaddedSequence
from runner.core.spaces import Layout, Space
from runner.core.spec import Spec
from runner.games.external.plain_spaces import plain_space
from runner.serving.episodes import Episodes
from runner.serving.guard import BODY, Guard
from runner.serving.refusal import RefusalError
from runner.serving.reports import Act, End, Nothing, parse
from runner.serving.values import to_json

# A security scheme would give the page a field for the token, which its scripts could read.
TOKEN_NOTE = "Each request needs the header `Authorization: Bearer TOKEN`."
EXAMPLE_NUMBERS = 1000  # a larger example would only slow the page down


class Begun(BaseModel):
    id: str


class Actions(BaseModel):
    actions: dict[str, Any] = Field(description="By agent, for those that are to act.")


class Refused(BaseModel):
    detail: str = Field(description="What is wrong, and how to mend it.")
    field: str | None = Field(description="The part of the request that is at fault.")


def make_app(spec: Spec, episodes: Episodes, title: str) -> Guard:
    """The ASGI application.

    The routes parse their bodies themselves. FastAPI's own parsing takes twice as long, and its
    errors quote the whole input.
    """
    settings = episodes.settings
    app = FastAPI(
        title=title,
        summary="Begin an episode, ask for actions at each of its steps, and end it.",
        description=TOKEN_NOTE if settings.token else "",
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        # The page is only for reading: the guard refuses what it would send.
        swagger_ui_parameters={"validatorUrl": None, "supportedSubmitMethods": []},
        responses={"4XX": {"model": Refused, "description": "Refused"}},
    )
    description = _description(spec, episodes)
    # The page needs no token, so where there is one it tells nothing of the agents.
    example = None if settings.token else _example_request(spec)

    @app.post("/episodes/{id}/act", response_model=Actions, openapi_extra=_takes(Act, example))
    async def act(request: Request) -> Response:
        """Get the actions for one step's observations."""
        body = parse(Act, request.scope[BODY])
        return _json({"actions": await episodes.act(request.path_params["id"], body)})

    @app.post("/episodes/{id}/end", response_model=Nothing, openapi_extra=_takes(End, example))
    async def end(request: Request) -> Response:
        """End the episode, with its last observations and rewards."""
        episodes.end(request.path_params["id"], parse(End, request.scope[BODY]))
        return _json({})

    @app.post("/episodes", response_model=Begun)
    async def begin(request: Request) -> Response:
        """Begin an episode."""
        parse(Nothing, request.scope[BODY])
        return _json({"id": episodes.begin()})

    @app.get("/spec")
    async def get_spec() -> Response:
        """The agents, their spaces, and the server's limits."""
        return _json(description)

    app.add_exception_handler(RefusalError, _refused)
    return Guard(app, settings)


async def _refused(request: Request, refusal: Any) -> Response:
    return Response(refusal.body, refusal.status, refusal.headers, "application/json")


def _json(content: Any) -> Response:
    return Response(json.dumps(content), media_type="application/json")


def _description(spec: Spec, episodes: Episodes) -> dict[str, Any]:
    settings = episodes.settings
    return {
        "agents": [str(agent) for agent in spec.agents],
        "observation_spaces": {str(a): plain_space(s) for a, s in spec.observation_spaces.items()},
        "action_spaces": {str(a): plain_space(s) for a, s in spec.action_spaces.items()},
        "state_space": None if spec.state_space is None else plain_space(spec.state_space),
        "limits": {
            "max_body": settings.max_body,
            "max_episodes": settings.max_episodes,
            "idle_timeout": settings.idle_timeout,
        },
    }


def _takes(model: type[BaseModel], example: dict[str, Any] | None) -> dict[str, Any]:
    """What the page is to say of a route's input."""
    content = {"schema": model.model_json_schema(), "example": example or {"observations": {}}}
    return {
        "parameters": [
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
        ],
        "requestBody": {"required": True, "content": {"application/json": content}},
    }


def _example_request(spec: Spec) -> dict[str, Any] | None:
    shown = [*spec.observation_spaces.values(), spec.state_space]
    if sum(Layout(space).numbers for space in shown if space is not None) > EXAMPLE_NUMBERS:
        return None
    observations = {str(agent): _example(space) for agent, space in spec.observation_spaces.items()}
    if spec.state_space is None:
        return {"observations": observations}
    return {"observations": observations, "state": _example(spec.state_space)}


def _example(space: Space) -> Any:
    if isinstance(space, PaddedSequence):
        return [_example(space.item_space)]
    if isinstance(space, PaddedGraph):
        return {"nodes": [_example(space.node_space)], "edge_links": []}
    if isinstance(space, spaces.Dict):
        return {str(key): _example(part) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return [_example(part) for part in space.spaces]
    return to_json(Layout(space).blank())
