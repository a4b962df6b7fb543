"""The routes of the server."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from runner.core.spaces import Space
from runner.core.spec import Spec
from runner.games.external.plain_spaces import plain_space
from runner.serving.bodies import Act, Actions, Empty, End, NewEpisode, Refusal, parse
from runner.serving.episodes import Episodes
from runner.serving.guard import BODY, Guard
from runner.serving.openapi import example_request, render_page, request_schema
from runner.serving.refusal import RefusalError

TOKEN_NOTE = "Each request needs the header `Authorization: Bearer TOKEN`."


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
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": Refusal, "description": "Refused"}},
    )
    description = _description(spec, episodes)
    # The page needs no token, so where there is one it tells nothing of the agents.
    example = None if settings.token else example_request(spec)

    @app.post(
        "/episodes/{id}/act", response_model=Actions, openapi_extra=request_schema(Act, example)
    )
    async def act(request: Request) -> Response:
        """Get the actions for one step's observations."""
        body = parse(Act, request.scope[BODY])
        return _json({"actions": await episodes.act(request.path_params["id"], body)})

    @app.post(
        "/episodes/{id}/end", response_model=Empty, openapi_extra=request_schema(End, example)
    )
    async def end(request: Request) -> Response:
        """End the episode, with its last observations and rewards."""
        episodes.end(request.path_params["id"], parse(End, request.scope[BODY]))
        return _json({})

    @app.post("/episodes", response_model=NewEpisode)
    async def begin(request: Request) -> Response:
        """Begin an episode."""
        parse(Empty, request.scope[BODY])
        return _json({"id": episodes.begin()})

    @app.get("/spec")
    async def get_spec() -> Response:
        """The agents, their spaces, and the server's limits."""
        return _json(description)

    @app.get("/docs", include_in_schema=False)
    async def get_page() -> Response:
        return HTMLResponse(render_page(app.openapi()))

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
        "observation_spaces": _plain_spaces(spec.observation_spaces),
        "action_spaces": _plain_spaces(spec.action_spaces),
        "state_space": None if spec.state_space is None else plain_space(spec.state_space),
        "limits": {
            "max_body": settings.max_body,
            "max_episodes": settings.max_episodes,
            "idle_timeout": settings.idle_timeout,
        },
    }


def _plain_spaces(by_agent: Mapping[Any, Space]) -> dict[str, Any]:
    return {str(agent): plain_space(space) for agent, space in by_agent.items()}
