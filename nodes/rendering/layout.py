"""The geometry of a sheet: the largest tiles that keep it within its size limits."""

import math
from collections.abc import Sequence

import torch

from .fonts import Glyph
from .text import wrap_glyphs

MAX_IMAGE_SIDE = 8192  # The most that browsers commonly decode.
MAX_VIDEO_SIDE = 4096  # The most that video players commonly decode.
MAX_BYTES = 2 * 10**9
BYTES_PER_PIXEL = 3 * torch.float32.itemsize
MIN_CELL_WIDTH = 120  # Fits one word of a label.
MIN_FONT_SIZE = 13
MAX_SINGLE_ROW_COUNT = 3
SHRINK_FACTOR = 0.97
GAP = 4

Text = Sequence[Glyph]


class Layout:
    """A grid of cells. Each has a label, a tile and a caption, from top to bottom."""

    def __init__(self, labels: Sequence[Text], longest_caption: Text, tile_height: int, tile_width: int) -> None:
        self.tile_height = tile_height
        self.tile_width = tile_width
        self.cell_width = max(tile_width, MIN_CELL_WIDTH)
        self.font_size = max(MIN_FONT_SIZE, self.cell_width // 24)
        self.line_height = self.font_size * 4 // 3
        self.label_height = max(map(self._measure_height, labels))
        self.caption_height = self._measure_height(longest_caption)
        self.cell_height = self.label_height + tile_height + self.caption_height

        cell_count = len(labels)
        self.column_count = cell_count if cell_count <= MAX_SINGLE_ROW_COUNT else math.ceil(math.sqrt(cell_count))
        row_count = math.ceil(cell_count / self.column_count)
        self.margin = self.font_size  # Separates the sheets of a batch, which ComfyUI shows edge to edge.
        # Video encoders need even sides.
        self.height = _round_up_to_even(row_count * self.cell_height + 2 * self.margin)
        self.width = _round_up_to_even(self.column_count * (self.cell_width + GAP) - GAP + 2 * self.margin)

    def wrap_text(self, text: Text) -> list[Text]:
        return wrap_glyphs(text, self.cell_width - GAP, self.font_size)

    def compute_cell_origin(self, index: int) -> tuple[int, int]:
        """Return the top and the left of cell `index`."""
        row, column = divmod(index, self.column_count)
        return self.margin + row * self.cell_height, self.margin + column * (self.cell_width + GAP)

    def is_within_limits(self, frame_count: int) -> bool:
        max_side = MAX_IMAGE_SIDE if frame_count == 1 else MAX_VIDEO_SIDE
        byte_count = frame_count * self.height * self.width * BYTES_PER_PIXEL
        return byte_count <= MAX_BYTES and max(self.height, self.width) <= max_side

    def _measure_height(self, text: Text) -> int:
        return len(self.wrap_text(text)) * self.line_height + GAP


def fit_layout(
    labels: Sequence[Text],
    longest_caption: Text,
    frame_count: int,
    height: int,
    width: int,
    max_tile_side: int = MAX_IMAGE_SIDE,
) -> Layout:
    """Return the layout for images of `height` by `width`. Narrow ones are enlarged by a whole factor."""
    long_side = max(height, width)

    def create_layout(tile_side: int) -> Layout:
        tile_height = max(1, height * tile_side // long_side)
        tile_width = max(1, width * tile_side // long_side)
        return Layout(labels, longest_caption, tile_height, tile_width)

    tile_side = min(long_side * math.ceil(MIN_CELL_WIDTH / width), max_tile_side)
    while tile_side:
        layout = create_layout(tile_side)
        if layout.is_within_limits(frame_count):
            return layout
        tile_side = int(tile_side * SHRINK_FACTOR)
    raise ValueError(
        f"TAGSheet: images has {len(labels)} results of {frame_count} frames. With their labels, they exceed the "
        f"maximum of {MAX_BYTES / 10**9:g} GB, or of {MAX_IMAGE_SIDE} pixels a side ({MAX_VIDEO_SIDE} for video)."
    )


def _round_up_to_even(value: int) -> int:
    return value + value % 2
