"""Renders an outside game's frames without a display."""

import os
import sys
from dataclasses import replace
from typing import Any

from runner.core.annotations import signature
from runner.games.adapters.loading import WrappedParams


def render_headless() -> None:
    """Tell pygame and pyglet to draw into memory."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("PYGLET_HEADLESS", "1")


def with_rgb_rendering(params: WrappedParams) -> WrappedParams:
    """The parameters of the same game, set up to render pixels."""
    render_headless()
    return replace(params, args={"render_mode": "rgb_array", **params.args})


def render_frame(env: Any) -> Any:
    """Render a frame. Some games ignore `render_mode`, and take a `mode` as under Gym."""
    if "mode" in signature(env.unwrapped.render).parameters:
        return env.unwrapped.render(mode="rgb_array")
    return env.render()
