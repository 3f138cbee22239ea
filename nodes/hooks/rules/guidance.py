"""The CFG rule."""

from dataclasses import dataclass

from ...core.geometry import Axis, promote_to_float32
from ...core.guidance import compute_guidance_correction
from ..prediction import Prediction
from ..skip_reason import SkipReason
from ..validity import compute_guidance_requirements, find_computed_elements
from .base import Effect, Requirements, Resolver, Rule, RuleResult, RunContext, Stage, WeightResolver


@dataclass(frozen=True, kw_only=True)
class CFGRule(Rule):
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

    def create_resolver(self, context: RunContext) -> Resolver:
        return WeightResolver(lambda weight: self.strength * weight)

    def compute_requirements(self, prediction: Prediction) -> Requirements | SkipReason:
        if prediction.uncond is None:
            return SkipReason.NO_NEGATIVE
        if prediction.cond is None:
            return SkipReason.NO_POSITIVE
        return compute_guidance_requirements(prediction, prediction.cond, prediction.uncond)

    def compute_result(self, prediction: Prediction, parameters: float) -> RuleResult:
        cond, uncond, mask = prediction.cond, prediction.uncond, prediction.mask
        assert cond is not None and uncond is not None, "compute_requirements rejects this prediction"  # noqa: PT018
        region = None
        if prediction.is_regional:
            has_cond = find_computed_elements(cond, prediction.raw_cond)
            region = has_cond & find_computed_elements(uncond, prediction.raw_uncond)
            mask = region if mask is None else region * mask
        x, c, u = promote_to_float32(prediction.latent, cond, uncond)
        latent = Axis(x, mask)
        adaptive = self.scaling == "adaptive"
        correction = compute_guidance_correction(latent, prediction.denoised, c, u, parameters, adaptive)
        return RuleResult(latent, correction, lambda retained: correction._replace(denoised=retained), region=region)

    def list_effects(self, parameters: float, scale: float) -> list[Effect]:
        return [Effect.PROMPT]
