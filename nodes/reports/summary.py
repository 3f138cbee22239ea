"""Summarises what one rule did for one sampler node, over all the runs of that node, such as its tiles."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from ..hooks.metrics import Outcome
from ..hooks.rules.base import Effect, Rule
from ..hooks.skip_reason import SkipReason
from ..hooks.trace import FinishedTrace

# Where a step has several outcomes, these are the least informative.
RANK_BY_REASON = {SkipReason.OUTSIDE_WINDOW: -2, SkipReason.FIRST_STEP: -1}
# A run with one of these gets little from auto, so its log line says how to get more.
WEAK_EFFECT_REASONS = (SkipReason.ACCURATE_SAMPLER, SkipReason.UNKNOWN_SAMPLER, SkipReason.FEW_STEPS)

RunResult = FinishedTrace | SkipReason  # The latter if the rule could not take part in the run.


@dataclass(frozen=True)
class Summary:
    rule: Rule
    unit: str
    steps: list[Outcome]
    cause: SkipReason | None = None  # Why nothing changed.
    cause_values: dict[str, float] = field(default_factory=dict)

    @property
    def is_warning(self) -> bool:
        return bool(self.cause and self.cause.remedy and not self.rule.is_expected(self.cause, len(self.steps)))

    @property
    def text(self) -> str:
        subject = f"TAG {self.rule.name} ({self.rule.format_settings()})"
        if self.cause is SkipReason.OFF:
            return f"{subject} is off."
        if self.cause:
            return f"{subject} did nothing: {self.cause.cause.format(**self.cause_values)}. {self.cause.remedy}".strip()
        changed_count = sum(step.skip_reason is None for step in self.steps)
        counts = self._count_remarks()
        remarks = "".join(f"; on {step_count} {reason.cause}" for reason, step_count in counts)
        remedy = next((f" {reason.remedy}" for reason, _ in counts if reason in WEAK_EFFECT_REASONS), "")
        return f"{subject} acted on {changed_count} of {len(self.steps)} {self.unit}{remarks}.{remedy}"

    def create_message(self) -> dict[str, Any]:
        """Return the fields of `tag.report` that don't name a node. docs/headless.md describes them."""
        remarks = [] if self.cause else self._count_remarks()
        return {
            "text": self.text,
            "unit": self.unit,
            "steps": [None if step.skip_reason else _round_for_message(step.scale) for step in self.steps],
            "changes": [None if step.skip_reason else _round_for_message(step.change) for step in self.steps],
            "idle": self.cause not in (None, SkipReason.OFF),
            "warning": self.is_warning,
            "off_value": self.rule.off_value,
            "effects": list(self._describe_effects()),
            "cause": self.cause.code if self.cause else None,
            "cause_values": self.cause_values,
            "remarks": [{"cause": reason.code, "count": step_count} for reason, step_count in remarks],
        }

    def _count_remarks(self) -> list[tuple[SkipReason, int]]:
        return [counted for counted in _count_reasons(self.steps) if not self.rule.is_expected(*counted)]

    def _describe_effects(self) -> Iterator[dict[str, Any]]:
        for effect in Effect:
            if numbers := [number for number, step in enumerate(self.steps, 1) if effect in step.effects]:
                yield {"effect": effect.name.lower(), "first": numbers[0], "last": numbers[-1], "count": len(numbers)}


def summarize_runs(rule: Rule, results: Sequence[RunResult]) -> Summary:
    traces = [result for result in results if isinstance(result, FinishedTrace)]
    unit, steps = _merge_steps([trace for trace in traces if trace.outcomes])
    if rule.is_off:
        return Summary(rule, unit, steps, SkipReason.OFF)
    if any(step.skip_reason is None for step in steps):
        return Summary(rule, unit, steps)
    if counts := _count_reasons(steps, RANK_BY_REASON) or _count_reasons(steps, [SkipReason.OUTSIDE_WINDOW]):
        return Summary(rule, unit, steps, counts[0][0])
    if steps:
        return Summary(rule, unit, steps, *_explain_missed_window(rule, traces))
    if traces and not any(trace.window.schedule.start_sigmas for trace in traces):
        return Summary(rule, unit, steps, SkipReason.NO_STEPS)
    reasons = (result for result in results if isinstance(result, SkipReason))
    return Summary(rule, unit, steps, next(reasons, SkipReason.HOOKS_BYPASSED))


def _round_for_message(value: float) -> float:
    return float(f"{value:.6g}")


def _count_reasons(steps: Sequence[Outcome], ignored: Collection[SkipReason] = ()) -> list[tuple[SkipReason, int]]:
    reasons = (step.skip_reason or step.partial_skip_reason for step in steps)
    return Counter(reason for reason in reasons if reason and reason not in ignored).most_common()


def _merge_steps(traces: Sequence[FinishedTrace]) -> tuple[str, list[Outcome]]:
    """Return the unit to count in, and for each step its largest change, or else its most informative reason."""
    follows_schedule = all(trace.step_tracker.get_step_indices() for trace in traces)
    outcomes_by_step: dict[tuple[float, int], list[Outcome]] = defaultdict(list)
    for trace in traces:
        tracker = trace.step_tracker
        sigmas = tracker.schedule.sigmas if follows_schedule else tracker.call_sigmas
        step_indices = (follows_schedule and tracker.get_step_indices()) or range(len(sigmas))
        # Tiles and regions repeat a step at the same sigma. Within one run, a repeated sigma is a separate step.
        occurrences: dict[float, Iterator[int]] = defaultdict(count)
        step_keys = [(sigma, next(occurrences[sigma])) for sigma in sigmas]
        for step_index, outcomes in zip(step_indices, trace.outcomes, strict=True):
            outcomes_by_step[step_keys[step_index]] += outcomes

    def rank_outcome(outcome: Outcome) -> float:
        return RANK_BY_REASON.get(outcome.skip_reason, 0) if outcome.skip_reason else outcome.change

    steps = [max(outcomes, key=rank_outcome) for outcomes in outcomes_by_step.values() if outcomes]
    return "steps" if follows_schedule else "model calls", steps


def _explain_missed_window(rule: Rule, traces: Sequence[FinishedTrace]) -> tuple[SkipReason, dict[str, float]]:
    """No step lay inside the window. That is only a fault if the user connected one."""
    scheduled_window = traces[0].window
    sigmas = [sigma for trace in traces for sigma in trace.window.schedule.start_sigmas or trace.window.schedule.sigmas]
    first_percent = scheduled_window.schedule.convert_to_percent(max(sigmas))
    if rule.window is None:
        return SkipReason.AFTER_DEFAULT_WINDOW, {"position": first_percent}
    edges = {"start": rule.window.start, "end": rule.window.end}
    if not rule.window.measures_steps and max(sigmas) < scheduled_window.min_sigma:
        return SkipReason.WINDOW_BEFORE_RUN, edges | {"position": first_percent}
    if not rule.window.measures_steps and min(sigmas) > scheduled_window.max_sigma:
        last_percent = scheduled_window.schedule.convert_to_percent(min(sigmas))
        return SkipReason.WINDOW_AFTER_RUN, edges | {"position": last_percent}
    return SkipReason.WINDOW_BETWEEN_STEPS, edges
