"""Fine detail, contrast and clipping, for each image or frame of a ComfyUI IMAGE. Compare uses the same definitions."""

import torch
from torch import Tensor
from torch.nn import functional as F

MAX_LEVEL = 255
MID_GRAY = 0.5
NEIGHBORHOOD_SIDE = 3


def quantize_images(images: Tensor) -> Tensor:
    """Return `images` at the 8-bit levels that SaveImage writes. It truncates and doesn't round."""
    return (images * MAX_LEVEL).clamp_(0, MAX_LEVEL).floor_().float().div_(MAX_LEVEL)


def composite_alpha(images: Tensor, background: Tensor | float = MID_GRAY) -> Tensor:
    """Return the color channels in [0, 1], over `background` if `images` has an alpha channel."""
    images = images.float().clamp(0, 1)
    if images.shape[-1] <= 3:
        return images
    colors, alpha = images[..., :3], images[..., 3:4]
    return alpha * colors + (1 - alpha) * background


def compute_fine_detail(images: Tensor) -> Tensor:
    """Return the RMS of each image's interior pixels minus the mean of their 3x3 neighborhood, or 0 if it has none."""
    if min(images.shape[1:3]) < NEIGHBORHOOD_SIDE:
        return torch.zeros(len(images), device=images.device)
    rms_values = []
    for image in images:
        channels = composite_alpha(image).movedim(-1, 0)
        residual = channels[:, 1:-1, 1:-1] - F.avg_pool2d(channels, NEIGHBORHOOD_SIDE, stride=1)
        rms_values.append(residual.square().mean().sqrt())
    return torch.stack(rms_values)


def compute_contrast(images: Tensor) -> Tensor:
    """Return the standard deviation of each image's color values."""
    return torch.stack([composite_alpha(image).std(correction=0) for image in images])


def compute_clipped_fraction(images: Tensor) -> Tensor:
    """Return the fraction of each image's color values that are visible and that SaveImage writes as 0 or 255."""
    fractions = []
    for image in map(quantize_images, images):
        is_clipped = (image[..., :3] == 0) | (image[..., :3] == 1)
        is_visible = (image[..., 3:] > 0).all(-1, keepdim=True)
        fractions.append((is_clipped & is_visible).float().mean())
    return torch.stack(fractions)
