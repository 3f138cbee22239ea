"""A one-file node pack for the tests of reports and comparisons."""

import torch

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


NODE_CLASSES = [LatentToImage, ImageToLatent, LazySwitch, SaveAndPassImage, PassVideo]
NODE_CLASS_MAPPINGS = {node_class.__name__: node_class for node_class in NODE_CLASSES}
