"""A one-file node pack for the test servers. Each `Small` node replaces the core node of that name."""

import gc
import time
from functools import cache

import comfy.model_management
import comfy.sd
import node_helpers
import psutil
import torch
from comfy_execution.graph_utils import GraphBuilder
from comfy_extras.nodes_qwen import TextEncodeQwenImageEditPlus

import nodes
from support import gaussian, networks

# The first substring that occurs in a model's file name selects its family.
FAMILY_BY_SUBSTRING = {
    "z_image": "z_image",
    "klein": "flux2",
    "i2v_high": "wan_14b_i2v",
    "i2v_low": "wan_14b_i2v",
    "minimax_h3": "minimax_h3",
    "ltx-2": "ltx2",
    "sd_xl": "sdxl",
    "sd3": "sd3",
    "sv3d": "sv3d",
    "5B": "wan_5b",
    "14B": "wan_14b",
    "krea2": "krea2",
    "qwen_image_2.1": "qwen_21",
    "qwen": "qwen",
}
LORA_RANK = 4
NODE_CLASS_MAPPINGS = {}


def _register_node(*output_types, as_list=False, optional_types=None, **input_types):
    """Return a decorator that registers a function as a node, with the function's name as the node id."""

    def register_function(function):
        hidden = {name: input_type for name, input_type in input_types.items() if input_type == "DYNPROMPT"}
        required = {name: (input_type,) for name, input_type in input_types.items() if name not in hidden}
        optional = {name: (input_type,) for name, input_type in (optional_types or {}).items()}
        attributes = {
            "INPUT_TYPES": classmethod(lambda _: {"required": required, "optional": optional, "hidden": hidden}),
            "RETURN_TYPES": output_types,
            "OUTPUT_IS_LIST": (as_list,) * len(output_types),
            "OUTPUT_NODE": not output_types,
            "FUNCTION": "execute",
            "execute": staticmethod(function),
        }
        NODE_CLASS_MAPPINGS[function.__name__] = type(function.__name__, (), attributes)

    return register_function


_get_text_encoder = cache(networks.create_text_encoder)


def _create_model(file_name):
    family = next(family for substring, family in FAMILY_BY_SUBSTRING.items() if substring in file_name)
    return networks.create_model(family, seed=int("low_noise" in file_name))


@_register_node("MODEL", "CLIP", "VAE", ckpt_name="STRING")
def SmallCheckpointLoaderSimple(ckpt_name):
    if "ltx-2" in ckpt_name:
        return _create_model(ckpt_name), None, networks.create_ltx2_video_vae()
    return _create_model(ckpt_name), _get_text_encoder(), networks.create_image_vae(16 if "sd3" in ckpt_name else 4)


@_register_node("MODEL", "CLIP_VISION", "VAE", ckpt_name="STRING")
def SmallImageOnlyCheckpointLoader(ckpt_name):
    return _create_model(ckpt_name), networks.create_image_encoder(), networks.create_image_vae(4)


@_register_node("MODEL", unet_name="STRING")
def SmallUNETLoader(unet_name):
    return (_create_model(unet_name),)


@_register_node("CLIP")
def SmallCLIPLoader():
    return (_get_text_encoder(),)


@_register_node("CLIP")
def SmallLTXAVTextEncoderLoader():
    return (_get_text_encoder(),)


@_register_node("VAE", vae_name="STRING")
def SmallVAELoader(vae_name):
    if "minimax_h3" in vae_name:
        return (networks.create_h3_vae(audio="audio" in vae_name),)
    if vae_name.startswith("qwen_image_2.1"):
        return (networks.create_qwen_21_vae(),)
    if vae_name.startswith("flux2"):
        return (networks.create_image_vae(128, downsample_count=4),)
    if vae_name.startswith("ae."):
        return (networks.create_image_vae(16),)
    return (networks.create_wan_vae(48 if "2.2" in vae_name else 16),)


@_register_node("VAE")
def SmallLTXVAudioVAELoader():
    return (networks.create_ltx2_audio_vae(),)


@_register_node("LATENT_UPSCALE_MODEL")
def SmallLatentUpscaleModelLoader():
    return (networks.create_ltx2_upsampler(),)


