"""ComfyUI's own networks, at reduced size and with seeded random weights. Their output is noise."""

import json
import tempfile
from functools import cache
from pathlib import Path

import comfy.clip_vision
import comfy.ldm.wan.vae
import comfy.ldm.wan.vae2_2
import comfy.ops
import comfy.sd
import comfy.sdxl_clip
import comfy.supported_models_base
import torch
from comfy import supported_models
from comfy.ldm.flux.model import FluxParams
from comfy.ldm.lightricks.vae.causal_video_autoencoder import VideoVAE

from tools.models import create_patcher
from tools.random_weights import randomize_weights

TEXT_WIDTH = 64
POOLED_WIDTH = 32
CLIP_CONFIG = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 3}
UNET_CONFIG = {
    "image_size": 32,
    "out_channels": 4,
    "use_spatial_transformer": True,
    "legacy": False,
    "model_channels": 64,
    "channel_mult": [1, 1],
    "num_res_blocks": [1, 1],
    "num_classes": "sequential",
    "transformer_depth": [0, 1],
    "transformer_depth_middle": 1,
    "transformer_depth_output": [0, 0, 1, 1],
}
SDXL_CONFIG = UNET_CONFIG | {"in_channels": 4, "context_dim": TEXT_WIDTH, "adm_in_channels": POOLED_WIDTH + 6 * 256}
SV3D_CONFIG = UNET_CONFIG | {
    "context_dim": POOLED_WIDTH,
    "extra_ff_mix_layer": True,
    "use_spatial_context": True,
    "video_kernel_size": [3, 1, 1],
    "merge_strategy": "learned_with_images",
    "merge_factor": 0.0,
}
SD3_CONFIG = {
    "patch_size": 2,
    "depth": 3,
    "input_size": None,
    "num_patches": 32**2,
    "pos_embed_max_size": 32,
    "adm_in_channels": POOLED_WIDTH,
    "context_embedder_config": {
        "target": "torch.nn.Linear",
        "params": {"in_features": TEXT_WIDTH, "out_features": 192},
    },
}
WAN_CONFIG = {"dim": 48, "ffn_dim": 64, "num_heads": 2, "num_layers": 2, "text_dim": TEXT_WIDTH}
QWEN_CONFIG = {
    "num_layers": 2,
    "attention_head_dim": 32,
    "num_attention_heads": 2,
    "axes_dims_rope": (8, 12, 12),
    "joint_attention_dim": TEXT_WIDTH,
}
QWEN_21_CONFIG = {
    "num_layers": 2,
    "attention_head_dim": 32,
    "num_attention_heads": 2,
    "axes_dims_rope": (8, 12, 12),
    "context_in_dim": TEXT_WIDTH,
}
# The model splits the text embedding into `txtlayers` parts.
KREA2_CONFIG = {
    "features": 64,
    "heads": 2,
    "kvheads": 1,
    "layers": 2,
    "txtlayers": 2,
    "txtdim": TEXT_WIDTH // 2,
    "txtheads": 1,
    "txtkvheads": 1,
}
Z_IMAGE_CONFIG = {
    "in_channels": 16,
    "cap_feat_dim": TEXT_WIDTH,
    "dim": 256,
    "n_layers": 1,
    "n_refiner_layers": 1,
    "n_heads": 8,
    "ffn_dim_multiplier": 1.0,
    "qk_norm": True,
    "axes_dims": [8, 12, 12],
    "z_image_modulation": True,
    "time_scale": 1000.0,
    "pad_tokens_multiple": 32,
}
FLUX2_CONFIG = {
    "in_channels": 128,
    "out_channels": 128,
    "context_in_dim": TEXT_WIDTH,
    "hidden_size": 64,
    "num_heads": 2,
    "axes_dim": [8] * 4,
    "depth": 1,
    "depth_single_blocks": 1,
    "theta": 2000,
    "mlp_ratio": 3.0,
    "mlp_silu_act": True,
    "global_modulation": True,
    "patch_size": 1,
    "vec_in_dim": None,
    "qkv_bias": False,
    "ops_bias": False,
    "guidance_embed": False,
}
if "txt_ids_dims" in FluxParams.__annotations__:
    FLUX2_CONFIG["txt_ids_dims"] = [3]
