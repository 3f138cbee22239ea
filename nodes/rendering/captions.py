"""The caption under a tile: its metrics, relative to the same frame with TAG off."""

from typing import NamedTuple

import torch
from torch import Tensor

from .metrics import compute_clipped_fraction, compute_contrast, compute_fine_detail, quantize_images

LONGEST_CAPTION = "fine detail +000.0%, contrast +000.0%, clipped 000.0%"
MIN_OFF_VALUE = 1e-6  # Below this, a metric of off is the rounding error of a flat image.


class FrameMetrics(NamedTuple):
    frame: Tensor
    relative_values: dict[str, float]  # Those shown as a change from off, by name.
    clipped_fraction: float


def measure_frame(frame: Tensor) -> FrameMetrics:
    saved_frame = quantize_images(frame)  # Compare measures the saved file, and must give the same figures.
    relative_values = {
        "fine detail": compute_fine_detail(saved_frame).item(),
        "contrast": compute_contrast(saved_frame).item(),
    }
    return FrameMetrics(frame, relative_values, compute_clipped_fraction(frame).item())


def format_caption(metrics: FrameMetrics, off: FrameMetrics | None) -> str:
    """`off` is `metrics` itself for the off tile, and None if there is no such tile."""
    clipped = f"clipped {metrics.clipped_fraction:.1%}"
    if off is None or off is metrics:
        return clipped
    if torch.equal(metrics.frame, off.frame):
        return "same as off"
    changes = [
        f"{name} {metrics.relative_values[name] / off_value - 1:+.1%}"
        for name, off_value in off.relative_values.items()
        if off_value > MIN_OFF_VALUE
    ]
    return ", ".join([*changes, clipped])
