"""The tensors of one model call."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Prediction(NamedTuple):
    latent: Tensor
    denoised: Tensor
    mask: Tensor | None = None  # The area that this call paints.
    # Each is 0 where ComfyUI skipped that prompt.
    cond: Tensor | None = None
    uncond: Tensor | None = None
    is_regional: bool = False  # Whether a prompt has a mask or an area, and so may be skipped in some elements only.
    cfg_result: Tensor | None = None  # Before post-CFG patches.
    # A CFG++ sampler retains one of these and steps along it, so only an in-place edit reaches it.
    retained: tuple[Tensor, ...] = ()

    @property
    def is_single(self) -> bool:
        """False where a guider returns several predictions, in a tuple or in one larger tensor."""
        return isinstance(self.denoised, Tensor) and self.denoised.shape == self.latent.shape

    def split_streams(self, shapes: Sequence[torch.Size]) -> list["Prediction"]:
        """Return views of the streams of a packed latent, such as video and audio, which are projected separately."""
        lengths = [shape[1:].numel() for shape in shapes]
        if sum(lengths) != self.latent.shape[-1] or not self.is_single:
            return [self]

        def split_field(value: Any) -> Sequence[Any]:
            if isinstance(value, Tensor):
                return value.split_with_sizes(lengths, -1)
            if value and isinstance(value, tuple):
                return list(zip(*map(split_field, value), strict=True))
            return [value] * len(lengths)

        return [Prediction(*fields) for fields in zip(*map(split_field, self), strict=True)]

    def sample_elements(self, max_count: int, *tensors: Tensor) -> list[Tensor]:
        """Return about `max_count` strided elements of each of `tensors`, with a row for each batch item."""
        # An odd stride rarely divides the width. A small region could lie between the samples.
        stride = 1 if self.is_regional else (self.latent.numel() - 1) // max_count + 1 | 1
        return [tensor.flatten(1)[:, ::stride] for tensor in tensors]
