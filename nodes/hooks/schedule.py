"""A run's sigmas and a window, on a model's noise schedule. The only conversion between sigma and percent."""

import math
from collections.abc import Sequence
from typing import Any

import comfy.model_sampling
import numpy as np
import torch

from ..core import Window

# Samplers recompute sigma through logarithms and exponentials, so a call can miss a scheduled value by rounding.
SIGMA_TOLERANCE = 1e-4
PERCENT_GRID = np.linspace(0, 1, 101).tolist()
RAMP_GRID = np.linspace(0, 1, 9)


class Schedule:
    def __init__(self, sigmas: torch.Tensor, model: Any) -> None:
        self.sigmas: list[float] = sigmas.tolist()
        self.start_sigmas = self.sigmas[:-1]  # One for each step.
        self.model_sampling = model.get_model_object("model_sampling")
        self.is_flow = isinstance(self.model_sampling, comfy.model_sampling.CONST)
        self.tolerance = max(SIGMA_TOLERANCE, torch.finfo(sigmas.dtype).eps if sigmas.is_floating_point() else 0)
        self._sigma_max = float(self.model_sampling.sigma_max)
        self._sigma_by_percent: dict[float, float] = {}

    def is_same_sigma(self, sigma: float, other: float) -> bool:
        return math.isclose(sigma, other, rel_tol=self.tolerance)

    def convert_to_sigma(self, percent: float) -> float:
        if percent not in self._sigma_by_percent:
            # At 0 percent, ComfyUI returns a placeholder for infinity.
            self._sigma_by_percent[percent] = min(float(self.model_sampling.percent_to_sigma(percent)), self._sigma_max)
        return self._sigma_by_percent[percent]

    def convert_to_percent(self, sigma: float, grid: Sequence[float] = PERCENT_GRID) -> float:
        """Invert `convert_to_sigma` by interpolation on `grid`, a list of rising percents. ComfyUI has no inverse."""
        percents = grid[::-1]
        return float(np.interp(sigma, [self.convert_to_sigma(percent) for percent in percents], percents))


class ScheduledWindow:
    def __init__(self, window: Window, schedule: Schedule) -> None:
        self.window = window
        self.schedule = schedule
        fade_in, fade_out = window.ramp_lengths
        # The weight is constant between the two ramps, so only they need grid points.
        self._grid = [*(window.start + fade_in * RAMP_GRID), *(window.end - fade_out * RAMP_GRID[::-1])]
        self.min_sigma = 0.0
        self.max_sigma = math.inf
        if window.end < 1:
            self.min_sigma = schedule.convert_to_sigma(window.end) * (1 - schedule.tolerance)
        if window.start > 0:
            self.max_sigma = schedule.convert_to_sigma(window.start) * (1 + schedule.tolerance)

    def compute_weight(self, sigma: float, step_index: int) -> float:
        """Return the fraction of a rule's effect that applies to a model call, from 0 to 1."""
        if self.window.measures_steps and (step_count := len(self.schedule.start_sigmas)):
            return self.window.compute_weight((step_index + 0.5) / step_count)
        if not self.min_sigma <= sigma <= self.max_sigma:
            return 0.0
        if not self.window.fade:
            return 1.0
        return self.window.compute_weight(self.schedule.convert_to_percent(sigma, self._grid))