@_register_node("MODEL", model="MODEL", strength_model="FLOAT")
def SmallLoraLoaderModelOnly(model, strength_model):
    """Apply a random LoRA to the first query projection, through core's own patching."""
    weights = model.model.state_dict()
    key = next(key for key in weights if key.endswith(("self_attn.q.weight", "transformer_blocks.0.attn1.to_q.weight")))
    layer_name = key.removesuffix(".weight")
    generator = torch.Generator().manual_seed(0)
    down, up = 0.1 * torch.randn(2, LORA_RANK, len(weights[key]), generator=generator)
    lora = {f"{layer_name}.lora_down.weight": down, f"{layer_name}.lora_up.weight": up.T}
    return (comfy.sd.load_lora_for_models(model, None, lora, strength_model, 0)[0],)


@_register_node("IMAGE")
def SmallLoadImage():
    return (torch.rand(1, 64, 64, 3, generator=torch.Generator().manual_seed(0)),)


@_register_node("IMAGE", image="IMAGE")
def SmallFluxKontextImageScale(image):
    """Keep the size of `image`, which the core node enlarges to one megapixel."""
    return (image,)


@_register_node(
    "CONDITIONING",
    clip="CLIP",
    prompt="STRING",
    vae="VAE",
    optional_types=dict.fromkeys(["image1", "image2", "image3"], "IMAGE"),
)
def SmallTextEncodeQwenImageEditPlus(clip, prompt, vae, **images):
    """Encode each reference latent at its image's size. Given `vae`, the core node does so at one megapixel."""
    conditioning = TextEncodeQwenImageEditPlus.execute(clip, prompt, **images)[0]
    reference_latents = [vae.encode(image) for image in images.values()]
    return (node_helpers.conditioning_set_values(conditioning, {"reference_latents": reference_latents}),)


@_register_node("MODEL", "CONDITIONING", "CONDITIONING")
def Gaussian():
    return gaussian.create_model(), gaussian.positive, gaussian.negative


@_register_node("MODEL", "CONDITIONING", "CONDITIONING")
def BrokenGaussian():
    model = gaussian.create_model()
    model.model.diffusion_model.register_forward_hook(lambda _, __, output: output * torch.nan)
    return model, gaussian.positive, gaussian.negative


def _sample_euler(model, latent, **options):
    """Sample a 20-step schedule, or the range of it that `options` selects."""
    conditionings = gaussian.positive, gaussian.negative
    return nodes.common_ksampler(model, 0, 20, 3.0, "euler", "simple", *conditionings, latent, **options)[0]


@_register_node("LATENT", model="MODEL", pieces="STRING")
def InPieces(model, pieces):
    """Sample three whole runs like a tiled upscaler if `pieces` is "tiles", else step by step like a regional one."""
    latent = {"samples": torch.zeros(1, 4, 8, 8)}
    if pieces == "tiles":
        return ([_sample_euler(model, latent) for _ in range(3)],)
    for step in range(20):
        latent = _sample_euler(model, latent, start_step=step, last_step=step + 1, disable_noise=step > 0)
    return (latent,)


@_register_node("LATENT", model="MODEL", dynprompt="DYNPROMPT")
def RunsCopies(model, dynprompt):
    """Expand into copies of the TAG node and the sampler with the originals' display ids, like core's loop nodes."""
    node_ids = {node["class_type"]: node_id for node_id, node in dynprompt.get_original_prompt().items()}
    graph = GraphBuilder()
    patch = graph.node("TAGModelPatch", model=model, eta=1.4, radial=1.0, mode="paper")
    patch.set_override_display_id(node_ids["TAGModelPatch"])
    sampler = graph.node("InPieces", model=patch.out(0), pieces="tiles")
    sampler.set_override_display_id(node_ids["KSampler"])
    return {"result": (sampler.out(0),), "expand": graph.finalize()}


@_register_node("LATENT", latent="LATENT")
def UntilCancelled(latent):
    for _ in range(600):
        comfy.model_management.throw_exception_if_processing_interrupted()
        time.sleep(0.1)
    return (latent,)


@_register_node("STRING", as_list=True, texts="STRING")
def Texts(texts):
    return (texts.split("|"),)


@_register_node("FLOAT", text="STRING")
def AnyFloat(text):
    return (float(text),)


@_register_node(latent="LATENT")
def Memory(latent):
    tensor_count = sum(type(instance) is torch.Tensor for instance in gc.get_objects())
    return {"ui": {"tensors": [tensor_count], "bytes": [psutil.Process().memory_info().rss]}}
