"""Observes a run for TAGInspect: the RMS of both parts on every step, and the parts themselves on selected steps."""

from collections.abc import Collection, Sequence
from typing import Any

import comfy.model_management
import torch
from torch import Tensor

from ..core import split_update
from ..core.geometry import TINY, compute_inner_product, promote_to_float32
from ..hooks.prediction import Prediction
from ..hooks.schedule import Schedule
from ..hooks.step_tracker import StepTracker

PART_NAMES = ("radial", "tangential")


class Recorder:
    def __init__(self, schedule: Schedule, selected_steps: Collection[int]) -> None:
        self.schedule = schedule
        self.selected_steps = selected_steps  # Counted from 1.
        self.step_tracker = StepTracker(schedule)
        self.parts_by_call: dict[int, list[Tensor]] = {}
        self._step_index: int | None = None
        self._mean_squares: list[Tensor] = []  # Left on the device, because reading one would stall a GPU.

    def __call__(self, sigma: float, streams: list[Prediction]) -> None:
        radial, tangential = zip(*map(_split_masked_update, streams), strict=True)
        element_count = sum(map(_count_masked_elements, streams))
        squared_norms = torch.stack([_sum_squares(radial), _sum_squares(tangential)])
        self._mean_squares.append(squared_norms / element_count)

        call_index = len(self.step_tracker.call_sigmas)
        previous_step_index = self._step_index
        self._step_index = self.step_tracker.record_call(sigma)
        starts_selected_step = self._step_index != previous_step_index and self._step_index + 1 in self.selected_steps
        # Only the run's end shows whether steps or model calls are counted, so either number selects a call.
        if starts_selected_step or call_index + 1 in self.selected_steps:
            # The radial part is a multiple of the latent, usually a negative one, which would decode inverted.
            latents = [_apply_mask(promote_to_float32(stream.latent)[0], stream) for stream in streams]
            self.parts_by_call[call_index] = [_scale_to_denoised(part, streams) for part in (latents, tangential)]

    def find_first_calls(self) -> list[int]:
        """Return the index of each step's first model call, or of every call if the steps are unknown."""
        steps = self.step_tracker.get_step_indices() or range(len(self.step_tracker.call_sigmas))
        return [index for index, step in enumerate(steps) if index == 0 or step != steps[index - 1]]

    def compute_rms_rows(self, call_indices: Sequence[int]) -> list[dict[str, Any]]:
        """Return the RMS of both parts of the Euler step from each of these calls to the next."""
        sigmas = [self.step_tracker.call_sigmas[call_index] for call_index in call_indices] + self.schedule.sigmas[-1:]
        rows = []
        for index, call_index in enumerate(call_indices):
            sigma = sigmas[index]
            step_fraction = abs(1 - sigmas[index + 1] / sigma) if sigma else 0.0
            # JSON has no NaN, so one from the model would break /history.
            rms_values = (step_fraction * self._mean_squares[call_index].sqrt()).nan_to_num(0, 0).tolist()
            rows.append({"step": index + 1, "sigma": sigma, **dict(zip(PART_NAMES, rms_values, strict=True))})
        return rows


def _apply_mask(tensor: Tensor, stream: Prediction) -> Tensor:
    return tensor if stream.mask is None else tensor * stream.mask


def _split_masked_update(stream: Prediction) -> list[Tensor]:
    return [_apply_mask(part, stream) for part in split_update(stream.latent, stream.denoised, stream.mask)]


def _count_masked_elements(stream: Prediction) -> Tensor | int:
    return stream.latent.numel() if stream.mask is None else stream.mask.square().sum()


def _sum_squares(tensors: Sequence[Tensor]) -> Tensor:
    return torch.stack([compute_inner_product(tensor, tensor).sum() for tensor in tensors]).sum()


def _scale_to_denoised(part_by_stream: Sequence[Tensor], streams: Sequence[Prediction]) -> Tensor:
    """Return the packed part, with each stream at the norm of its denoised prediction, which a VAE expects."""
    scaled_parts = []
    for part, stream in zip(part_by_stream, streams, strict=True):
        (denoised,) = promote_to_float32(stream.denoised)
        squared_scale = compute_inner_product(denoised, denoised) / compute_inner_product(part, part).clamp_min(TINY)
        scaled_parts.append(part * squared_scale.nan_to_num(posinf=0.0).sqrt())
    return torch.cat(scaled_parts, -1).to(comfy.model_management.intermediate_device())
