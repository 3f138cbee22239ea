"""Samples google/ddpm-cifar10-32, and loads the real images that it is scored against."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tools import cifar
from tools.images import find_images, read_image
from tools.project import CACHE, ToolError

from .sampling import SamplingConfig, generate_noise, run_sampler

IMAGE_SIZE = 32
FLOW_SHIFT = 3.0


@cache
def load_patcher(is_flow: bool) -> Any:
    return cifar.load_flow_model(FLOW_SHIFT) if is_flow else cifar.load_model()


def _resize_image(image: Tensor) -> Tensor:
    return F.interpolate(image.movedim(-1, 1), IMAGE_SIZE, mode="area").movedim(1, -1)


def load_real_images(directory: Path | None) -> Tensor:
    """Return CIFAR-10's test set, or the images in `directory`, as one ComfyUI IMAGE in a fixed random order."""
    if directory:
        images = torch.cat([_resize_image(read_image(path)) for path in find_images(directory)])
    else:
        from torchvision.datasets import CIFAR10

        try:
            images = torch.from_numpy(CIFAR10(CACHE, train=False, download=True).data) / 255
        except (OSError, RuntimeError) as error:
            raise ToolError(f"Downloading CIFAR-10 failed: {error}. Pass its test images with --references.") from error
    # A directory may be sorted by class, and callers take slices.
    return images[torch.randperm(len(images), generator=torch.Generator().manual_seed(0))]


def sample_images(
    config: SamplingConfig, seed: int, sample_count: int, *, is_flow: bool = False, sigmas: Tensor | None = None
) -> Tensor:
    """Return a ComfyUI IMAGE on the sampling device."""
    noise = generate_noise((sample_count, 3, IMAGE_SIZE, IMAGE_SIZE), seed)
    samples = run_sampler(load_patcher(is_flow), config, noise, seed, sigmas=sigmas)
    return (samples.movedim(1, -1) / 2 + 0.5).clamp(0, 1)
