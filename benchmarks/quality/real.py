"""Samples google/ddpm-cifar10-32, and loads the real images that it is scored against."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from tools import cifar, scoring
from tools.images import find_images, image_metrics, read_image
from tools.project import CACHE, ToolError

from .sampling import SamplingConfig, generate_noise, get_device, run_sampler

IMAGE_SIZE = 32
FLOW_SHIFT = 3.0


@dataclass(frozen=True)
class RealCase:
    config: SamplingConfig
    is_flow: bool = False

    def with_tag(self, **inputs: Any) -> Self:
        return replace(self, config=self.config.with_tag(**inputs))


SECOND_PASS_LABEL = "Second pass at denoise 0.35, euler, 6 steps"
CASES = {
    "euler, 10 steps": RealCase(SamplingConfig("euler", 10)),
    "euler, 20 steps": RealCase(SamplingConfig("euler", 20)),
    "euler_ancestral, 10 steps": RealCase(SamplingConfig("euler_ancestral", 10)),
    "dpmpp_2m, karras, 20 steps": RealCase(SamplingConfig("dpmpp_2m", 20, "karras")),
    # The same solver as dpmpp_2m_sde, which would generate its noise on the CPU.
    "dpmpp_2m_sde_gpu, 20 steps": RealCase(SamplingConfig("dpmpp_2m_sde_gpu", 20)),
    "As a flow model, euler, 10 steps": RealCase(SamplingConfig("euler", 10), is_flow=True),
    SECOND_PASS_LABEL: RealCase(SamplingConfig("euler", 6, denoise=0.35)),
}
SHORT_START_CASE = RealCase(SamplingConfig("dpmpp_2m", 10, "karras", start_sigma=7.0))


@cache
def load_patcher(is_flow: bool) -> Any:
    return cifar.load_flow_model(FLOW_SHIFT) if is_flow else cifar.load_model()


def _resize_images(images: Tensor, size: int, mode: str) -> Tensor:
    return F.interpolate(images.movedim(-1, 1), size, mode=mode).movedim(1, -1)


def load_real_images(directory: Path | None) -> Tensor:
    """Return CIFAR-10's test set, or the images in `directory`, as one ComfyUI IMAGE in a fixed random order."""
    if directory:
        images = torch.cat([_resize_images(read_image(path), IMAGE_SIZE, "area") for path in find_images(directory)])
    else:
        from torchvision.datasets import CIFAR10

        try:
            images = torch.from_numpy(CIFAR10(CACHE, train=False, download=True).data) / 255
        except (OSError, RuntimeError) as error:
            raise ToolError(f"Downloading CIFAR-10 failed: {error}. Pass its test images with --references.") from error
    # A directory may be sorted by class, and callers take slices.
    return images[torch.randperm(len(images), generator=torch.Generator().manual_seed(0))]


def soften_images(images: Tensor) -> Tensor:
    """Halve the resolution and enlarge again, as before a hires pass."""
    return _resize_images(_resize_images(images, IMAGE_SIZE // 2, "area"), IMAGE_SIZE, "bicubic").clamp(0, 1)


def sample_images(
    config: SamplingConfig, seed: int, sample_count: int, *, is_flow: bool = False, sources: Tensor | None = None
) -> Tensor:
    """Return a ComfyUI IMAGE on the sampling device. A second pass starts from the IMAGE `sources`."""
    if config.denoise < 1 and sources is None:
        raise ValueError(f"denoise is {config.denoise}, so sources is required.")
    noise = generate_noise((sample_count, 3, IMAGE_SIZE, IMAGE_SIZE), seed)
    latent = None if sources is None else sources.to(get_device()).movedim(-1, 1).contiguous() * 2 - 1
    samples = run_sampler(load_patcher(is_flow), config, noise, seed, latent=latent)
    return (samples.movedim(1, -1) / 2 + 0.5).clamp(0, 1)


def measure_images(images: Tensor) -> dict[str, Tensor]:
    """Return each image's features under each extractor's name, and its `contrast`, `clipped` and `mean_color`."""
    features = {name: scoring.extract_features(images, name) for name in scoring.FEATURE_EXTRACTORS}
    return features | {
        "contrast": image_metrics.compute_contrast(images).cpu(),
        "clipped": image_metrics.compute_clipped_fraction(images).cpu(),
        "mean_color": images.mean((1, 2)).cpu(),
    }
