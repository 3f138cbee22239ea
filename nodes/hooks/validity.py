"""Finds where a prompt's prediction exists, and where guidance acts. ComfyUI returns zeros for a skipped prompt."""

import torch
from torch import Tensor

from ..core.geometry import ROUNDING_TOLERANCE, promote_to_float32
from .prediction import Prediction, subsample_tensor
from .rules.base import Requirements
from .skip_reason import SkipReason

# These checks are of a whole batch item, so few elements decide them.
CHECK_SAMPLE_COUNT = 256


def find_computed_elements(patched: Tensor, raw: Tensor | None) -> Tensor:
    """Return which elements are non-zero both before and after pre-CFG patches."""
    return patched.logical_and(patched if raw is None else raw)


def compute_sampled_norm(tensor: Tensor, sample_count: int = CHECK_SAMPLE_COUNT) -> Tensor:
    return torch.linalg.vector_norm(subsample_tensor(tensor, sample_count), dim=1)


def compute_guidance_requirements(prediction: Prediction, cond: Tensor, uncond: Tensor) -> Requirements:
    """Require that both prompts were computed, and that CFG moved the result away from `cond` by more than rounding."""
    guided = prediction.denoised if prediction.cfg_result is None else prediction.cfg_result
    # A small region could lie between the samples.
    sample_count = cond.numel() if prediction.is_regional else CHECK_SAMPLE_COUNT
    tensors = (prediction.latent, cond, uncond, guided)
    samples = torch.stack(promote_to_float32(*[subsample_tensor(tensor, sample_count) for tensor in tensors]))
    samples[3].sub_(samples[1])
    latent_norm, cond_norm, uncond_norm, guidance_norm = torch.linalg.vector_norm(samples, dim=2).unbind()

    requirements = {SkipReason.NO_NEGATIVE: uncond_norm, SkipReason.NO_POSITIVE: cond_norm}
    if prediction.raw_uncond is not None:
        requirements[SkipReason.NO_NEGATIVE] = uncond_norm * compute_sampled_norm(prediction.raw_uncond, sample_count)
    if prediction.raw_cond is not None:
        requirements[SkipReason.NO_POSITIVE] = cond_norm * compute_sampled_norm(prediction.raw_cond, sample_count)
    if not prediction.retained:  # A CFG++ sampler guides even at cfg 1.
        requirements[SkipReason.UNGUIDED] = guidance_norm.sub(latent_norm + cond_norm, alpha=ROUNDING_TOLERANCE)
    return requirements
