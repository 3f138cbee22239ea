"""Turns a plain torch network into a real ComfyUI MODEL."""

from typing import Any

import comfy.conds
import comfy.latent_formats
import comfy.model_base
import comfy.model_management
import comfy.model_patcher
import comfy.supported_models_base
import torch
from torch import Tensor, nn


class _CustomModel(comfy.model_base.BaseModel):
    def get_dtype(self) -> torch.dtype:
        return torch.float32

    def extra_conds(self, **kwargs: Any) -> dict[str, Any]:
        conds = super().extra_conds(**kwargs)
        # How core's audio-video models ask for a nested latent to be unpacked.
        if len(shapes := kwargs.get("latent_shapes") or ()) > 1:
            conds["latent_shapes"] = comfy.conds.CONDConstant(shapes)
        return conds


def create_model(network: nn.Module, model_type: str, channels: int, **sampling_settings: Any) -> Any:
    """Wrap `network(x, timestep, context=..., **kwargs)`, which returns the prediction type `model_type`."""
    config = comfy.supported_models_base.BASE({"disable_unet_model_creation": True})
    config.sampling_settings = sampling_settings
    config.latent_format = comfy.latent_formats.LatentFormat()
    config.latent_format.latent_channels = channels
    config.memory_usage_factor = 0.01
    model = _CustomModel(config, comfy.model_base.ModelType[model_type])
    model.diffusion_model = network.eval().requires_grad_(False)
    return create_patcher(model)


def create_patcher(model: nn.Module) -> Any:
    return comfy.model_patcher.ModelPatcher(model, comfy.model_management.get_torch_device(), torch.device("cpu"))


def create_conditioning(values: float | Tensor = 0.0) -> list[Any]:
    """Return a CONDITIONING whose context is one number, or one for each batch item."""
    return [[torch.as_tensor(values, dtype=torch.float32).view(-1, 1, 1), {}]]
