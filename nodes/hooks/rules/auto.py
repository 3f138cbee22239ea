"""The auto mode of the step rule."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch

from ...core.auto import Choice, Step, choose
from ...core.step import compute_step_correction
from ..prediction import Prediction
from ..skip_reason import SkipReason
from .balanced import limit_guidance
from .base import Effect, ModelCall, RuleResult, RunContext
from .step import StepRule, StepScales, apply_step_function

DEFAULT_ETA = 1.1


@dataclass(frozen=True, kw_only=True)
class AutoRule(StepRule):
    mode = "auto"
    needs_prompt_predictions = True

    def create_resolver(self, context: RunContext) -> Callable[[ModelCall], Any]:
        schedule = context.window.schedule
        spans = [(a, b, *map(schedule.convert_to_percent, (a, b))) for a, b in pairwise(schedule.sigmas) if b < a]
        step_count = len(spans) / max(sum(end - start for *_, start, end in spans), 1e-3)
        top = schedule.sigma_max
        signal = float(schedule.model_sampling.noise_scaling(torch.tensor(top), torch.zeros(1), torch.ones(1))) / top
        has_init_image = context.start.has_init_image
        if has_init_image is None:
            has_init_image = bool(spans) and spans[0][2] > 0.05
        steps = [(b, Step((start + end) / 2, b / a, step_count, signal, has_init_image)) for a, b, start, end in spans]

        def resolve_parameters(call: ModelCall) -> Choice | SkipReason:
            if not call.weight:
                return SkipReason.OUTSIDE_WINDOW
            if not steps:
                return SkipReason.SIGMAS_RISING
            step = next((step for end, step in steps if call.sigma > end * (1 + schedule.tolerance)), steps[-1][1])
            eta, radial, damping = choose((self.eta - 1) / (DEFAULT_ETA - 1), step)
            radial *= self.radial
            if eta == radial == 1 and not damping:
                return SkipReason.FADED
            return Choice(1 + (eta - 1) * call.weight, 1 + (radial - 1) * call.weight, damping * call.weight)

        return resolve_parameters

    def compute_result(self, prediction: Prediction, parameters: Choice) -> RuleResult:
        scales = StepScales(parameters.eta, parameters.radial)
        if parameters.damping and prediction.cond is not None:
            return limit_guidance(prediction, prediction.cond, scales, parameters.damping)
        return apply_step_function(prediction, compute_step_correction, *scales)

    def list_effects(self, parameters: Choice, scale: float) -> list[Effect]:
        return [Effect.DETAIL]
