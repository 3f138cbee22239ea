"""Two metrics of overexposure, for each image or frame of a ComfyUI IMAGE."""

import torch
from torch import Tensor

MAX_LEVEL = 255


def compute_contrast(images: Tensor) -> Tensor:
    """Return the standard deviation of each image's channel values."""
    return torch.stack([image.float().clamp(0, 1).std(correction=0) for image in images])


def compute_clipped_fraction(images: Tensor) -> Tensor:
    """Return the fraction of each image's channel values that SaveImage writes as 0 or 255."""
    # SaveImage truncates and doesn't round, so every level below 1 becomes 0.
    all_levels = (image * MAX_LEVEL for image in images)
    return torch.stack([((levels < 1) | (levels >= MAX_LEVEL)).float().mean() for levels in all_levels])
