"""Samples a model through ComfyUI's real nodes and samplers."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import comfy.model_management
import torch
from torch import Tensor

from tools.host import call_node
from tools.models import create_conditioning

# With equal seeds on a CPU, an ancestral sampler's first noise would repeat the initial noise.
SAMPLER_SEED_OFFSET = 1_000_000
DENSE_STEP_COUNT = 1000
SCHEDULER_NODE_IDS = {"karras": "KarrasScheduler", "exponential": "ExponentialScheduler"}


@dataclass(frozen=True)
class SamplingConfig:
    sampler: str = "euler"
    steps: int = 20
    scheduler: str = "simple"
    cfg: float = 1.0
    denoise: float = 1.0
    start_sigma: float | None = None  # Replaces the model's highest sigma, and takes precedence over `denoise`.
    patch_node_id: str | None = None  # A node from MODEL to MODEL. Omitted inputs keep its defaults.
    patch_inputs: dict[str, Any] = field(default_factory=dict)

    def with_patch(self, node_id: str, **inputs: Any) -> Self:
        return replace(self, patch_node_id=node_id, patch_inputs=inputs)

    def with_tag(self, **inputs: Any) -> Self:
        return self.with_patch("TAGModelPatch", **inputs)


@dataclass(frozen=True)
class FixedNoise:
    """A ComfyUI NOISE whose initial noise is independent of the seed that the sampler receives."""

    noise: Tensor
    seed: int

    def generate_noise(self, _latent: dict[str, Tensor]) -> Tensor:
        return self.noise


def get_device() -> torch.device:
    return comfy.model_management.get_torch_device()


def generate_noise(shape: tuple[int, ...], seed: int) -> Tensor:
    device = get_device()
    return torch.randn(shape, generator=torch.Generator(device).manual_seed(seed), device=device)


def compute_sigmas(model: Any, config: SamplingConfig) -> Tensor:
    scheduler_inputs = {"model": model, "scheduler": config.scheduler}
    if config.start_sigma is None:
        return call_node("BasicScheduler", **scheduler_inputs, steps=config.steps, denoise=config.denoise)
    if node_id := SCHEDULER_NODE_IDS.get(config.scheduler):
        sigma_min = float(model.get_model_object("model_sampling").sigma_min)
        return call_node(node_id, steps=config.steps, sigma_max=config.start_sigma, sigma_min=sigma_min)
    # The other schedulers take no range, so resample the part of a dense schedule below `start_sigma`.
    dense_sigmas = call_node("BasicScheduler", **scheduler_inputs, steps=DENSE_STEP_COUNT)
    if config.start_sigma > dense_sigmas[0]:
        raise ValueError(f"start_sigma is {config.start_sigma}; {config.scheduler} starts at {dense_sigmas[0]:.4g}.")
    dense_sigmas = dense_sigmas[dense_sigmas <= config.start_sigma]
    return dense_sigmas[torch.linspace(0, len(dense_sigmas) - 1, config.steps + 1).round().long()]


def run_sampler(
    model: Any,
    config: SamplingConfig,
    noise: Tensor,
    seed: int,
    *,
    latent: Tensor | None = None,
    positive: float | Tensor = 0.0,
    negative: float | Tensor = 0.0,
    sigmas: Tensor | None = None,
) -> Tensor:
    """Return the sampled latent on the sampling device. By default `latent` is zero and `config` gives `sigmas`."""
    if sigmas is None:
        sigmas = compute_sigmas(model, config)
    if config.patch_node_id:
        model = call_node(config.patch_node_id, model=model, **config.patch_inputs)
    conditioning = {"positive": create_conditioning(positive), "negative": create_conditioning(negative)}
    output = call_node(
        "SamplerCustomAdvanced",
        noise=FixedNoise(noise, seed + SAMPLER_SEED_OFFSET),
        guider=call_node("CFGGuider", model=model, cfg=config.cfg, **conditioning),
        sampler=call_node("KSamplerSelect", sampler_name=config.sampler),
        sigmas=sigmas.clone(),  # uni_pc overwrites the last sigma.
        latent_image={"samples": torch.zeros_like(noise) if latent is None else latent},
    )
    return output["samples"].to(get_device())
