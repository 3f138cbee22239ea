"""An exact model of latents with an image's power spectrum, whose prompt fixes part of the large shapes.

The prompt's latents are Gaussian around one mean. That mean is itself a Gaussian draw, so the unconditional model,
which is the mixture over all prompts, is a zero-mean Gaussian. The two predictions then differ at every noise level.
"""

import weakref

import torch

from benchmarks.quality.spectrum import WHITE_VARIANCE, apply_filter, compute_variance
from support.gaussian import is_flow
from tools import models

SPECTRUM_SLOPE = 2.0
MEAN_SEED = 1


class PromptedNetwork(torch.nn.Module):
    """`prompt_share` is the fraction of the power law's variance that the prompt fixes. The context is 1 or 0."""

    def __init__(self, shape, prompt_share):
        super().__init__()
        self.variance = compute_variance(shape[1:], SPECTRUM_SLOPE)
        self.prompt_variance = prompt_share * (self.variance - WHITE_VARIANCE)
        noise = torch.randn(1, *shape, generator=torch.Generator().manual_seed(MEAN_SEED))
        self.prompt_mean = apply_filter(noise.to(self.variance.device), self.prompt_variance.sqrt())
        self.get_sampling = None

    def forward(self, scaled_input, _, context, transformer_options, **__):
        sampling, sigma = self.get_sampling(), transformer_options["sigmas"][:1]
        one = torch.ones_like(sigma)
        x = scaled_input / sampling.calculate_input(sigma, one)
        signal_scale = 1 - sigma if is_flow(sampling) else one
        has_prompt = context.view(-1, *[1] * (x.ndim - 1))
        mean, variance = has_prompt * self.prompt_mean, self.variance - has_prompt * self.prompt_variance
        gain = signal_scale * variance / (signal_scale**2 * variance + sigma**2)
        denoised = mean + apply_filter(x - signal_scale * mean, gain)
        # `calculate_denoised` is linear in the network's output and in x.
        output_scale = sampling.calculate_denoised(sigma, one, 0 * one)
        return (denoised - x * sampling.calculate_denoised(sigma, 0 * one, one)) / output_scale


def create_model(model_type, shape, prompt_share, **sampling_settings):
    """`shape` is that of one batch item."""
    network = PromptedNetwork(shape, prompt_share)
    patcher = models.create_model(network, model_type, shape[0], **sampling_settings)
    patcher.model.latent_format.latent_dimensions = len(shape) - 1
    base = weakref.proxy(patcher.model)  # A cycle would make ComfyUI suspect a leak.
    network.get_sampling = lambda: base.model_sampling
    return patcher
