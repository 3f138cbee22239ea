"""A one-file node pack for the tests of reports and comparisons."""

import random
import zlib

import torch
from server import PromptServer

import nodes


class LatentToImage:
    """Stands in for a VAE decoder."""

    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "decode"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"samples": ("LATENT",)}}

    def decode(self, samples):
        pixels = torch.nn.functional.interpolate(samples["samples"][:, :3], scale_factor=8)
        return (pixels.sigmoid().movedim(1, -1),)


class ImageToLatent:
    """Stands in for a VAE encoder."""

    RETURN_TYPES = ("LATENT",)
    FUNCTION = "encode"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"pixels": ("IMAGE",)}}

    def encode(self, pixels):
        return ({"samples": pixels[:, ::8, ::8, [0, 1, 2, 0]].movedim(-1, 1)},)


class LazySwitch:
    """Like core's Switch, which ComfyUI 0.3.75 lacks."""

    RETURN_TYPES = ("LATENT",)
    FUNCTION = "select"

    @classmethod
    def INPUT_TYPES(cls):
        lazy_latent = ("LATENT", {"lazy": True})
        return {"required": {"switch": ("BOOLEAN",), "on_false": lazy_latent, "on_true": lazy_latent}}

    def check_lazy_status(self, switch, on_false=None, on_true=None):
        return ["on_true" if switch else "on_false"]

    def select(self, switch, on_false=None, on_true=None):
        return (on_true if switch else on_false,)


class SaveAndPassImage(nodes.SaveImage):
    """Like the saving nodes of newer ComfyUIs, returns its input."""

    RETURN_TYPES = ("IMAGE",)
    RETURN_NAMES = ("images",)
    FUNCTION = "save_and_pass"

    def save_and_pass(self, images, **options):
        return {"ui": self.save_images(images, **options)["ui"], "result": (images,)}


class PassVideo:
    """Hides the CreateVideo node that a video came from."""

    RETURN_TYPES = ("VIDEO",)
    FUNCTION = "pass_video"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"video": ("VIDEO",)}}

    def pass_video(self, video):
        return (video,)


class TextToLatent:
    """Stands in for a text encoder: each text gives another image. A `variation` of -1 is drawn on submission."""

    RETURN_TYPES = ("LATENT",)
    FUNCTION = "encode"

    @classmethod
    def INPUT_TYPES(cls):
        text = ("STRING", {"multiline": True, "dynamicPrompts": True})
        return {"required": {"text": text, "variation": ("INT", {"default": 0, "min": -1})}}

    def encode(self, text, variation):
        generator = torch.Generator().manual_seed(zlib.crc32(text.encode()) + variation)
        return ({"samples": 5 * torch.randn(1, 4, 8, 8, generator=generator)},)


def draw_variations(request):
    """Like the packs that replace a seed or a wildcard as a prompt is submitted."""
    for node in request["prompt"].values():
        if node["class_type"] == "TextToLatent" and node["inputs"]["variation"] == -1:
            node["inputs"]["variation"] = random.randrange(10**9)
    return request


class AddAlpha:
    """Adds an alpha that rises from left to right. The transparent quarter hides white."""

    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "add_alpha"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"images": ("IMAGE",)}}

    def add_alpha(self, images):
        alpha = torch.linspace(-0.5, 1.5, images.shape[2]).clamp(0, 1)[:, None].expand(*images.shape[:3], 1)
        return (torch.cat([images.masked_fill(alpha == 0, 1), alpha], -1),)


PromptServer.instance.add_on_prompt_handler(draw_variations)
NODE_CLASSES = [LatentToImage, ImageToLatent, LazySwitch, SaveAndPassImage, PassVideo, TextToLatent, AddAlpha]
NODE_CLASS_MAPPINGS = {node_class.__name__: node_class for node_class in NODE_CLASSES}
