"""The settings that all modes of the step rule share, and the paper's mode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from torch import Tensor

from ...core import Correction
from ...core.geometry import Axis, promote_to_float32
from ...core.step import compute_step_correction
from ..prediction import Prediction
from .base import Effect, Resolver, Rule, RuleResult, RunContext, Stage, WeightResolver


class StepScales(NamedTuple):
    eta: float
    radial: float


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
class PaperRule(StepRule):
    mode = "paper"

    def create_resolver(self, context: RunContext) -> Resolver:
        return WeightResolver(lambda weight: StepScales(1 + (self.eta - 1) * weight, 1 + (self.radial - 1) * weight))

    def compute_result(self, prediction: Prediction, parameters: StepScales) -> RuleResult:
        return apply_step_function(prediction, compute_step_correction, *parameters)

    def list_effects(self, parameters: StepScales, scale: float) -> list[Effect]:
        effects = list_radial_effects(parameters.radial)
        if parameters.eta != 1:
            effects.append(Effect.SHAPES if parameters.eta > 1 else Effect.SOFTER_SHAPES)
        return effects


def list_radial_effects(radial: float) -> list[Effect]:
    if radial == 1:
        return []
    return [Effect.DETAIL if radial < 1 else Effect.SMOOTHING]


def apply_step_function(prediction: Prediction, function: Callable[..., Correction], *arguments: Any) -> RuleResult:
    """Apply `function(latent, denoised, *arguments)`. It is affine, so a retained prediction takes it too."""
    x, d = promote_to_float32(prediction.latent, prediction.denoised)
    latent = Axis(x, prediction.mask)

    def correct_retained(retained: Tensor) -> Correction:
        return function(latent, retained.to(x.dtype), *arguments)

    return RuleResult(latent, function(latent, d, *arguments), correct_retained)
