"""One rule's part in one run."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ..core import Window
from .metrics import Measurement, Outcome, copy_metrics_to_host, derive_outcome
from .rules.base import ModelCall, Rule, RunContext
from .run_start import RunStart
from .schedule import Schedule
from .scheduled_window import ScheduledWindow
from .skip_reason import SkipReason
from .step_tracker import StepTracker


class RuleTrace:
    def __init__(self, rule: Rule, guider: Any, schedule: Schedule, start: RunStart) -> None:
        self.rule = rule
        self.schedule = schedule
        self.window = ScheduledWindow(rule.window or Window(), schedule)
        self.step_tracker = StepTracker(schedule)
        self.resolver = rule.create_resolver(RunContext(guider, self.window, start))
        self._records: list[list[Measurement | SkipReason]] = []  # By model call, then by stream.

    def begin_call(self, sigma: float, latent: Tensor, is_cfg_pp: bool, samples: list[np.ndarray]) -> ModelCall:
        self._records.append([])
        step_index = self.step_tracker.record_call(sigma)
        weight = self.window.compute_weight(sigma, step_index)
        return ModelCall(sigma, step_index, weight, latent, is_cfg_pp, samples)

    def add_record(self, record: Measurement | SkipReason) -> None:
        self._records[-1].append(record)

    def finish(self) -> "FinishedTrace":
        """Derive the outcomes. The result refers to no tensor."""
        measurements = [record for records in self._records for record in records if isinstance(record, Measurement)]
        get_value = copy_metrics_to_host(measurements)

        def convert_record(record: Measurement | SkipReason) -> Outcome:
            return Outcome(record) if isinstance(record, SkipReason) else derive_outcome(self.rule, record, get_value)

        outcomes = [[convert_record(record) for record in records] for records in self._records]
        return FinishedTrace(self.window, self.step_tracker, outcomes)


class FinishedTrace(NamedTuple):
    window: ScheduledWindow
    step_tracker: StepTracker
    outcomes: list[list[Outcome]]  # By model call, then by stream.
