"""The equations of auto mode, our extension, for one step. docs/method.md derives them.

The latent is alpha * image + sigma * noise. A noise ratio is sigma / alpha, and is the same for every kind of model.
"""

import math

from torch import Tensor

from .correction import Correction, Scale, Term
from .geometry import Axis

# Detail: the latent holds this much more noise than its sigma says, and the model turns that into detail.
NOISE_EXCESS = 0.05
# An accurate solver loses less detail, and the full excess would give it grain.
ACCURATE_SOLVER_FRACTION = 0.3
# The excess rises between these values of alpha / (alpha + sigma), after the largest shapes have formed.
RAMP_START = 0.05
RAMP_END = 0.3
# Noise that is added after this value would stay in the image.
DETAIL_END = 0.85
# m takes m * alpha of the prediction away, and with it that much of a step's guidance. Later steps add the rest.
MAX_PREDICTION_LOSS = 0.12
# A very large step of a sampler that adds fresh noise would need more than this, and would gain contrast from it.
MAX_ADDED_NOISE = 0.09

# Shapes: the tangential gain for a run that starts at Stable Diffusion's highest sigma, or below it.
SHAPE_GAIN = 1.0
SD_SIGMA_MAX = 14.6
# The gain fades out by this fraction of the run's first sigma.
SHAPE_END = 0.3
# A distilled model lacks no shapes, and takes large steps. The gain rises between these values of q.
DISTILLED_STEP_RATIO = 0.5
FULL_GAIN_STEP_RATIO = 0.7


def compute_excess_level(signal_fraction: float, ramp_end: float) -> float:
    """Return e, the excess of noise to hold where alpha / (alpha + sigma) is `signal_fraction`."""
    ramp_start = ramp_end * RAMP_START / RAMP_END
    return NOISE_EXCESS * _clamp_to_unit((signal_fraction - ramp_start) / (ramp_end - ramp_start))


def compute_added_noise(excess: float, target_excess: float, retention: float) -> float:
    """Return n, which a step must add to the noise that it retains to go from `excess` to `target_excess`."""
    added_noise = math.sqrt((1 + target_excess) ** 2 - 1 + retention**2) - retention * (1 + excess)
    return min(max(added_noise, 0), MAX_ADDED_NOISE)


def compute_next_excess(excess: float, added_noise: float, retention: float) -> float:
    """Return the excess after a step: the inverse of `compute_added_noise`."""
    return math.sqrt((retention * (1 + excess) + added_noise) ** 2 + 1 - retention**2) - 1


def compute_noise_response(sigma: float, next_noise_ratio: float, step_ratio: float, retention: float) -> float:
    """Return n / m, where m (x - alpha D) is added to the prediction. `step_ratio` is q, the ratio of noise ratios."""
    return sigma * (1 - retention * step_ratio) / next_noise_ratio


def limit_noise_gain(noise_gain: float, alpha: float) -> float:
    return MAX_PREDICTION_LOSS / alpha if noise_gain * alpha > MAX_PREDICTION_LOSS else noise_gain


def compute_shape_gain(sigma: float, first_sigma: float, step_ratio: float) -> float:
    """Return g, where g T(D) is added to the prediction of a run that started from noise alone at `first_sigma`."""
    missing_signal = min(SD_SIGMA_MAX / first_sigma, 1) ** 2
    middle_sigma = sigma * math.sqrt(step_ratio)
    fade = _clamp_to_unit(1 - math.log(middle_sigma / first_sigma) / math.log(SHAPE_END))
    step_weight = _clamp_to_unit((step_ratio - DISTILLED_STEP_RATIO) / (FULL_GAIN_STEP_RATIO - DISTILLED_STEP_RATIO))
    return SHAPE_GAIN * missing_signal * fade * step_weight


def compute_detail_correction(latent: Axis, denoised: Tensor, noise_gain: Scale, alpha: float) -> Correction:
    """Add m (x - alpha D), where m is `noise_gain`. Without g, no projection is needed."""
    noise = Axis(latent.vector.sub(denoised, alpha=alpha), latent.mask)
    update_terms = [Term(-1.0, noise)] if alpha == 1 else None
    return Correction(denoised, [Term(noise_gain, noise)], 1 - noise_gain * alpha, update_terms)


def convert_to_step_scales(noise_gain: float, shape_gain: float, alpha: float) -> tuple[float, float, float]:
    """Express D + m (x - alpha D) + g T(D) as the `eta`, `radial` and `latent_gain` of the step rule."""
    return 1 + shape_gain - noise_gain * alpha, 1 - noise_gain * alpha, noise_gain * (1 - alpha)


def _clamp_to_unit(value: float) -> float:
    return min(max(value, 0), 1)
