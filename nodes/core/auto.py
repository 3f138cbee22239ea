"""Auto mode, our extension: D' = D + c (D - D_previous) + g T(D). docs/method.md gives the reasons.

The amount a is 1 at the default eta, and u is 0 for a run that may be distilled.
"""

import math
from typing import NamedTuple

from torch import Tensor

from .geometry import convert_to_prediction, promote_to_float32

DEFAULT_ETA = 1.1
# At this amount, D' is D_previous. A lower one would go back beyond it.
MIN_AMOUNT = -2.0

# Only its settings show that a model may be distilled. u rises from 0 to 1 over each of these ranges.
UNDISTILLED_CFG_RANGE = (2.0, 3.0)
UNDISTILLED_STEP_COUNT_RANGE = (10.0, 16.0)

# The Adams-Bashforth weight for two equal steps.
MAX_MOTION_WEIGHT = 0.5
GUIDED_CFG_RANGE = (1.0, 2.0)
# The limit on c * s for a distilled model.
MAX_DISTILLED_MOTION = 0.1
# A full second-order step to sigma 0 leaves noise in SDXL.
LAST_STEP_WEIGHT = 0.1
FIRST_ORDER_LAST_STEP_WEIGHT = 0.25

# The tangential gain at the start of a run from Stable Diffusion's highest sigma, or from below it.
SHAPE_GAIN = 1.6
SD_SIGMA_MAX = 14.6
# The shapes term fades out by this fraction of the run's first sigma, before a second stage would begin.
SHAPE_END = 0.5


class Solver(NamedTuple):
    is_first_order: bool
    adds_noise: bool
    is_cfg_pp: bool = False
    has_euler_last_step: bool = True  # Most higher-order solvers fall back to Euler on the step to sigma 0.


class StepLength(NamedTuple):
    h: float  # In log sigma, in which ComfyUI's solvers step.
    s: float  # In the log of the noise over the signal. It differs from h on a flow model only.


def compute_step_length(sigma: float, next_sigma: float, is_flow: bool) -> StepLength:
    """Return the length of a step on which sigma falls. From a flow model's sigma 1, s is infinite."""
    h = math.log(sigma / next_sigma) if next_sigma > 0 else math.inf
    if not is_flow:
        return StepLength(h, h)
    return StepLength(h, h + math.log((1 - next_sigma) / (1 - sigma)) if sigma < 1 else math.inf)


def continue_motion(prediction: Tensor, denoised: Tensor, previous: Tensor, weight: Tensor) -> Tensor:
    """Return `prediction` + c (D - D_previous), where c is `weight`."""
    d, d_previous = promote_to_float32(denoised, previous)
    return convert_to_prediction(prediction.addcmul(d - d_previous, weight), prediction)


def compute_amount(eta: float) -> float:
    """Return a. It is rounded, so that an eta that went through fp32 still gives exactly 1."""
    return max(round((eta - 1) / (DEFAULT_ETA - 1), 5), MIN_AMOUNT)


def compute_undistilled_weight(cfg: float, step_count: float) -> float:
    """Return u. `step_count` is that of a run over the model's whole schedule."""
    return max(_compute_ramp(cfg, *UNDISTILLED_CFG_RANGE), _compute_ramp(step_count, *UNDISTILLED_STEP_COUNT_RANGE))


def compute_middle_weight(
    a: float, u: float, cfg: float, step: StepLength, previous: StepLength, solver: Solver
) -> float:
    """Return c for a step that follows another, and ends above sigma 0."""
    # A flow model's first steps are long in s. Measured so, they keep their guidance, which decides the layout.
    w = 1.0 if solver.is_cfg_pp else _compute_ramp(cfg, *GUIDED_CFG_RANGE)
    weight = (1 - w) * _compute_ratio(step.h, previous.h) + w * _compute_ratio(step.s, previous.s)
    distilled_limit = MAX_DISTILLED_MOTION / max(step.s, previous.s) / (2 if solver.adds_noise else 1)
    weight = u * weight + (1 - u) * min(weight, distilled_limit)
    return weight * _compute_missing_amount(a, solver.is_first_order)


def compute_last_weight(a: float, u: float, previous: StepLength, solver: Solver) -> float:
    """Return c for a step that ends at sigma 0."""
    if solver.is_first_order:
        return a * (u * FIRST_ORDER_LAST_STEP_WEIGHT + (1 - u) * LAST_STEP_WEIGHT)
    # The earlier steps lost nothing, so only this one's motion is missing. That is at most in proportion to sigma².
    remaining_motion = 1 / math.expm1(2 * previous.s)
    weight = min(LAST_STEP_WEIGHT / (2 if solver.adds_noise else 1), remaining_motion)
    return weight * _compute_missing_amount(a, solver.has_euler_last_step)


def compute_shape_gain(a: float, u: float, sigma: float, first_sigma: float, cfg: float, solver: Solver) -> float:
    """Return g at `sigma`, in a diffusion model's run that started from noise alone at `first_sigma`."""
    missing_signal = SHAPE_GAIN * min(SD_SIGMA_MAX / first_sigma, 1) ** 2
    fade = _compute_ramp(math.log(sigma / first_sigma), math.log(SHAPE_END), 0)
    # Guidance enlarges T(D), and a solver that adds noise relies on D more.
    return u * _compute_ramp(a, 0, 1) * missing_signal * fade / (max(cfg, 1) * (2 if solver.adds_noise else 1))


def _compute_ratio(length: float, previous_length: float) -> float:
    return min(MAX_MOTION_WEIGHT, length / (2 * previous_length)) if previous_length < math.inf else 0.0


def _compute_missing_amount(a: float, is_first_order_step: bool) -> float:
    """A higher-order step supplies the first unit itself."""
    return a if is_first_order_step or a < 0 else max(a - 1, 0)


def _compute_ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0), 1)
