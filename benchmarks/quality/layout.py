"""An exact model that follows its prompt only part of the time, as text models do.

The latent is one of six low-frequency layouts plus Gaussian detail. The prompt raises the prior of the first layout.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from tools.models import create_model
from tools.scoring import Estimate

from .gaussian import LARGE_SHAPES_MAX_FREQUENCY, GaussianModel
from .sampling import SamplingConfig, generate_noise, get_device, run_sampler
from .spectrum import WHITE_VARIANCE, apply_filter, compute_frequencies

LAYOUT_COUNT = 6
PROMPT_PRIOR = 0.45
LAYOUT_SEED = 0


@dataclass(frozen=True)
class LayoutCase:
    model: GaussianModel
    config: SamplingConfig


CASES = {
    "SD's schedule, karras": LayoutCase(GaussianModel("EPS"), SamplingConfig(scheduler="karras", cfg=7.0)),
    "Flow, shift 5": LayoutCase(GaussianModel("FLOW", shift=5.0), SamplingConfig(cfg=3.5)),
}


def _get_layout_band(model: GaussianModel) -> Tensor:
    return compute_frequencies(model.shape[1:]) <= LARGE_SHAPES_MAX_FREQUENCY


@cache
def create_layouts(model: GaussianModel) -> Tensor:
    """Return flattened orthogonal layouts of equal norm, which carry the power law's variance in their band."""
    band = _get_layout_band(model)
    noise = torch.randn(LAYOUT_COUNT, *model.shape, generator=torch.Generator().manual_seed(LAYOUT_SEED))
    fields = apply_filter(noise, band.cpu()).flatten(1)
    directions = torch.linalg.qr(fields.T).Q.T.to(get_device())
    squared_norm = model.shape[0] * (model.variance[band] - WHITE_VARIANCE).sum()
    return directions * squared_norm.sqrt()


class _LayoutNetwork(nn.Module):
    """The context is the prior of the first layout. The other layouts share the remainder equally."""

    def __init__(self, model: GaussianModel) -> None:
        super().__init__()
        self.model = model
        self.layouts = create_layouts(model)
        self.detail_variance = model.variance.masked_fill(_get_layout_band(model), WHITE_VARIANCE)

    def forward(self, scaled_input: Tensor, _: Tensor, context: Tensor, transformer_options: Any, **__: Any) -> Tensor:
        sigma = transformer_options["sigmas"][0].item()
        signal_scale = self.model.compute_signal_scale(sigma)
        x = scaled_input if self.model.model_type == "FLOW" else scaled_input * (1 + sigma**2) ** 0.5

        # The layouts have equal norms and the detail is white in their band, so the likelihood is a dot product.
        logits = signal_scale * (x.flatten(1) @ self.layouts.T) / (signal_scale**2 * WHITE_VARIANCE + sigma**2)
        logits[:, 0] += context.flatten().logit() + math.log(LAYOUT_COUNT - 1)
        mean_layout = (logits.softmax(1) @ self.layouts).view_as(x)

        gain = signal_scale * self.detail_variance / (signal_scale**2 * self.detail_variance + sigma**2)
        denoised = mean_layout + apply_filter(x - signal_scale * mean_layout, gain)
        return (x - denoised) / sigma


@cache
def create_patcher(model: GaussianModel) -> Any:
    if model.model_type not in ("EPS", "FLOW"):
        raise ValueError(f"model_type is {model.model_type}; the layout model needs EPS or FLOW.")
    return create_model(_LayoutNetwork(model), model.model_type, model.shape[0], shift=model.shift)


def measure_adherence(model: GaussianModel, config: SamplingConfig, seed: int, sample_count: int) -> Estimate:
    """Return the fraction of samples whose nearest layout is the prompt's."""
    noise = generate_noise((sample_count, *model.shape), seed)
    latents = run_sampler(create_patcher(model), config, noise, seed, positive=PROMPT_PRIOR, negative=1 / LAYOUT_COUNT)
    nearest_layouts = (latents.flatten(1) @ create_layouts(model).T).argmax(1)
    return Estimate.from_mean(nearest_layouts == 0)
