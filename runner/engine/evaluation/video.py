"""Records a video of one test episode, played in a game copy of its own."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from runner.core.errors import InputError
from runner.core.trees import Array, Tree
from runner.core.view import Outcome, View
from runner.data.episodes import NO_EXTRA_METRICS
from runner.engine.evaluation.testing import Tester
from runner.engine.hosts.global_generators import GlobalGenerators
from runner.engine.hosts.protocol import TeamHandle
from runner.engine.platform import innermost
from runner.engine.run import Run
from runner.engine.setup import Setup
from runner.games.canvas import text_frame
from runner.parallel.watchdog import patience

MAX_FRAMES = 500  # the rest of an episode is left out
MAX_SIDE = 480  # pixels
FRAME_MS = 80
SLOW_FRAME_MS = 600  # for a turn-based episode of fewer than SHORT_EPISODE frames
SHORT_EPISODE = 50
LAST_FRAME_MS = 1000


class VideoRecorder:
    """Writes GIFs. It wraps its `Tester`'s game, and renders a frame after each reset and step."""

    def __init__(
        self, setup: Setup, hosts: Mapping[str, TeamHandle], timeout: float | None
    ) -> None:
        live_teams = [name for name, host in hosts.items() if host.traits.tested_live]
        if live_teams:
            raise InputError(
                f"flow.video=true needs frozen teams, and team {live_teams[0]} gives no snapshot. "
                "Give it weights and load_weights, or set flow.video=false."
            )
        self.frames: list[Image.Image] = []
        try:
            self.tester = Tester(
                setup,
                hosts,
                episodes=1,
                copies=1,
                extra_metrics=NO_EXTRA_METRICS,
                workers=0,
                timeout=timeout,
                rendered=True,
            )
            self.game = self.tester.game
            self.spec = self.game.spec
            with GlobalGenerators(setup.seed, "test"):
                self.reset(np.ones(1, bool))
        except Exception as error:
            raise InputError(
                f"flow.video=true, but the game gives no picture ({type(error).__name__}: "
                f"{' '.join(str(error).split()).rstrip('.')}). Set flow.video=false."
            ) from None
        self.tester.game = self

    def reset(self, rows: Array) -> View:
        view = self.game.reset(rows)
        self.frames = []
        self._add_frame()
        return view

    def step(self, actions: Tree, rows: Array) -> Outcome:
        outcome = self.game.step(actions, rows)
        if len(self.frames) < MAX_FRAMES:
            self._add_frame()
        return outcome

    def record(self, run: Run) -> None:
        """Play an episode, and give its video to the run."""
        self.tester.play(run.clock)
        width = max(frame.width for frame in self.frames)
        height = max(frame.height for frame in self.frames)
        with patience():
            gif = self._encode_gif(width, height)
        run.record_video(gif, width, height)

    def _encode_gif(self, width: int, height: int) -> bytes:
        padded = []
        for frame in self.frames:
            canvas = Image.new("RGB", (width, height), "white")
            canvas.paste(frame)
            padded.append(canvas)
        is_slow = self.spec.turn_based and len(padded) < SHORT_EPISODE
        frame_ms = SLOW_FRAME_MS if is_slow else FRAME_MS
        durations = [frame_ms] * (len(padded) - 1) + [LAST_FRAME_MS]
        gif = io.BytesIO()
        padded[0].save(
            gif, "GIF", save_all=True, append_images=padded[1:], duration=durations, loop=0
        )
        return gif.getvalue()

    def _add_frame(self) -> None:
        game: Any = innermost(self.game)
        picture = game.render() if hasattr(game, "render") else None
        if isinstance(picture, str):
            picture = text_frame(picture)
        if not isinstance(picture, np.ndarray):
            raise TypeError("it has no render() that gives pixels or text")
        if picture.ndim != 2 and picture.shape[2:] not in ((3,), (4,)):
            raise TypeError(f"its render() gave the shape {picture.shape}, not [H, W, 3]")
        if picture.dtype.kind in "fb" and picture.max() <= 1:
            picture = 255 * picture
        frame = Image.fromarray(picture.astype(np.uint8)).convert("RGB")
        frame.thumbnail((MAX_SIDE, MAX_SIDE))
        self.frames.append(frame)
