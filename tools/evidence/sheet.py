"""Saves a contact sheet of the first images of each setting."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ..images import read_image, save_sheet
from .jobs import JobResult

MAX_ROW_COUNT = 6
MAX_TILE_SIDE = 384


def _read_tiles(results: Sequence[JobResult]) -> Tensor:
    """Return the first image of each job, then the second of each, and so on up to `MAX_ROW_COUNT`."""
    interleaved_paths = chain.from_iterable(zip_longest(*(result.image_paths for result in results)))
    paths = [path for path in interleaved_paths if path][:MAX_ROW_COUNT]
    images = [read_image(path).movedim(-1, 1) for path in paths]
    original_size = images[0].shape[2:]
    tile_size = [max(1, side * MAX_TILE_SIDE // max(MAX_TILE_SIDE, *original_size)) for side in original_size]
    # Averaging would lower the contrast and clipping that the sheet prints under each tile.
    return torch.cat([F.interpolate(image, tile_size, mode="nearest-exact") for image in images]).movedim(1, -1)


def save_contact_sheet(results_by_label: Mapping[str, Sequence[JobResult]], path: Path) -> None:
    save_sheet({label: _read_tiles(results) for label, results in results_by_label.items()}, path)
