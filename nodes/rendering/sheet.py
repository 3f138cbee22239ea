"""Renders a grid of labelled images for each frame, with a caption of metrics under each image."""

from collections.abc import Collection, Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from .canvas import BACKGROUND_LEVEL, Canvas
from .captions import LONGEST_CAPTION, FrameMetrics, format_caption, measure_frame
from .fonts import select_glyphs
from .layout import GAP, MAX_IMAGE_SIDE, Layout, Text, fit_layout
from .metrics import MAX_LEVEL, composite_alpha
from .text import draw_line

LABEL_BACKGROUND_LEVEL = 72  # Separates a label from the caption of the tile above.
BASELINE_FRACTION = 0.77  # Of the line height.
CHECKER_LEVELS = (112, 144)
CHECKER_SIDE = 16


def render_sheet(
    images: Sequence[Tensor],
    labels: Sequence[str],
    off_indices: Collection[int] = (),
    has_captions: bool = True,
    max_tile_side: int = MAX_IMAGE_SIDE,
) -> Tensor:
    """Return one sheet for each frame. A tile is compared with the last preceding tile in `off_indices`."""
    frame_count, height, width = images[0].shape[:3]
    label_texts = [select_glyphs(label) for label in labels]
    longest_caption = select_glyphs(LONGEST_CAPTION if has_captions else "")
    layout = fit_layout(label_texts, longest_caption, frame_count, height, width, max_tile_side)
    sheet = torch.full((frame_count, layout.height, layout.width, 3), BACKGROUND_LEVEL / MAX_LEVEL)
    off_metrics: Sequence[FrameMetrics | None] = [None] * frame_count
    for index, (image, label) in enumerate(zip(images, label_texts, strict=True)):
        frames = image.split(1)
        top, left = layout.compute_cell_origin(index)
        cell = sheet[:, top : top + layout.cell_height, left : left + layout.cell_width]
        cell[:, : layout.label_height] = _render_text(layout, label, layout.label_height, LABEL_BACKGROUND_LEVEL)
        _draw_tile(cell, layout, frames)
        if has_captions:
            metrics = [measure_frame(frame) for frame in frames]
            if index in off_indices:
                off_metrics = metrics
            _draw_captions(cell, layout, map(format_caption, metrics, off_metrics))
    return sheet


def _draw_tile(cell: Tensor, layout: Layout, frames: Sequence[Tensor]) -> None:
    left = (layout.cell_width - layout.tile_width) // 2
    tile = cell[:, layout.label_height : -layout.caption_height, left : left + layout.tile_width]
    mode = "nearest" if layout.tile_width >= frames[0].shape[2] else "area"
    checkerboard = _create_checkerboard(*frames[0].shape[1:3])
    # One frame at a time, so that a long video needs no second copy.
    for index, frame in enumerate(frames):
        channels = composite_alpha(frame.cpu(), checkerboard).movedim(-1, 1)
        tile[index] = F.interpolate(channels, (layout.tile_height, layout.tile_width), mode=mode)[0].movedim(0, -1)


def _create_checkerboard(height: int, width: int) -> Tensor:
    """Return the background of transparent pixels, with one channel."""
    rows = torch.arange(height).view(-1, 1, 1) // CHECKER_SIDE
    columns = torch.arange(width).view(1, -1, 1) // CHECKER_SIDE
    return torch.tensor(CHECKER_LEVELS)[(rows + columns) % 2] / MAX_LEVEL


def _draw_captions(cell: Tensor, layout: Layout, captions: Iterable[str]) -> None:
    for index, caption in enumerate(map(select_glyphs, captions)):
        cell[index, -layout.caption_height :] = _render_text(layout, caption, layout.caption_height, BACKGROUND_LEVEL)


def _render_text(layout: Layout, text: Text, height: int, background_level: int) -> Tensor:
    canvas = Canvas(layout.cell_width, height, background_level)
    for index, line in enumerate(layout.wrap_text(text)):
        baseline_y = round(GAP / 2 + (index + BASELINE_FRACTION) * layout.line_height)
        draw_line(canvas, layout.cell_width / 2, baseline_y, line, layout.font_size)
    return canvas.to_tensor()[0]
