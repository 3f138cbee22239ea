"""The settings that all modes of the step rule share, and the two modes that keep no state."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from ...core import amplify_balanced, amplify_step
from ...core.balanced import compute_guidance_scale
from ..prediction import Prediction
from ..skip_reason import SkipReason
from .base import Amplifier, Effect, Plan, Result, Rule, RunContext, Stage


def weight_scale(scale: float, weight: Tensor) -> Tensor | float:
    """Return `scale` where `weight` is 1, and 1, which is off, where it is 0."""
    return 1.0 if scale == 1 else 1 + (scale - 1) * weight


def list_radial_effects(radial: float) -> list[Effect]:
    if radial == 1:
        return []
    return [Effect.DETAIL if radial < 1 else Effect.SMOOTHING]


@dataclass(frozen=True, kw_only=True)
class StepRule(Rule):
    name = "step rule"
    stage = Stage.STEP
    off_value = 1.0
    mode: ClassVar[str]

    eta: float = 1.0
    radial: float = 1.0

    @property
    def is_off(self) -> bool:
        return self.eta == self.radial == 1

    def format_settings(self) -> str:
        radial = f", radial {self.radial:.10g}" if self.radial != 1 else ""
        return f"eta {self.eta:.10g}{radial}, {self.mode}"


@dataclass(frozen=True, kw_only=True)
class PaperRule(StepRule, Amplifier):
    mode = "paper"

    def start_run(self, context: RunContext) -> Amplifier:
        return self

    def plan_call(self, window_weight: float, step_index: int, latent: Tensor) -> Plan | SkipReason:
        if not window_weight:
            return SkipReason.OUTSIDE_WINDOW
        effects = list_radial_effects(self.radial)
        if self.eta != 1:
            effects.append(Effect.SHAPES if self.eta > 1 else Effect.SOFTER_SHAPES)
        return Plan(1 + (self.eta - 1) * window_weight, effects, 1 + (self.radial - 1) * window_weight)

    def amplify_prediction(self, prediction: Prediction, plan: Plan, is_valid: Tensor) -> Result:
        x, denoised, mask, *_ = prediction
        eta, radial = weight_scale(plan.scale, is_valid), weight_scale(plan.radial, is_valid)
        return Result([amplify_step(x, each, eta, radial, mask=mask) for each in (denoised, *prediction.retained)])


@dataclass(frozen=True, kw_only=True)
class BalancedRule(PaperRule):
    mode = "balanced"
    needs_prompt_predictions = True

    def amplify_prediction(self, prediction: Prediction, plan: Plan, is_valid: Tensor) -> Result:
        x, denoised, mask, cond, *_ = prediction
        if plan.scale <= 1:
            return super().amplify_prediction(prediction, plan, is_valid)
        if cond is None:
            result = super().amplify_prediction(prediction, plan, is_valid)
            return result._replace(partial_skip_reason=SkipReason.POSITIVE_HIDDEN)
        if prediction.is_regional:  # Where the positive prompt was skipped, there is no guidance to limit.
            cond = cond.where(cond != 0, denoised)
        eta, radial = weight_scale(plan.scale, is_valid), weight_scale(plan.radial, is_valid)
        k = compute_guidance_scale(denoised, cond, eta, mask)
        targets = denoised, *prediction.retained
        return Result(
            [amplify_balanced(x, each, cond, eta, radial, mask=mask, guidance_scale=k) for each in targets], k
        )