MINIMAX_H3_CONFIG = {
    "hidden_size": 48,
    "num_layers": 2,
    "token_refiner_num_layers": 1,
    "ffn_hidden_size": 64,
    "text_dim": TEXT_WIDTH,
    "num_attention_heads": 2,
    "time_embed_hidden_size": 48,
    "time_embed_dim": 48,
}
# The model splits the text embedding into a video half and an audio half.
LTX2_CONFIG = {
    "num_layers": 2,
    "caption_channels": TEXT_WIDTH // 2,
    "cross_attention_dim": TEXT_WIDTH // 2,
    "attention_head_dim": 16,
    "num_attention_heads": 2,
    "audio_cross_attention_dim": TEXT_WIDTH // 2,
    "audio_attention_head_dim": 16,
    "audio_num_attention_heads": 2,
    "connector_attention_head_dim": 16,
    "connector_num_attention_heads": 2,
    "connector_num_layers": 1,
    "rope_type": "split",
    "causal_temporal_positioning": True,
    "use_middle_indices_grid": True,
}

# The name of each family's class in `comfy.supported_models`, which lacks the newer ones in an old ComfyUI.
FAMILIES = {
    "sdxl": ("SDXL", SDXL_CONFIG),
    "sv3d": ("SV3D_p", SV3D_CONFIG),
    "sd3": ("SD3", SD3_CONFIG),
    "wan_14b": ("WAN21_T2V", WAN_CONFIG),
    "wan_5b": ("WAN22_T2V", WAN_CONFIG | {"in_dim": 48}),
    "wan_14b_i2v": ("WAN21_T2V", WAN_CONFIG | {"in_dim": 36, "out_dim": 16}),
    "z_image": ("ZImage", Z_IMAGE_CONFIG),
    "flux2": ("Flux2", FLUX2_CONFIG),
    "qwen": ("QwenImage", QWEN_CONFIG),
    "qwen_21": ("QwenImage21", QWEN_21_CONFIG),
    "krea2": ("Krea2", KREA2_CONFIG),
    "minimax_h3": ("MiniMaxH3", MINIMAX_H3_CONFIG),
    "ltx2": ("LTXAV", LTX2_CONFIG),
}


def create_model(family, seed=0):
    class_name, overrides = FAMILIES[family]
    config_class = getattr(supported_models, class_name)
    config = config_class(config_class.unet_config | overrides)
    config.set_inference_dtype(torch.float32, None)
    return create_patcher(randomize_weights(config.get_model({}), seed))


def create_text_encoder():
    """Return a small SDXL encoder. It serves every family, because TAG never reads its output."""
    target = comfy.supported_models_base.ClipTarget(comfy.sdxl_clip.SDXLTokenizer, comfy.sdxl_clip.SDXLClipModel)
    clip = comfy.sd.CLIP(target, model_options={"clip_l_model_config": CLIP_CONFIG, "clip_g_model_config": CLIP_CONFIG})
    randomize_weights(clip.cond_stage_model)
    return clip


def create_image_encoder():
    config = json.loads(Path(comfy.clip_vision.__file__).with_name("clip_vision_config_h.json").read_text())
    with tempfile.TemporaryDirectory() as directory:
        config_path = Path(directory, "config.json")
        config_path.write_text(json.dumps(config | CLIP_CONFIG | {"projection_dim": POOLED_WIDTH}))
        encoder = comfy.clip_vision.ClipVisionModel(config_path)
    randomize_weights(encoder.model)
    return encoder


def create_image_vae(channels, downsample_count=3):
    config = {
        "double_z": True,
        "z_channels": channels,
        "resolution": 64,
        "in_channels": 3,
        "out_ch": 3,
        "ch": 32,
        "ch_mult": [1] * (downsample_count + 1),
        "num_res_blocks": 1,
        "attn_resolutions": [],
    }
    vae = comfy.sd.VAE({}, config={"params": {"ddconfig": config, "embed_dim": channels}})
    vae.latent_channels = channels
    randomize_weights(vae.first_stage_model)
    return vae


