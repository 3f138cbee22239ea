"""A small prompt in API format, and requests, for tests against a real server."""

from urllib.request import urlopen

from tools.client import create_node

VALID_INPUTS = {
    "TAGModelPatch": {"eta": 1.1, "radial": 1.0, "mode": "paper"},
    "TAGCFGModelPatch": {"strength": 1.0, "scaling": "adaptive"},
    "TAGSweep": {"rule": "step rule, paper", "values": "1.1"},
}


def create_prompt(class_type="TAGModelPatch", seed=0, size=64, window=None, **tag_inputs):
    links = {"model": ["tag", 0], "positive": ["load", 1], "negative": ["load", 2], "latent_image": ["empty", 0]}
    settings = {"steps": 4, "cfg": 3.0, "sampler_name": "euler", "scheduler": "simple", "denoise": 1.0}
    window_inputs = {"start_percent": 0.0, "end_percent": 0.6, "fade": 0.0} | (window or {})
    return {
        "load": create_node("Gaussian"),
        "window": create_node("TAGWindow", **window_inputs),
        "tag": create_node(
            class_type, model=["load", 0], window=["window", 0], **VALID_INPUTS[class_type] | tag_inputs
        ),
        "empty": create_node("EmptyLatentImage", width=size, height=size, batch_size=1),
        "sample": create_node("KSampler", seed=seed, **settings, **links),
        "end": create_node("PreviewAny", source=["sample", 0]),
    }


def download_static_file(server, path):
    """Static files have no /api prefix."""
    with urlopen(server.url + path) as response:
        return response.read()
