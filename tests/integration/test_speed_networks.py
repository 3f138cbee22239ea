"""The speed benchmark's full-size networks, on the meta device, which allocates no memory."""

import pytest
import torch
from comfy.ldm.modules.attention import attention_pytorch

from benchmarks.speed import networks

# The published sizes, in billions of parameters.
PARAMETER_COUNTS = {"SD1.5": 0.86, "SDXL": 2.57, "SD3": 2.03, "Wan2.2 5B": 5.0}


def compute_attention(_, *args, **kwargs):
    """Use torch's attention, as on a GPU. ComfyUI's default on a CPU queries the device's free memory."""
    return attention_pytorch(*args, **kwargs)


@pytest.mark.parametrize("name", networks.NETWORKS)
def test_network_has_its_published_size_and_accepts_its_inputs(name):
    spec = networks.NETWORKS[name]
    model = networks.create_model(spec, "meta", torch.float16).model.to("meta")
    parameter_count = sum(parameter.numel() for parameter in model.parameters())
    assert round(parameter_count / 1e9, 2) == PARAMETER_COUNTS[name]

    latent = torch.zeros(spec.latent_shape, device="meta")
    ((context, options),) = networks.create_conditioning(spec)
    conds = model.extra_conds(cross_attn=context, noise=latent, device="meta", **options)
    inputs = {key: cond.cond.to("meta") for key, cond in conds.items()}
    inputs["transformer_options"] = {"optimized_attention_override": compute_attention}
    assert model.apply_model(latent, torch.ones(1, device="meta"), **inputs).shape == spec.latent_shape
