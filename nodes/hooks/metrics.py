"""The size of a change, or the reason for none, from scalars that stay on the device until the run ends."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..core.geometry import apply_mask, compute_inner_product, promote_to_float32
from .prediction import Prediction
from .rules.base import Effect, Plan, Result
from .skip_reason import SkipReason

# Up to SDXL's size, the measurement is exact. Above it, further passes over the latent would double a rule's time.
MAX_EXACT_COUNT = 2**16
SAMPLE_COUNT = 2**14
# Added to the mask, so that one that lies between the samples gives the change in the whole latent.
MIN_MASK_WEIGHT = 1e-12
# Rounding alone doesn't lower the guidance scale this far.
MAX_LIMITED_GUIDANCE_SCALE = 0.999


class Measurement(NamedTuple):
    plan: Plan
    reasons: list[SkipReason]
    # A column for each batch item. The rows are the change's and the update's squared norms, k, and `reasons`' checks.
    values: Tensor


class Outcome(NamedTuple):
    """What a rule did to one stream of one model call."""

    skip_reason: SkipReason | None = None
    change: float = 0.0  # The change's norm over the update's.
    scale: float = 0.0
    effects: Sequence[Effect] = ()
    partial_skip_reason: SkipReason | None = None


def measure_change(prediction: Prediction, plan: Plan, result: Result, checks: dict[SkipReason, Tensor]) -> Measurement:
    sample_count = MAX_EXACT_COUNT if prediction.latent.numel() <= MAX_EXACT_COUNT else SAMPLE_COUNT
    tensors = prediction.latent, prediction.denoised, result.predictions[0]
    x, before, after = promote_to_float32(*prediction.sample_elements(sample_count, *tensors))
    weights = None
    if prediction.mask is not None:
        weights = prediction.sample_elements(sample_count, prediction.mask)[0] + MIN_MASK_WEIGHT
        checks = {SkipReason.EMPTY_MASK: prediction.mask.flatten(1).amax(1) > 0} | checks
    change, update = (compute_inner_product(v, apply_mask(v, weights)).ravel() for v in (after - before, before - x))
    checks = checks | {result.no_change_reason: torch.minimum(change, update) > 0}
    guidance_scale = torch.ones_like(change) if result.guidance_scale is None else result.guidance_scale.ravel()
    plan = plan._replace(partial_skip_reason=result.partial_skip_reason or plan.partial_skip_reason)
    return Measurement(plan, list(checks), torch.stack([change, update, guidance_scale, *checks.values()]))


def derive_outcomes(records: Sequence[Measurement | SkipReason]) -> list[Outcome]:
    """Return the outcome of each record, with one copy to the host for all."""
    tensors = [record.values.ravel() for record in records if isinstance(record, Measurement)]
    values = torch.cat(tensors).cpu().double().numpy() if tensors else np.empty(0)
    arrays = iter(np.split(values, np.cumsum([len(tensor) for tensor in tensors], dtype=int)))
    return [
        Outcome(record) if isinstance(record, SkipReason) else _derive_outcome(record, next(arrays))
        for record in records
    ]


def _derive_outcome(measurement: Measurement, values: np.ndarray) -> Outcome:
    """Return the mean change of the changed batch items, or the first check that no item passed."""
    change, update, guidance_scale, *check_rows = values.reshape(measurement.values.shape)
    checks = [(SkipReason.NOT_FINITE, np.isfinite(change + update))]
    checks += zip(measurement.reasons, [row > 0 for row in check_rows], strict=True)
    is_changed = np.ones_like(change, bool)
    for reason, is_valid in checks:
        is_changed &= is_valid
        if not is_changed.any():
            return Outcome(reason)

    plan = measurement.plan
    mean_change = float(np.sqrt(change[is_changed] / update[is_changed]).mean())
    mean_guidance_scale = float(guidance_scale[is_changed].mean())
    effects = list(plan.effects)
    if mean_guidance_scale < MAX_LIMITED_GUIDANCE_SCALE:
        effects.append(Effect.CALMER_GUIDANCE)
    return Outcome(None, mean_change, plan.scale * mean_guidance_scale, effects, plan.partial_skip_reason)
