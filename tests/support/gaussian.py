"""A real MODEL whose network is the exact denoiser of a Gaussian, at any size and for any prediction type."""

import weakref

import comfy.model_sampling
import torch

from tools import models

POSITIVE, NEGATIVE = 1.0, 0.0
positive, negative = models.create_conditioning(POSITIVE), models.create_conditioning(NEGATIVE)


def compute_moments(x, prompt):
    """The mean and the variance of each element of the data. The prompt moves the mean."""
    index = torch.arange(x[0].numel(), dtype=torch.float64, device=x.device).view(x.shape[1:])
    mean = 0.6 * torch.sin(0.37 * index) + 0.3 * prompt * (torch.sin(0.37 * index) + torch.cos(1.3 * index * prompt))
    return mean, (0.2 + 0.7 * torch.cos(0.11 * index).abs()) ** 2


def compute_posterior_mean(x, signal, sigma, prompt):
    """E[data | x] for x = signal * data + sigma * noise."""
    mean, variance = compute_moments(x, prompt)
    return mean + signal * variance / (signal**2 * variance + sigma**2) * (x - signal * mean)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.placeholder = torch.nn.Parameter(torch.zeros(1))
        self.evaluation_count = 0
        self.sampling = None

    def forward(self, x, timestep, context, transformer_options, **_):
        sigma = transformer_options["sigmas"].double()
        sigma = sigma.repeat(len(context) // len(sigma))
        self.evaluation_count += len(context)
        if isinstance(x, torch.Tensor):
            return self.predict_stream(x, sigma, context)
        # The streams get different prompts, so that a joint projection gives a different result.
        return [self.predict_stream(stream, sigma, context * (1 + 2 * i)) for i, stream in enumerate(x)]

    def predict_stream(self, scaled, sigma, context):
        sampling, one = self.sampling(), torch.ones_like(scaled, dtype=torch.float64)
        x = scaled / sampling.calculate_input(sigma, one)
        broadcast_sigma, prompt = (value.view(-1, *[1] * (x.ndim - 1)) for value in (sigma, context.double()))
        denoised = compute_posterior_mean(x, 1 - broadcast_sigma if is_flow(sampling) else 1, broadcast_sigma, prompt)
        # Every prediction type is affine in the network's output, so two points invert it.
        offset = sampling.calculate_denoised(sigma, 0 * one, x)
        return ((denoised - offset) / (sampling.calculate_denoised(sigma, one, x) - offset)).float()


def is_flow(sampling):
    return isinstance(sampling, comfy.model_sampling.CONST)


def create_model(model_type="EPS", channels=4):
    network = Network()
    patcher = models.create_model(network, model_type, channels)
    base = weakref.proxy(patcher.model)  # A cycle would make ComfyUI suspect a leak, and collect garbage on each run.
    network.sampling = lambda: base.model_sampling
    return patcher


def get_evaluation_count(patcher):
    return patcher.model.diffusion_model.evaluation_count
