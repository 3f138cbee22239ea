"""The interface between a rule and the run."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from ...core import Correction, Window
from ...core.geometry import Axis
from ..prediction import Prediction
from ..run_start import RunStart
from ..scheduled_window import ScheduledWindow
from ..skip_reason import SkipReason

# For each reason, a value for each batch item that is positive if the reason does not hold.
Requirements = dict[SkipReason, Tensor]


class Stage(Enum):
    """Where a rule is applied, relative to other PREDICT_NOISE wrappers such as caches."""

    GUIDANCE = auto()  # Inside them, so a cache stores the correction, and a cache hit never reaches the rule.
    STEP = auto()  # Outside them, since a cache hit would otherwise be corrected twice.


class Effect(Enum):
    """A change in the image, most important first. The lower-case member names are the codes in `tag.report`."""

    DETAIL = auto()
    SMOOTHING = auto()
    SHAPES = auto()
    SOFTER_SHAPES = auto()
    CALMER_GUIDANCE = auto()
    PROMPT = auto()


class RunContext(NamedTuple):
    guider: Any
    window: ScheduledWindow
    start: RunStart


class ModelCall(NamedTuple):
    sigma: float
    step_index: int
    weight: float  # Of the rule's window, or of the default one.
    latent: Tensor
    is_cfg_pp: bool
    samples: list[np.ndarray]  # What `Resolver.gather_samples` returned.


class Resolver(ABC):
    """Turns a rule's settings into parameters for each model call. It lasts for one run, so it may keep state."""

    needs_prediction = False  # Whether to call `observe_prediction` after the current model call.

    def gather_samples(self, latent: Tensor) -> list[Tensor]:
        """Return small tensors to read back in the same copy as sigma."""
        return []

    @abstractmethod
    def resolve_parameters(self, call: ModelCall) -> Any:
        """Return the parameters of `Rule.compute_result` for `call`, or a `SkipReason`."""

    def observe_prediction(self, prediction: Prediction) -> None:  # noqa: B027
        """Receive the prediction that the sampler gets, after all rules."""


class WeightResolver(Resolver):
    """For a rule whose parameters depend on its window's weight alone."""

    def __init__(self, compute_parameters: Callable[[float], Any]) -> None:
        self._compute_parameters = compute_parameters

    def resolve_parameters(self, call: ModelCall) -> Any:
        return self._compute_parameters(call.weight) if call.weight else SkipReason.OUTSIDE_WINDOW


class RuleResult(NamedTuple):
    latent: Axis
    correction: Correction
    correct_retained: Callable[[Tensor], Correction]  # The same change, for a prediction that a CFG++ sampler retains.
    remark: SkipReason | None = None  # Why a part of the rule was skipped.
    region: Tensor | None = None  # The elements to correct, if not all.


@dataclass(frozen=True, kw_only=True)
class Rule(ABC):
    name: ClassVar[str]  # Of rules with one name, only one is applied to a model call.
    stage: ClassVar[Stage]
    off_value: ClassVar[float]
    needs_prompt_predictions: ClassVar[bool] = False

    window: Window | None
    node_id: str | None
    exclusive: bool = False  # True for a sweep's rule, which disables every other.

    @property
    @abstractmethod
    def is_off(self) -> bool: ...

    @abstractmethod
    def format_settings(self) -> str: ...

    @abstractmethod
    def create_resolver(self, context: RunContext) -> Resolver: ...

    def compute_requirements(self, prediction: Prediction) -> Requirements | SkipReason:
        """Return where the correction is valid, or the reason why it is nowhere valid."""
        return {}

    @abstractmethod
    def compute_result(self, prediction: Prediction, parameters: Any) -> RuleResult:
        """Return the correction for one stream. This has no side effect, and reads nothing back from the device."""

    @abstractmethod
    def list_effects(self, parameters: Any, scale: float) -> list[Effect]:
        """Return what a correction with these `parameters` and this mean `scale` does to the image."""

    def get_chosen_values(self, parameters: Any) -> dict[str, float]:
        """Return the fractions that the rule chose by itself, by name. The log shows the largest of each."""
        return {}
