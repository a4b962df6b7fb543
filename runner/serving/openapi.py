"""The examples in the OpenAPI schema, and the page that shows it.

The page has no scripts and loads nothing. Swagger UI would come from a CDN, and so need the
internet and run another site's code at the server's address.
"""

import json
from collections.abc import Mapping
from html import escape
from typing import Any

from gymnasium import spaces
from pydantic import BaseModel

from runner.core.padded import PaddedGraph, PaddedSequence
from runner.core.spaces import Layout, Space
from runner.core.spec import Spec
from runner.serving.values import to_json

EXAMPLE_NUMBERS = 1000  # the most that an example may have
STYLE = """
body { font: 1rem/1.5 sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }
h2, dt { font-family: monospace }
pre { white-space: pre-wrap }
"""


def render_page(schema: Mapping[str, Any]) -> str:
    """An OpenAPI schema as HTML: each route, with the fields of its request and of its response."""
    info = schema["info"]
    models = schema["components"]["schemas"]
    lines = [
        '<!doctype html><html lang="en">',
        _element("title", info["title"]),
        f"<style>{STYLE}</style>",
        _element("h1", info["title"]),
        _element("p", f"{info['summary']} {info.get('description', '')}"),
        '<p>The schema is at <a href="openapi.json">openapi.json</a>.</p>',
    ]
    for path, operations in sorted(schema["paths"].items()):
        for method, operation in operations.items():
            lines.append(_element("h2", f"{method.upper()} {path}"))
            lines.append(_element("p", operation["description"]))
            if "requestBody" in operation:
                request = operation["requestBody"]["content"]["application/json"]
                lines += _fields("Request", request["schema"])
                lines += [
                    _element("h3", "Example"),
                    _element("pre", json.dumps(request["example"])),
                ]
            response = operation["responses"]["200"]["content"]["application/json"]["schema"]
            if "$ref" in response:
                lines += _fields("Response", models[response["$ref"].rpartition("/")[2]])
    lines += _fields("The response to a refused request (4XX)", models["Refusal"])
    return "\n".join(lines)


def _fields(heading: str, model: Mapping[str, Any]) -> list[str]:
    """The HTML that lists the fields of a JSON schema, if it has any."""
    items = []
    for name, field in model["properties"].items():
        is_required = name in model.get("required", ())
        items.append(_element("dt", name if is_required else f"{name} (optional)"))
        items.append(_element("dd", field["description"]))
    return [_element("h3", heading), "<dl>", *items, "</dl>"] if items else []


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def request_schema(model: type[BaseModel], example: dict[str, Any] | None) -> dict[str, Any]:
    """The `openapi_extra` of an episode's route, which FastAPI cannot infer from its function."""
    content = {"schema": model.model_json_schema(), "example": example or {"observations": {}}}
    return {
        "parameters": [
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
        ],
        "requestBody": {"required": True, "content": {"application/json": content}},
    }


def example_request(spec: Spec) -> dict[str, Any] | None:
    """A valid body of `act` and of `end`, or `None` if that would be too large to show."""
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
