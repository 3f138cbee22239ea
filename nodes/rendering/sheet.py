"""Renders a grid of labelled images for each frame, with a caption of metrics under each image."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from .canvas import BACKGROUND_LEVEL, Canvas
from .fonts import select_glyphs
from .layout import GAP, MAX_IMAGE_SIDE, Layout, Text, fit_layout
from .metrics import MAX_LEVEL, composite_alpha, compute_clipped_fraction, compute_contrast, compute_fine_detail
from .text import draw_line

LABEL_BACKGROUND_LEVEL = 72  # Separates a label from the caption of the tile above.
LONGEST_CAPTION = "fine detail +000.0%, contrast +000.0%, clipped 000.0%"
BASELINE_FRACTION = 0.77  # Of the line height.
RELATIVE_METRICS = {"fine detail": compute_fine_detail, "contrast": compute_contrast}
MIN_REFERENCE_VALUE = 1e-6  # Below this, a metric of off is the rounding error of a flat image.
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
    off_frames = None
    for index, (image, label) in enumerate(zip(images, label_texts, strict=True)):
        frames = image.split(1)
        top, left = layout.compute_cell_origin(index)
        cell = sheet[:, top : top + layout.cell_height, left : left + layout.cell_width]
        cell[:, : layout.label_height] = _render_text(layout, label, layout.label_height, LABEL_BACKGROUND_LEVEL)
        _draw_tile(cell, layout, frames)
        is_off = index in off_indices
        if has_captions:
            _draw_captions(cell, layout, frames, None if is_off else off_frames)
        if is_off:
            off_frames = frames
    return sheet


def format_caption(frame: Tensor, off_frame: Tensor | None) -> str:
    """Return the metrics of `frame`. `off_frame` is the same frame without TAG."""
    clipped = f"clipped {compute_clipped_fraction(frame).item():.1%}"
    if off_frame is None:
        return clipped
    if torch.equal(frame, off_frame):
        return "same as off"
    changes = [
        f"{name} {compute_metric(frame).item() / off_value - 1:+.1%}"
        for name, compute_metric in RELATIVE_METRICS.items()
        if (off_value := compute_metric(off_frame).item()) > MIN_REFERENCE_VALUE
    ]
    return ", ".join([*changes, clipped])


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


def _draw_captions(cell: Tensor, layout: Layout, frames: Sequence[Tensor], off_frames: Sequence[Tensor] | None) -> None:
    for index, frame in enumerate(frames):
        caption = select_glyphs(format_caption(frame, off_frames[index] if off_frames else None))
        cell[index, -layout.caption_height :] = _render_text(layout, caption, layout.caption_height, BACKGROUND_LEVEL)


def _render_text(layout: Layout, text: Text, height: int, background_level: int) -> Tensor:
    canvas = Canvas(layout.cell_width, height, background_level)
    for index, line in enumerate(layout.wrap_text(text)):
        baseline_y = round(GAP / 2 + (index + BASELINE_FRACTION) * layout.line_height)
        draw_line(canvas, layout.cell_width / 2, baseline_y, line, layout.font_size)
    return canvas.to_tensor()[0]
