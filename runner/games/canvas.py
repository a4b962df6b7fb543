"""Draws video frames. A position is a complex number, with the imaginary axis pointing up."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from runner.core.trees import Array

FRAME_SIZE = 320  # pixels
SUPERSAMPLING = 2  # a frame is drawn that many times as large, for smooth edges
# Red, blue, green, yellow, purple, brown.
SIDE_COLOURS = "#d62728", "#1f77b4", "#2ca02c", "#e6b800", "#9467bd", "#8c564b"
GREY, PALE = "#777777", "#e4e4e4"


class Canvas:
    """An image of the square that extends `half_width` from `centre` on each side."""

    def __init__(self, half_width: float, centre: complex = 0) -> None:
        pixels = FRAME_SIZE * SUPERSAMPLING
        self.scale = pixels / (2 * half_width)
        self.top_left = centre + half_width * (-1 + 1j)
        self.image = Image.new("RGB", (pixels, pixels), "white")
        self.draw = ImageDraw.Draw(self.image)

    def disc(self, position: complex, radius: float, colour: str) -> None:
        self.draw.ellipse(self._box(position, radius), colour)

    def square(self, position: complex, half_width: float, colour: str) -> None:
        self.draw.rectangle(self._box(position, half_width), colour)

    def polygon(self, positions: Iterable[complex], colour: str) -> None:
        self.draw.polygon([self._pixel(position) for position in positions], colour)

    def text(self, position: complex, text: str, height: float, colour: str) -> None:
        font = ImageFont.load_default(height * self.scale)
        self.draw.text(self._pixel(position), text, colour, font, anchor="mm")

    def frame(self) -> Array:
        return np.asarray(self.image.reduce(SUPERSAMPLING))

    def _pixel(self, position: complex) -> tuple[float, float]:
        offset = self.scale * complex(position - self.top_left)
        return offset.real, -offset.imag

    def _box(self, position: complex, half_width: float) -> tuple[float, ...]:
        left, top = self._pixel(position + half_width * (-1 + 1j))
        right, bottom = self._pixel(position + half_width * (1 - 1j))
        return left, top, right, bottom


def side_colour(side: int) -> str:
    return SIDE_COLOURS[side % len(SIDE_COLOURS)]


def text_frame(text: str) -> Array:
    """A frame that shows `text`, for a game that renders as text."""
    from matplotlib.font_manager import findfont  # matplotlib ships a monospace font

    font = ImageFont.truetype(findfont("DejaVu Sans Mono"), 16)
    scratch = ImageDraw.Draw(Image.new("1", (1, 1)))
    _, _, right, bottom = scratch.textbbox((8, 8), text, font)
    image = Image.new("RGB", (int(right) + 8, int(bottom) + 8), "white")
    ImageDraw.Draw(image).text((8, 8), text, "black", font)
    return np.asarray(image)
