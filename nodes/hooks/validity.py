"""Decides where a correction is valid. The checks stay on the device."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..core.geometry import ROUNDING_TOLERANCE, promote_to_float32
from .prediction import Prediction
from .skip_reason import SkipReason

# Each check is of a whole batch item, so few elements decide it.
SAMPLE_COUNT_PER_ITEM = 256


class Validity(NamedTuple):
    checks: dict[SkipReason, Tensor]  # For each batch item, True if the reason does not hold.
    is_valid: Tensor  # Broadcasts against the latent.


def check_validity(prediction: Prediction, needs_guidance: bool) -> Validity | SkipReason:
    """Return where one stream may be changed, or a reason that holds everywhere and is known on the host.

    With `needs_guidance`, both prompts must exist, and CFG must have moved the result by more than rounding.
    """
    latent, denoised, _, cond, uncond, *_ = prediction
    if not prediction.is_single:
        return SkipReason.MULTIPLE_PREDICTIONS
    if denoised.requires_grad:
        return SkipReason.TRAINING
    if needs_guidance and (uncond is None or cond is None):
        return SkipReason.NO_NEGATIVE if uncond is None else SkipReason.NO_POSITIVE

    sample_count = SAMPLE_COUNT_PER_ITEM * latent.shape[0]
    x, d = prediction.sample_elements(sample_count, latent, denoised)
    checks = {SkipReason.ZEROED: (d != x).any(1)}
    item_shape = (-1, *[1] * (latent.ndim - 1))
    if not needs_guidance or cond is None or uncond is None:
        return Validity(checks, checks[SkipReason.ZEROED].view(item_shape))

    guided = denoised if prediction.cfg_result is None else prediction.cfg_result
    x, c, u, guided = promote_to_float32(x, *prediction.sample_elements(sample_count, cond, uncond, guided))
    checks[SkipReason.NO_NEGATIVE] = u.any(1)
    checks[SkipReason.NO_POSITIVE] = c.any(1)
    if not prediction.retained:  # A CFG++ sampler guides even at cfg 1.
        x_norm, c_norm, guidance_norm = torch.linalg.vector_norm(torch.stack([x, c, guided - c]), dim=2)
        checks[SkipReason.UNGUIDED] = guidance_norm > ROUNDING_TOLERANCE * (x_norm + c_norm)
    is_valid = torch.stack(list(checks.values())).all(0).view(item_shape)
    return Validity(checks, is_valid & cond.logical_and(uncond) if prediction.is_regional else is_valid)
