"""A sampler's sigmas on a model's noise schedule. The only conversion between sigma and percent."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

# Samplers recompute sigma through logarithms and exponentials, so a call can miss a scheduled value by rounding.
SIGMA_TOLERANCE = 1e-4
PERCENT_GRID = np.linspace(0, 1, 201).tolist()


class Schedule:
    def __init__(self, sigmas: torch.Tensor, model: Any) -> None:
        self.sigmas: list[float] = sigmas.tolist()
        self.start_sigmas = self.sigmas[:-1]  # One for each step.
        self.model_sampling = model.get_model_object("model_sampling")
        self.tolerance = max(SIGMA_TOLERANCE, torch.finfo(sigmas.dtype).eps if sigmas.is_floating_point() else 0)
        self._sigma_by_percent: dict[float, float] = {}

    @cached_property
    def sigma_max(self) -> float:
        return float(self.model_sampling.sigma_max)

    @cached_property
    def is_flow(self) -> bool:
        """Whether alpha is 1 - sigma. Otherwise it is 1."""
        return self._mix_scalars(noise=0, image=1) != 1

    @cached_property
    def adds_noise(self) -> bool:
        """False for an image-to-image model, whose latent holds no noise at any sigma."""
        return self._mix_scalars(noise=1, image=0) != 0

    def _mix_scalars(self, noise: float, image: float) -> float:
        sigma, *inputs = torch.tensor([[0.5], [noise], [image]])
        return float(self.model_sampling.noise_scaling(sigma, *inputs))

    def compute_alpha(self, sigma: float) -> float:
        """Return the scale of the image in a latent at `sigma`."""
        return max(1 - sigma, 0) if self.is_flow else 1.0

    def compute_signal_fraction(self, sigma: float) -> float:
        alpha = self.compute_alpha(sigma)
        return alpha / (alpha + sigma)

    def is_same_sigma(self, sigma: float, other: float) -> bool:
        return math.isclose(sigma, other, rel_tol=self.tolerance)

    def convert_to_sigma(self, percent: float) -> float:
        if percent not in self._sigma_by_percent:
            # At 0 percent, ComfyUI returns a placeholder for infinity.
            self._sigma_by_percent[percent] = min(float(self.model_sampling.percent_to_sigma(percent)), self.sigma_max)
        return self._sigma_by_percent[percent]

    def convert_to_percent(self, sigma: float, grid: Sequence[float] = PERCENT_GRID) -> float:
        """Invert `convert_to_sigma` by interpolation on `grid`, a list of rising percents. ComfyUI has no inverse."""
        percents = grid[::-1]
        return float(np.interp(sigma, [self.convert_to_sigma(percent) for percent in percents], percents))
