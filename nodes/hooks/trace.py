"""One rule's part in one run: on each model call it plans, checks, amplifies, measures and writes back."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

import torch
from torch import Tensor

from ..core import Window
from .metrics import Measurement, Outcome, derive_outcomes, measure_change
from .prediction import Prediction
from .rules.base import Plan, Rule, RunContext, Stage
from .schedule import ScheduledWindow
from .skip_reason import SkipReason
from .step_tracker import StepTracker
from .validity import check_validity


class FinishedTrace(NamedTuple):
    window: ScheduledWindow
    step_tracker: StepTracker
    outcomes: list[list[Outcome]]  # By model call, then by stream.


class RuleTrace:
    def __init__(self, rule: Rule, context: RunContext) -> None:
        self.rule = rule
        self.window = ScheduledWindow(rule.window or Window(), context.schedule)
        self.step_tracker = StepTracker(context.schedule)
        self.amplifier = rule.start_run(context)
        self._records: list[list[Measurement | SkipReason]] = []  # By model call, then by stream.

    def begin_call(self, sigma: float, latent: Tensor) -> Plan | SkipReason:
        self._records.append([])
        step_index = self.step_tracker.record_call(sigma)
        if self.rule.is_off:
            return SkipReason.OUTSIDE_WINDOW
        return self.amplifier.plan_call(self.window.compute_weight(sigma, step_index), step_index, latent)

    def record_skip(self, reason: SkipReason) -> None:
        self._records[-1].append(reason)

    def apply_rule(self, plan: Plan, prediction: Prediction, stream_shapes: Sequence[torch.Size]) -> Tensor:
        """Return the new denoised prediction."""
        streams = prediction.split_streams(stream_shapes)
        results = [
            self._apply_to_stream(plan, stream) if index == 0 or self.rule.changes_sound else stream.denoised
            for index, stream in enumerate(streams)
        ]
        return torch.cat(results, -1) if len(results) > 1 else results[0]

    def _apply_to_stream(self, plan: Plan, stream: Prediction) -> Tensor:
        validity = check_validity(stream, needs_guidance=self.rule.stage is Stage.GUIDANCE)
        if isinstance(validity, SkipReason):
            self.record_skip(validity)
            return stream.denoised
        result = self.amplifier.amplify_prediction(stream, plan, validity.is_valid)
        self._records[-1].append(measure_change(stream, plan, result, validity.checks))
        denoised, *new_retained = result.predictions
        for retained, value in zip(stream.retained, new_retained, strict=True):
            if stream.mask is None:
                retained.copy_(value)
            else:  # ComfyUI blends only the returned prediction with the unmasked area.
                retained.lerp_(value.to(retained.dtype), stream.mask.to(retained.dtype))
        return denoised

    def finish(self) -> FinishedTrace:
        """Derive the outcomes. The result refers to no tensor."""
        outcomes = iter(derive_outcomes(list(chain.from_iterable(self._records))))
        outcomes_by_call = [list(islice(outcomes, len(records))) for records in self._records]
        return FinishedTrace(self.window, self.step_tracker, outcomes_by_call)
