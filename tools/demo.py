"""Samples the same seeds with TAG off and on, through a real server, and writes one comparison image."""

import argparse
import io
import shutil
import tempfile
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from .client import Event, Prompt, create_node
from .hub import CIFAR_MODEL, download_model
from .images import read_image, save_sheet
from .project import OUTPUT, ROOT, copy_pack, run_command
from .server import Server, run_server

ETA_BY_LABEL = {"off": 1.0, "auto": 1.1}


def create_prompt(eta: float, options: argparse.Namespace) -> Prompt:
    sampling = {"steps": options.steps, "cfg": 1.0, "sampler_name": "euler", "scheduler": "sgm_uniform", "denoise": 1.0}
    links = {"model": ["tag", 0], "positive": ["load", 1], "negative": ["load", 1], "latent_image": ["empty", 0]}
    return {
        "load": create_node("DemoCIFARLoader"),
        "tag": create_node("TAGModelPatch", model=["load", 0], eta=eta, radial=1.0, mode="auto"),
        # The node divides by 8, which gives this model's 32 pixels.
        "empty": create_node("EmptyLatentImage", width=256, height=256, batch_size=options.images),
        "sample": create_node("KSampler", seed=options.seed, **sampling, **links),
        "vae": create_node("VAELoader", vae_name="pixel_space"),
        "decode": create_node("VAEDecode", samples=["sample", 0], vae=["vae", 0]),
        "show": create_node("PreviewImage", images=["decode", 0]),
    }


def sample_images(server: Server, label: str, options: argparse.Namespace) -> Tensor:
    with tqdm(desc=label, total=options.steps, unit="step") as bar:

        def show_progress(event: Event) -> None:
            if event["type"] == "progress" and event["data"]["node"] == "sample":
                bar.update(event["data"]["value"] - bar.n)

        finished = server.run_prompt(create_prompt(ETA_BY_LABEL[label], options), show_progress)
    for report in finished.get_events("tag.report"):
        print(report["text"])
    files = finished.history["outputs"]["show"]["images"]
    return torch.cat([read_image(io.BytesIO(server.download_file(file))) for file in files])


def main() -> None:
    parser = argparse.ArgumentParser(prog="dev.py demo", description=__doc__)
    parser.add_argument("--images", type=int, default=6)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("--output", type=Path, default=OUTPUT / "demo.png")
    options = parser.parse_args()

    download_model(CIFAR_MODEL)
    with tempfile.TemporaryDirectory(prefix="tag-demo-") as base_directory:
        copy_pack(Path(base_directory, "custom_nodes", "comfyui-tag"))
        shutil.copy(ROOT / "tools" / "demo_loader.py", Path(base_directory, "custom_nodes"))
        print("Starting ComfyUI...", flush=True)
        with run_server(Path(base_directory), port=options.port) as server:
            images = {label: sample_images(server, label, options) for label in ETA_BY_LABEL}
    save_sheet(images, options.output, per_row=min(options.images, 3))
    print(options.output.resolve())


if __name__ == "__main__":
    run_command(main)
