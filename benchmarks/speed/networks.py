"""ComfyUI's own SD1.5, SDXL, SD3 and Wan2.2 5B networks, with random weights."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from comfy import supported_models

from tools.models import create_patcher
from tools.random_weights import randomize_weights

from .core_rules import Shape


@dataclass(frozen=True)
class NetworkSpec:
    config_class: type[Any]
    config: dict[str, Any]  # What ComfyUI detects in the published checkpoint, beyond the class's own values.
    reduced_config: dict[str, Any]  # Overrides that make the network small enough for a CPU.
    latent_shape: Shape
    context_shape: Shape
    pooled_width: int | None
    cfg: float
    step_count: int  # For a run of under a second on a fast GPU. Work done once per run weighs less in a longer one.


UNET = {"image_size": 32, "in_channels": 4, "out_channels": 4, "use_spatial_transformer": True, "legacy": False}
REDUCED_UNET = {
    "model_channels": 64,
    "channel_mult": [1],
    "num_res_blocks": [1],
    "transformer_depth": [0],
    "transformer_depth_middle": 1,
    "transformer_depth_output": [0, 0],
}
SD15 = UNET | {
    "channel_mult": [1, 2, 4, 4],
    "num_res_blocks": [2, 2, 2, 2],
    "transformer_depth": [1, 1, 1, 1, 1, 1, 0, 0],
    "transformer_depth_middle": 1,
    "transformer_depth_output": [1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0],
}
SDXL = UNET | {
    "num_classes": "sequential",
    "channel_mult": [1, 2, 4],
    "num_res_blocks": [2, 2, 2],
    "transformer_depth_middle": 10,
    "transformer_depth_output": [0, 0, 0, 2, 2, 2, 10, 10, 10],
}


def _create_sd3_config(depth: int) -> dict[str, Any]:
    context_embedder = {"target": "torch.nn.Linear", "params": {"in_features": 4096, "out_features": 64 * depth}}
    return {
        "depth": depth,
        "patch_size": 2,
        "input_size": None,
        "adm_in_channels": 2048,
        "num_patches": 192**2,
        "pos_embed_max_size": 192,
        "context_embedder_config": context_embedder,
    }


NETWORKS = {
    "SD1.5": NetworkSpec(
        config_class=supported_models.SD15,
        config=SD15,
        reduced_config=REDUCED_UNET,
        latent_shape=(1, 4, 64, 64),
        context_shape=(1, 77, 768),
        pooled_width=None,
        cfg=7.5,
        step_count=20,
    ),
    "SDXL": NetworkSpec(
        config_class=supported_models.SDXL,
        config=SDXL,
        reduced_config=REDUCED_UNET,
        latent_shape=(1, 4, 128, 128),
        context_shape=(1, 77, 2048),
        pooled_width=1280,
        cfg=7.0,
        step_count=10,
    ),
    "SD3": NetworkSpec(
        config_class=supported_models.SD3,
        config=_create_sd3_config(depth=24),
        reduced_config=_create_sd3_config(depth=1),
        latent_shape=(1, 16, 128, 128),
        context_shape=(1, 154, 4096),
        pooled_width=2048,
        cfg=4.5,
        step_count=10,
    ),
    "Wan2.2 5B": NetworkSpec(
        config_class=supported_models.WAN22_T2V,
        config={"in_dim": 48, "dim": 3072, "ffn_dim": 14336, "num_heads": 24, "num_layers": 30},
        reduced_config={"dim": 48, "ffn_dim": 64, "num_heads": 2, "num_layers": 1},
        # 17 frames of 1280x704. Attention is quadratic in the length, so TAG's share is lower in a longer video.
        latent_shape=(1, 48, 5, 44, 80),
        context_shape=(1, 512, 4096),
        pooled_width=None,
        cfg=5.0,
        step_count=5,
    ),
}


def reduce_spec(spec: NetworkSpec) -> NetworkSpec:
    return replace(
        spec,
        config=spec.config | spec.reduced_config,
        latent_shape=(*spec.latent_shape[:-2], 8, 8),
        context_shape=(1, 8, spec.context_shape[-1]),
        step_count=5,
    )


def create_model(spec: NetworkSpec, device: str, dtype: torch.dtype) -> Any:
    """Return a MODEL whose weights are allocated and initialized on `device`."""
    config = spec.config_class(spec.config_class.unet_config | spec.config)
    config.set_inference_dtype(dtype, None)
    model = config.get_model({}, device=torch.device(device))
    randomize_weights(model.diffusion_model, device=device)
    return create_patcher(model)


def create_conditioning(spec: NetworkSpec) -> list[Any]:
    options = {"pooled_output": torch.randn(1, spec.pooled_width)} if spec.pooled_width else {}
    return [[torch.randn(spec.context_shape), options]]
