"""Assigns each model call to a step of the schedule. Sigma alone doesn't determine that."""

from collections import Counter
from itertools import pairwise

from .schedule import Schedule


class StepTracker:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.call_sigmas: list[float] = []
        self._step_indices: list[int] = []
        self._start_call_counts: Counter[int] = Counter()  # By step: the calls at its start sigma.
        self._has_one_call_per_step = True

    def record_call(self, sigma: float) -> int:
        """Record a model call at `sigma`, and return the index of its step."""
        call_index = len(self.call_sigmas)
        start_index = self._find_start_index(sigma)
        if start_index == 0:  # Sequential context windows repeat the first steps.
            self._start_call_counts.clear()
        if start_index is not None:
            step_index = start_index - self._is_trailing_call(start_index)
            self._start_call_counts[start_index] += 1
        elif call_index == 0 or (self._has_one_call_per_step and 1 < call_index < len(self.schedule.start_sigmas)):
            step_index = call_index  # A wrapper such as Detail Daemon shifts sigma.
        else:
            step_index = self._find_enclosing_step(sigma)
        self._has_one_call_per_step &= step_index == call_index
        self.call_sigmas.append(sigma)
        self._step_indices.append(step_index)
        return step_index

    def get_step_indices(self) -> list[int] | None:
        """Return the step of each call of a finished run, or None if the sampler didn't follow the schedule."""
        step_count = len(self.schedule.start_sigmas)
        if len(self.call_sigmas) == step_count:
            return list(range(step_count))
        return self._step_indices if step_count and len(self._start_call_counts) == step_count else None

    def _sort_by_distance(self, indices: list[int]) -> list[int]:
        """Order `indices` by distance from the next step, since a restart schedule repeats its sigmas."""
        next_index = self._step_indices[-1] + 0.75 if self._step_indices else 0
        return sorted(indices, key=lambda index: abs(index - next_index))

    def _find_start_index(self, sigma: float) -> int | None:
        """Return the step that starts at `sigma`, if any."""
        starts = self.schedule.start_sigmas
        next_index = self._step_indices[-1] + 1 if self._step_indices else 0
        if next_index < len(starts) and self.schedule.is_same_sigma(sigma, starts[next_index]):
            return next_index
        matches = [index for index, start in enumerate(starts) if self.schedule.is_same_sigma(sigma, start)]
        return self._sort_by_distance(matches)[0] if matches else None

    def _is_trailing_call(self, start_index: int) -> bool:
        """Return whether this call ends the previous step, as Heun's corrector does. Earlier steps show the pattern."""
        if start_index < 2:
            return False
        counts = self._start_call_counts
        return counts[start_index] < min(counts[1], counts[start_index - 1]) - counts[0]

    def _find_enclosing_step(self, sigma: float) -> int:
        """Return the step whose sigma range contains `sigma`, or else the one with the nearest start."""
        ranges = enumerate(pairwise(self.schedule.sigmas))
        if matches := [index for index, ends in ranges if min(ends) <= sigma <= max(ends)]:
            return self._sort_by_distance(matches)[0]
        starts = self.schedule.start_sigmas
        return min(range(len(starts)), key=lambda index: abs(starts[index] - sigma), default=0)
