"""Random weights for ComfyUI's networks, which it leaves uninitialized."""

import torch
from torch import nn

BIAS_STD = 0.02
GAIN_NAME_SUFFIXES = ("gamma", "latents_std", "std-of-means")


@torch.no_grad()
def randomize_weights[Network: nn.Module](network: Network, seed: int = 0, device: str = "cpu") -> Network:
    """Fill the weights of `network`, which are on `device`. Fan-in scaling keeps activations near unit variance."""
    # The meta device has no generator of its own, and accepts the CPU's.
    generator = torch.Generator("cpu" if device == "meta" else device).manual_seed(seed)
    for name, tensor in network.state_dict().items():
        if "model_sampling" in name or not tensor.is_floating_point():
            continue
        is_norm_weight = name.endswith("weight") and tensor.ndim == 1
        if is_norm_weight or name.endswith(GAIN_NAME_SUFFIXES):
            tensor.fill_(1)
        else:
            tensor.normal_(std=tensor[0].numel() ** -0.5 if tensor.ndim > 1 else BIAS_STD, generator=generator)
    return network
