"""google/ddpm-cifar10-32 (Ho et al. 2020, Apache 2.0) as a ComfyUI MODEL: real weights, small enough for a CPU."""

from typing import Any

import torch
from diffusers import UNet2DModel
from torch import Tensor, nn

from .hub import CIFAR_MODEL, download_model
from .models import create_model

CHANNEL_COUNT = 3
# ComfyUI's "linear" schedule is linear in the square root of beta, and this model's is linear in beta.
_ALPHA_BAR = (1 - torch.linspace(1e-4, 0.02, 1000, dtype=torch.float64)).cumprod(0)
SIGMAS = (1 / _ALPHA_BAR - 1).sqrt()


class NoiseNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet2DModel.from_pretrained(download_model(CIFAR_MODEL), low_cpu_mem_usage=False)

    def forward(self, x: Tensor, timestep: Tensor, **_: Any) -> Tensor:
        return self.unet(x, timestep).sample


class FlowNetwork(NoiseNetwork):
    """Predicts a rectified flow's velocity, from the noise prediction at the same signal-to-noise ratio."""

    def forward(self, x: Tensor, timestep: Tensor, **_: Any) -> Tensor:
        sigmas = SIGMAS.float().to(x.device)
        time = timestep.view(-1, 1, 1, 1) / 1000
        sigma = (time / (1 - time)).clamp_max(sigmas[-1])  # Infinite at time 1.
        nearest_timestep = (sigma.view(-1, 1).log() - sigmas.log()).abs().argmin(1)
        normalized_input = x / torch.hypot(time, 1 - time)
        noise = super().forward(normalized_input, nearest_timestep)
        denoised = normalized_input * (1 + sigma**2).sqrt() - sigma * noise
        return (x - denoised) / time


def load_model() -> Any:
    patcher = create_model(NoiseNetwork(), "EPS", CHANNEL_COUNT)
    patcher.model.model_sampling.set_sigmas(SIGMAS)
    return patcher


def load_flow_model(shift: float) -> Any:
    return create_model(FlowNetwork(), "FLOW", CHANNEL_COUNT, shift=shift)
