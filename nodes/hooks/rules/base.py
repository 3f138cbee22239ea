"""The interface between a rule and the run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from ...core import Window
from ...core.auto import Solver
from ..prediction import Prediction
from ..schedule import Schedule
from ..skip_reason import SkipReason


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
    schedule: Schedule
    solver: Solver | None  # None for a sampler that we don't know.
    latent_image: Tensor | None  # What the run started from, unless a wrapper hides it.
    max_sigma: float  # In a chain of samplers, that of the whole chain.


class Plan(NamedTuple):
    """What a rule will do on one model call, known before the model runs."""

    scale: float  # The eta or strength in force.
    effects: Sequence[Effect]
    radial: float = 1.0
    motion_weight: float = 0.0
    shape_gain: float = 0.0
    partial_skip_reason: SkipReason | None = None


class Result(NamedTuple):
    predictions: list[Tensor]  # The new `denoised`, then the new value of each of `retained`.
    guidance_scale: Tensor | None = None
    partial_skip_reason: SkipReason | None = None
    no_change_reason: SkipReason = SkipReason.NO_CHANGE  # To report if a valid call is left unchanged.


class Amplifier(ABC):
    """Applies a rule during one run. A rule that keeps no state is its own amplifier."""

    @abstractmethod
    def plan_call(self, window_weight: float, step_index: int, latent: Tensor) -> Plan | SkipReason: ...

    @abstractmethod
    def amplify_prediction(self, prediction: Prediction, plan: Plan, is_valid: Tensor) -> Result:
        """Amplify one stream where `is_valid`. This changes no input, and reads nothing back from the device."""

    def observe_prediction(self, prediction: Prediction, shapes: Sequence[torch.Size], is_returned: bool) -> None:  # noqa: B027
        """Receive each call's prediction before any step rule. With `is_returned`, the sampler gets this tensor."""


@dataclass(frozen=True, kw_only=True)
class Rule(ABC):
    name: ClassVar[str]  # Of rules with one name, only one is applied to a model call.
    stage: ClassVar[Stage]
    off_value: ClassVar[float]
    needs_prompt_predictions: ClassVar[bool] = False
    changes_sound: ClassVar[bool] = True  # Whether it also changes the streams that follow a nested latent's video.

    window: Window | None
    node_id: str | None
    exclusive: bool = False  # True for a sweep's rule, which disables every other.

    @property
    @abstractmethod
    def is_off(self) -> bool: ...

    def is_expected(self, reason: SkipReason, step_count: int) -> bool:
        """Return whether skipping `step_count` steps for `reason` follows from the settings, and needs no remark."""
        return reason is SkipReason.OUTSIDE_WINDOW

    @abstractmethod
    def format_settings(self) -> str: ...

    @abstractmethod
    def start_run(self, context: RunContext) -> Amplifier: ...
