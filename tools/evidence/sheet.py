"""Saves a contact sheet of the first images of each setting."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ..images import read_rgba_image, save_sheet
from .jobs import JobResult

MAX_ROW_COUNT = 6
MAX_TILE_SIDE = 384


def _read_batch(results: Sequence[JobResult]) -> Tensor:
    """Return the first image of each job, then the second of each, and so on up to `MAX_ROW_COUNT`."""
    interleaved_paths = chain.from_iterable(zip_longest(*(result.image_paths for result in results)))
    paths = [path for path in interleaved_paths if path][:MAX_ROW_COUNT]
    images = [read_rgba_image(path).movedim(-1, 1) for path in paths]
    # A workflow may choose its size from the prompt.
    return torch.cat([F.interpolate(image, images[0].shape[2:]) for image in images]).movedim(1, -1)


def save_contact_sheet(results_by_label: Mapping[str, Sequence[JobResult]], path: Path) -> None:
    images = {label: _read_batch(results) for label, results in results_by_label.items()}
    save_sheet(images, path, max_tile_side=MAX_TILE_SIDE)
