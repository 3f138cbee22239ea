"""Measures each image's distance from the converged image of the same noise, which a deterministic run approaches."""

from dataclasses import replace
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from tools import scoring
from tools.scoring import Estimate

from . import real
from .cache import Measurements
from .context import FIRST_SEED, BenchmarkContext
from .sampling import SamplingConfig, compute_sigmas

CONVERGED_CONFIG = SamplingConfig("uni_pc", 64, "karras")
QUICK_CONVERGED_CONFIG = SamplingConfig("uni_pc", 4, "karras")
MIN_IMAGE_COUNT = 20
SAMPLES_PER_IMAGE = 5
MAX_LEVEL = 255
COSINE_SCALE = 100


class Distances(NamedTuple):
    pixels: Estimate  # The root-mean-square difference, out of `MAX_LEVEL`.
    features: Estimate  # The cosine distance in DINOv2's features, times `COSINE_SCALE`.


def get_image_count(context: BenchmarkContext) -> int:
    return 2 if context.quick else max(context.sample_count // SAMPLES_PER_IMAGE, MIN_IMAGE_COUNT)


def _sample_images(
    context: BenchmarkContext, config: SamplingConfig, is_flow: bool, sigmas: Tensor | None = None
) -> Measurements:
    image_count = get_image_count(context)

    def measure_batch(seed: int) -> Measurements:
        images = real.sample_images(config, seed, image_count, is_flow=is_flow, sigmas=sigmas)
        return {"images": images.cpu(), "features": scoring.extract_features(images, "DINOv2")}

    key = ("convergence" if sigmas is None else "converged flow", is_flow, image_count)
    return context.cache.collect_batches(key, config, [FIRST_SEED], measure_batch)


def _sample_converged_images(context: BenchmarkContext, is_flow: bool) -> Measurements:
    config = QUICK_CONVERGED_CONFIG if context.quick else CONVERGED_CONFIG
    if not is_flow:
        return _sample_images(context, config, is_flow)
    # A flow model starts at pure noise, and so reaches another image. From there it takes the same noise levels.
    noise_ratios = compute_sigmas(real.load_patcher(is_flow=False), config)
    sigmas = F.pad(noise_ratios / (1 + noise_ratios), (1, 0), value=1)
    # uni_pc's fp32 coefficients lose their precision on the very short steps near sigma 1.
    return _sample_images(context, replace(config, sampler="dpmpp_2m"), is_flow, sigmas)


def measure_distances(context: BenchmarkContext, config: SamplingConfig, is_flow: bool) -> Distances:
    """Every run shares its noise, so differences are paired."""
    return compute_distances(_sample_images(context, config, is_flow), _sample_converged_images(context, is_flow))


def compute_distances(samples: Measurements, converged: Measurements) -> Distances:
    pixel_distances = (samples["images"] - converged["images"]).flatten(1).square().mean(1).sqrt()
    cosine_distances = 1 - F.cosine_similarity(samples["features"], converged["features"])
    return Distances(
        Estimate.from_mean(MAX_LEVEL * pixel_distances), Estimate.from_mean(COSINE_SCALE * cosine_distances)
    )
