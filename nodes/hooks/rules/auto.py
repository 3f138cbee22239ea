"""The auto mode of the step rule: each step's weights, listed before the run, and the previous step's prediction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...core import amplify_step, auto
from ..prediction import Prediction
from ..schedule import Schedule, ScheduledWindow
from ..skip_reason import SkipReason
from ..validity import check_validity
from .base import Amplifier, Effect, Plan, Result, RunContext
from .step import StepRule, list_radial_effects, weight_scale

# With this, a sampler that we don't know gets the smaller weights.
UNKNOWN_SOLVER = auto.Solver(is_first_order=False, adds_noise=True)
# The latent of these image-to-image models holds no noise at any sigma.
NOISELESS_SAMPLING_CLASSES = {"IMG_TO_IMG_FLOW", "IMG_TO_IMG_VELOCITY"}
# uni_pc writes 0.001 over the final 0 of its sigmas, which ComfyUI may then reuse.
MAX_FINAL_SIGMA = 0.00101
# A flow model's first two steps may get no motion. A node that samples in pieces has more.
MAX_FIRST_STEP_COUNT = 2
MIN_SHAPE_GAIN = 0.01  # A smaller one changes nothing visible.


class _Step(NamedTuple):
    weight: float  # Of a connected window, or else 1.
    motion_weight: float
    shape_gain: float
    skip_reason: SkipReason | None  # Why `motion_weight` is 0, or else why it is small.


class _History(NamedTuple):
    denoised: Tensor
    is_valid: Tensor


@dataclass(frozen=True, kw_only=True)
class AutoRule(StepRule):
    mode = "auto"
    changes_sound = False

    def is_expected(self, reason: SkipReason, step_count: int) -> bool:
        is_start = reason is SkipReason.FIRST_STEP and step_count <= MAX_FIRST_STEP_COUNT
        return self.window is None and (is_start or reason is SkipReason.OUTSIDE_WINDOW)

    def start_run(self, context: RunContext) -> Amplifier:
        return _AutoAmplifier(self, context)


class _AutoAmplifier(Amplifier):
    def __init__(self, rule: AutoRule, context: RunContext) -> None:
        self._rule = rule
        # Only a known sampler's run of a diffusion model, from an empty latent, gets shapes.
        self._is_empty = torch.zeros(1, dtype=torch.bool)
        if context.solver and not context.schedule.is_flow and context.latent_image is not None:
            self._is_empty = ~context.latent_image.flatten(1).any(1)
        self._steps = _list_steps(rule, context, lacks_shapes=bool(self._is_empty.any()))
        self._step_index = 0
        self._shape = torch.Size()
        # From the first model call of each of the two steps, or why that gave none.
        self._previous: _History | SkipReason = SkipReason.FIRST_STEP
        self._current: _History | SkipReason | None = None

    def plan_call(self, window_weight: float, step_index: int, latent: Tensor) -> Plan | SkipReason:
        if (step_index, latent.shape) != (self._step_index, self._shape):
            is_continued = step_index > self._step_index and latent.shape == self._shape
            self._previous = self._current if is_continued and self._current else SkipReason.FIRST_STEP
            self._current = None
            self._step_index = step_index
            self._shape = latent.shape
        weight, motion_weight, shape_gain, reason = self._steps[step_index]
        if motion_weight and isinstance(self._previous, SkipReason):
            motion_weight, reason = 0.0, self._previous

        # Without a window, `radial` keeps the default one, while auto's own terms cover the whole run.
        radial = 1 + (self._rule.radial - 1) * window_weight
        effects = list_radial_effects(radial)
        if motion_weight:
            effects.append(Effect.DETAIL if motion_weight > 0 else Effect.SMOOTHING)
        if shape_gain:
            effects.append(Effect.SHAPES)
        if not effects:
            return reason or SkipReason.OUTSIDE_WINDOW
        partial_skip_reason = reason if reason is SkipReason.FEW_STEPS else None
        return Plan(1 + (self._rule.eta - 1) * weight, effects, radial, motion_weight, shape_gain, partial_skip_reason)

    def amplify_prediction(self, prediction: Prediction, plan: Plan, is_valid: Tensor) -> Result:
        x, denoised, mask, *_ = prediction
        results = [denoised, *prediction.retained]
        if plan.shape_gain or plan.radial != 1:
            # A sampler may change the batch size.
            is_empty = self._is_empty if len(self._is_empty) == len(x) else self._is_empty.all().expand(len(x))
            self._is_empty = is_empty = is_empty.to(x.device)
            eta = weight_scale(1 + plan.shape_gain, is_valid & is_empty.view_as(is_valid))
            results = [amplify_step(x, each, eta, weight_scale(plan.radial, is_valid), mask=mask) for each in results]
        if not (plan.motion_weight and isinstance(previous := self._previous, _History)):
            return Result(results)
        weight = plan.motion_weight * (is_valid & previous.is_valid)
        results = [auto.continue_motion(each, denoised, previous.denoised, weight) for each in results]
        return Result(results, no_change_reason=SkipReason.FIRST_STEP)  # As after a zeroed step.

    def observe_prediction(self, prediction: Prediction, shapes: Sequence[torch.Size], is_returned: bool) -> None:
        next_steps = self._steps[self._step_index + 1 : self._step_index + 2]
        if self._current or not (next_steps and next_steps[0].motion_weight):
            return
        video = prediction.split_streams(shapes)[0]
        validity = check_validity(video, needs_guidance=False)
        if isinstance(validity, SkipReason):
            self._current = validity
        else:  # A sampler may edit the tensor that it receives.
            self._current = _History(video.denoised.clone() if is_returned else video.denoised, validity.is_valid)


def _list_steps(rule: AutoRule, context: RunContext, lacks_shapes: bool) -> list[_Step]:
    schedule = context.schedule
    solver = context.solver or UNKNOWN_SOLVER
    cfg = _get_cfg(context.guider)
    a = auto.compute_amount(rule.eta)
    u = auto.compute_undistilled_weight(cfg, _estimate_whole_step_count(schedule))
    is_noiseless = any(base.__name__ in NOISELESS_SAMPLING_CLASSES for base in type(schedule.model_sampling).__mro__)
    window = rule.window and ScheduledWindow(rule.window, schedule)

    def create_step(index: int, sigma: float, next_sigma: float) -> _Step:
        weight = window.compute_weight(sigma, index) if window else 1.0
        if not (weight and a):
            return _Step(weight, 0, 0, None)
        if next_sigma >= sigma:
            return _Step(weight, 0, 0, SkipReason.SIGMAS_RISING)
        if is_noiseless:
            return _Step(weight, 0, 0, SkipReason.NO_NOISE)

        is_last = (index == len(schedule.start_sigmas) - 1 and next_sigma <= MAX_FINAL_SIGMA) or next_sigma <= 0
        shape_gain = 0.0
        if lacks_shapes and not is_last:
            # A CFG++ step guides as much as an Euler step at this cfg.
            euler_cfg = cfg / (1 - next_sigma / sigma) if solver.is_cfg_pp else cfg
            middle_sigma = math.sqrt(sigma * next_sigma)
            shape_gain = auto.compute_shape_gain(a, u, middle_sigma, context.max_sigma, euler_cfg, solver)
            shape_gain = weight * shape_gain if shape_gain >= MIN_SHAPE_GAIN else 0.0

        if index == 0 or schedule.sigmas[index - 1] <= sigma:
            return _Step(weight, 0, shape_gain, SkipReason.FIRST_STEP)
        previous = auto.compute_step_length(schedule.sigmas[index - 1], sigma, schedule.is_flow)
        if is_last:
            motion_weight = auto.compute_last_weight(a, u, previous, solver)
        else:
            length = auto.compute_step_length(sigma, next_sigma, schedule.is_flow)
            motion_weight = auto.compute_middle_weight(a, u, cfg, length, previous, solver)
        if not motion_weight and previous.s == math.inf:  # The step before started from pure noise.
            return _Step(weight, 0, shape_gain, SkipReason.FIRST_STEP)
        if not motion_weight:
            reason = SkipReason.ACCURATE_SAMPLER if context.solver else SkipReason.UNKNOWN_SAMPLER
            return _Step(weight, 0, shape_gain, reason)
        return _Step(weight, weight * motion_weight, shape_gain, SkipReason.FEW_STEPS if u < 1 else None)

    steps = [create_step(index, *sigmas) for index, sigmas in enumerate(pairwise(schedule.sigmas))]
    # A sampler may call the model although its schedule has no step.
    return steps or [_Step(1, 0, 0, SkipReason.SIGMAS_RISING)]


def _get_cfg(guider: Any) -> float:
    # DualCFGGuider leaves `cfg` at 1, and in LTX's guider it may be the sound's.
    names = ["video_cfg"] if hasattr(guider, "video_cfg") else ["cfg", "cfg1", "cfg2"]
    return max(value if isinstance(value := getattr(guider, name, None), int | float) else 1.0 for name in names)


def _estimate_whole_step_count(schedule: Schedule) -> float:
    """Return the steps that the model's whole schedule would take, so that a stage counts like a whole run."""
    if not schedule.start_sigmas:
        return 0.0
    share = schedule.convert_to_percent(min(schedule.sigmas)) - schedule.convert_to_percent(max(schedule.sigmas))
    return len(schedule.start_sigmas) / share if share > 0 else math.inf
