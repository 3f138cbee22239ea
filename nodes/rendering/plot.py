"""Plots the RMS of the update's two parts against the step number, on a logarithmic axis."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from .canvas import TEXT_COLOR, Canvas
from .fonts import BUILT_IN_FONT, load_font

WIDTH = 768
HEIGHT = 480
LEFT = 84
RIGHT = WIDTH - 32
TOP = 60
BOTTOM = HEIGHT - 64
TITLE_Y = 26
FONT_SIZE = 17
MARKER_RADIUS = 6
LEGEND_SPACING = 100
COLOR_BY_PART = {"radial": (110, 170, 255), "tangential": (255, 170, 70)}
GRID_COLOR = (70, 70, 70)
MAX_DECADE_COUNT = 8
MAX_TICK_COUNT = 10

Row = Mapping[str, float]


class _Axes(NamedTuple):
    last_step: int
    min_exponent: int
    max_exponent: int

    def compute_point(self, step: float, rms: float) -> tuple[float, float]:
        exponent = math.log10(max(rms, 10.0**self.min_exponent))
        x_fraction = (step - 1) / (self.last_step - 1)
        y_fraction = (exponent - self.min_exponent) / (self.max_exponent - self.min_exponent)
        return LEFT + (RIGHT - LEFT) * x_fraction, BOTTOM - (BOTTOM - TOP) * y_fraction


def render_plot(rows: Sequence[Row], marked_steps: Sequence[int]) -> Tensor:
    """Each of `rows` has `step`, `radial` and `tangential`. Steps are counted from 1."""
    canvas = Canvas(WIDTH, HEIGHT)
    axes = _fit_axes(rows)
    _draw_axes(canvas, axes)
    for index, (part, color) in enumerate(COLOR_BY_PART.items()):
        _draw_text(canvas, RIGHT - LEGEND_SPACING * (1 - index), TITLE_Y, part, "rm", color)
        points = [axes.compute_point(row["step"], row[part]) for row in rows]
        if points:
            canvas.draw.line(points, color, 3, "curve")
        for x, y in (points[step - 1] for step in marked_steps):
            bounds = (x - MARKER_RADIUS, y - MARKER_RADIUS, x + MARKER_RADIUS, y + MARKER_RADIUS)
            canvas.draw.ellipse(bounds, color, TEXT_COLOR, 2)
    return canvas.to_tensor()


def _fit_axes(rows: Sequence[Row]) -> _Axes:
    values = [row[part] for row in rows for part in COLOR_BY_PART if row[part] > 0] or [1.0]
    max_exponent = math.floor(math.log10(max(values))) + 1
    min_exponent = max(math.floor(math.log10(min(values))), max_exponent - MAX_DECADE_COUNT)
    return _Axes(max(len(rows), 2), min_exponent, max_exponent)


def _draw_axes(canvas: Canvas, axes: _Axes) -> None:
    for exponent in range(axes.min_exponent, axes.max_exponent + 1):
        rms = 10.0**exponent
        _, y = axes.compute_point(1, rms)
        canvas.draw.line([(LEFT, y), (RIGHT, y)], GRID_COLOR)
        _draw_text(canvas, LEFT - 12, y, f"{rms:g}", "rm")
    stride = math.ceil(axes.last_step / MAX_TICK_COUNT)
    for step in {1, *range(stride, axes.last_step + 1, stride)}:
        x, _ = axes.compute_point(step, 0)
        _draw_text(canvas, x, BOTTOM + 20, str(step), "mm")
    _draw_text(canvas, (LEFT + RIGHT) / 2, HEIGHT - 18, "step (rings mark the kept steps)", "mm")
    _draw_text(canvas, LEFT, TITLE_Y, "Size of each step's update (RMS)", "lm")


def _draw_text(canvas: Canvas, x: float, y: float, text: str, anchor: str, color: tuple[int, ...] = TEXT_COLOR) -> None:
    canvas.draw.text((x, y), text, color, load_font(BUILT_IN_FONT, FONT_SIZE), anchor)