@cache
def create_wan_vae(channels):
    config = {"dim": 8, "z_dim": channels, "temperal_downsample": [False, True, True]}
    if channels == 16:
        return comfy.sd.VAE(randomize_weights(comfy.ldm.wan.vae.WanVAE(**config)).state_dict())
    detection_keys = ["decoder.middle.0.residual.0.gamma", "decoder.upsamples.0.upsamples.0.residual.2.weight"]
    with torch.device("meta"):
        full_network = comfy.ldm.wan.vae2_2.WanVAE(**config | {"dim": 160})
    return _wrap_in_vae(comfy.ldm.wan.vae2_2.WanVAE(**config, dec_dim=8), full_network, detection_keys)


@cache
def create_qwen_21_vae():
    """Return the VAE of Qwen-Image 2.1, whose images have an alpha channel."""
    network = comfy.ldm.wan.vae2_2.WanVAE(
        dim=4,
        dec_dim=4,
        z_dim=64,
        dim_mult=[1, 2, 4, 8, 8],
        temperal_downsample=[False, True, True, True],
        image_channels=4,
        patch_size=1,
        temporal_kernel=1,
    )
    return comfy.sd.VAE(randomize_weights(network).state_dict())


@cache
def create_h3_vae(audio):
    from comfy.ldm.minimax import audio_vae, vae  # Not in the oldest ComfyUI.

    network_class = audio_vae.MiniMaxH3AudioVAE if audio else vae.MiniMaxH3VideoVAE
    with torch.device("meta"):
        full_network = network_class()
    if audio:
        network = network_class(encoder_dim=2, latent_dim=64, decoder_dim=128)
        detection_keys = ["pre_block.attn.zero_k_bias"]
    else:
        network = network_class(ch=32, ch_mult=[1] * 6, num_res_blocks=1)
        network.decoder = vae.ViT3DDecoder(num_layers=1, heads=1)
        detection_keys = ["decoder.transformer_blocks.0.scale1", "encoder.down.5.block.0.conv1.weight"]
    return _wrap_in_vae(network, full_network, detection_keys)


def _wrap_in_vae(network, full_network, detection_keys):
    """Return a VAE that runs `network`. ComfyUI detects its type only from `detection_keys` at full size."""
    vae = comfy.sd.VAE({key: torch.zeros(full_network.state_dict()[key].shape) for key in detection_keys})
    vae.first_stage_model = randomize_weights(network)
    vae.patcher = create_patcher(network)
    return vae


@cache
def create_ltx2_video_vae():
    config = {
        "dims": 3,
        "latent_channels": 128,
        "blocks": [["compress_all", {}]] * 3 + [["res_x", 1]],
        "patch_size": 4,
        "norm_layer": "pixel_norm",
        "latent_log_var": "uniform",
        "encoder_base_channels": 16,
        "decoder_base_channels": 16,
    }
    network = randomize_weights(VideoVAE(config=config))
    return comfy.sd.VAE(network.state_dict(), metadata={"config": json.dumps({"vae": config})})


@cache
def create_ltx2_audio_vae():
    from comfy.ldm.lightricks.vae.audio_vae import AudioVAE  # Not in the oldest ComfyUI.

    autoencoder_config = {
        "z_channels": 8,
        "resolution": 256,
        "in_channels": 2,
        "out_ch": 2,
        "ch": 8,
        "ch_mult": [1, 1, 1],
        "num_res_blocks": 1,
        "attn_resolutions": [],
        "norm_type": "pixel",
        "causality_axis": "height",
    }
    config = {
        "audio_vae": {"model": {"params": {"ddconfig": autoencoder_config}}},
        "vocoder": {"upsample_initial_channel": 64},
    }
    metadata = {"config": json.dumps(config)}
    return comfy.sd.VAE(randomize_weights(AudioVAE(metadata)).state_dict(), metadata=metadata)


def create_ltx2_upsampler():
    from comfy.ldm.lightricks.latent_upsampler import LatentUpsampler  # Not in the oldest ComfyUI.

    network = LatentUpsampler(comfy.ops.disable_weight_init, mid_channels=32, num_blocks_per_stage=1)
    return create_patcher(randomize_weights(network))


def create_prompt(seed):
    generator = torch.Generator().manual_seed(seed)
    text = torch.randn(1, 8, TEXT_WIDTH, generator=generator)
    pooled = torch.randn(1, POOLED_WIDTH, generator=generator)
    return [[text, {"pooled_output": pooled}]]
