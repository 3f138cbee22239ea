"""The CFG rule."""

from dataclasses import dataclass

from torch import Tensor

from ...core import amplify_guidance
from ...core.geometry import apply_mask
from ..prediction import Prediction
from ..skip_reason import SkipReason
from .base import Amplifier, Effect, Plan, Result, Rule, RunContext, Stage


@dataclass(frozen=True, kw_only=True)
class CFGRule(Rule, Amplifier):
    name = "CFG rule"
    stage = Stage.GUIDANCE
    off_value = 0.0
    needs_prompt_predictions = True

    strength: float
    scaling: str = "adaptive"

    @property
    def is_off(self) -> bool:
        return self.strength == 0

    def format_settings(self) -> str:
        return f"strength {self.strength:.10g}, {self.scaling}"

    def start_run(self, context: RunContext) -> Amplifier:
        return self

    def plan_call(self, window_weight: float, step_index: int, latent: Tensor) -> Plan | SkipReason:
        return Plan(self.strength * window_weight, [Effect.PROMPT]) if window_weight else SkipReason.OUTSIDE_WINDOW

    def amplify_prediction(self, prediction: Prediction, plan: Plan, is_valid: Tensor) -> Result:
        x, denoised, mask, cond, uncond, *_ = prediction
        assert cond is not None and uncond is not None, "check_validity rejects this prediction"  # noqa: PT018
        if prediction.is_regional:
            mask = apply_mask(is_valid.float(), mask)
        adaptive = self.scaling == "adaptive"
        result = amplify_guidance(x, denoised, cond, uncond, plan.scale * is_valid, adaptive, mask=mask)
        return Result([result, *((result - denoised).add_(retained) for retained in prediction.retained)])
