"""Scores sets of images, each score with its standard error. Needs no ComfyUI."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .device import get_default_device
from .hub import download_model

# The standard error is itself uncertain by 1 / sqrt(2 * (JACKKNIFE_GROUP_COUNT - 1)), which is 10%.
JACKKNIFE_GROUP_COUNT = 50
# KID needs a pair of images after the jackknife has left one out.
MIN_IMAGE_COUNT = 3
KID_SCALE = 1000
KERNEL_BLOCK_ROW_COUNT = 1024
CPU_BATCH_SIZE = 8
GPU_BATCH_SIZE = 128


def _assign_groups(count: int, group_count: int) -> Tensor:
    """Return a jackknife group index for each of `count` items.

    The assignment is a fixed shuffle: consecutive or strided groups could each hold a single prompt or class, and
    would then measure the spread between prompts instead of the sampling error.
    """
    return torch.randperm(count, generator=torch.Generator().manual_seed(0)) % group_count


@dataclass(frozen=True)
class Estimate:
    """A score and its jackknife replicates. `-` and `/` pair the samples of both operands by index."""

    value: float
    replicates: np.ndarray  # The score with each group of samples left out.

    @classmethod
    def from_jackknife(cls, score: Callable[[Tensor], Any], count: int) -> Self:
        """`score` receives a boolean CPU mask that selects among the `count` samples."""
        group_count = min(JACKKNIFE_GROUP_COUNT, count)
        groups = _assign_groups(count, group_count)
        replicates = [float(score(groups != group)) for group in range(group_count)]
        return cls(float(score(torch.ones(count, dtype=torch.bool))), np.array(replicates))

    @classmethod
    def from_mean(cls, values: Tensor) -> Self:
        values = values.cpu().double()
        return cls.from_jackknife(lambda mask: values[mask].mean(), len(values))

    @property
    def error(self) -> float:
        return math.sqrt(self.replicates.var() * (len(self.replicates) - 1))

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.replicates - other.replicates)

    def __truediv__(self, other: Self) -> Self:
        return type(self)(float(np.divide(self.value, other.value)), self.replicates / other.replicates)

    def format(self, digits: int = 1, scale: float = 1) -> str:
        return f"{self.value * scale:z.{digits}f} ± {self.error * scale:.{digits}f}"


# Maps RGB images in [0, 1], channels first, to one feature vector each.
Network = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class FeatureExtractor:
    repository: str
    load: Callable[[str, str], Network]  # Takes the model's directory and a device.


def _load_inception(model_directory: str, device: str) -> Network:
    import timm  # Importing takes seconds, and a run without references needs no network.

    model = timm.create_model(f"local-dir:{model_directory}", pretrained=True, num_classes=0)
    model.eval().to(device, memory_format=torch.channels_last)
    return lambda images: model(F.interpolate(images, 299, mode="bilinear", antialias=True) * 2 - 1)


def _load_dinov2(model_directory: str, device: str) -> Network:
    from transformers import Dinov2Model

    model: Any = Dinov2Model.from_pretrained(model_directory)
    model.eval().to(device)
    imagenet_mean = torch.tensor([0.485, 0.456, 0.406], device=device).view(3, 1, 1)
    imagenet_std = torch.tensor([0.229, 0.224, 0.225], device=device).view(3, 1, 1)

    def run_network(images: Tensor) -> Tensor:
        resized = F.interpolate(images, 224, mode="bicubic", antialias=True).clamp(0, 1)
        features = model((resized - imagenet_mean) / imagenet_std).pooler_output
        # KID's kernel assumes a mean square of at most about 1. At DINOv2's own scale its cubic term dominates.
        return F.rms_norm(features, features.shape[1:])

    return run_network


FEATURE_EXTRACTORS = {
    "Inception": FeatureExtractor("timm/inception_v3.tv_in1k", _load_inception),
    "DINOv2": FeatureExtractor("facebook/dinov2-small", _load_dinov2),
}


@cache
def _load_network(extractor_name: str, device: str) -> Network:
    extractor = FEATURE_EXTRACTORS[extractor_name]
    return extractor.load(download_model(extractor.repository), device)


def extract_features(images: Tensor, extractor_name: str) -> Tensor:
    """Return a CPU feature vector for each item of a ComfyUI IMAGE, quantized to 8 bits as when it is saved."""
    device = get_default_device()
    network = _load_network(extractor_name, device)
    features = []
    with torch.inference_mode():
        for batch in images.split(CPU_BATCH_SIZE if device == "cpu" else GPU_BATCH_SIZE):
            quantized = (batch.to(device, torch.float32).clamp(0, 1) * 255).round() / 255
            features.append(network(quantized.movedim(-1, 1)).cpu())
    return torch.cat(features)


def _compute_kernel_means(first: Tensor, second: Tensor, group_count: int, *, skip_diagonal: bool) -> Tensor:
    """Return the mean of the cubic kernel over all pairs, followed by its mean with each group left out."""

    def create_masks(features: Tensor) -> Tensor:
        groups = _assign_groups(len(features), group_count)
        return (groups[:, None] != torch.arange(-1, group_count)).to(features)

    first_masks, second_masks = create_masks(first), create_masks(second)
    sums = first.new_zeros(group_count + 1)
    for start in range(0, len(first), KERNEL_BLOCK_ROW_COUNT):
        rows = slice(start, start + KERNEL_BLOCK_ROW_COUNT)
        kernel = (first[rows] @ second.T).div_(first.shape[1]).add_(1).pow_(3)
        if skip_diagonal:
            kernel.diagonal(start).zero_()
        sums += (first_masks[rows] * (kernel @ second_masks)).sum(0)
    pair_counts = first_masks.sum(0) * (second_masks.sum(0) - int(skip_diagonal))
    return sums / pair_counts


def compute_kid(samples: Tensor, references: Tensor) -> Estimate:
    """Return the unbiased KID (Bińkowski et al. 2018) of two sets of feature vectors, times `KID_SCALE`.

    The jackknife leaves out samples and references together, so the error covers the finite size of both sets.
    """
    if min(len(samples), len(references)) < MIN_IMAGE_COUNT:
        raise ValueError(
            f"Got {len(samples)} samples and {len(references)} references; KID needs {MIN_IMAGE_COUNT} of each."
        )
    device = "cuda" if torch.cuda.is_available() else "cpu"  # MPS has no float64.
    samples, references = (features.to(device).double() for features in (samples, references))
    # A canonical order, so that not even the error depends on the references' file names.
    references = references[references.sum(1).argsort()]
    group_count = min(JACKKNIFE_GROUP_COUNT, len(samples))
    within_samples = _compute_kernel_means(samples, samples, group_count, skip_diagonal=True)
    within_references = _compute_kernel_means(references, references, group_count, skip_diagonal=True)
    between = _compute_kernel_means(samples, references, group_count, skip_diagonal=False)
    scores = KID_SCALE * (within_samples + within_references - 2 * between).cpu().numpy()
    return Estimate(float(scores[0]), scores[1:])
