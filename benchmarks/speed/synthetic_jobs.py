"""Jobs on a network of negligible cost, so that the work around a model call can be measured."""

from typing import Any, NamedTuple

import torch
from comfy.nested_tensor import NestedTensor
from torch import Tensor, nn

from tools.host import call_node
from tools.models import create_conditioning, create_model

from .core_rules import LATENT_SHAPES, Shape
from .jobs import Job

AUDIO_SHAPE = (1, 8, 250, 16)
FEATURES = ["mask", "CFG++", "nested"]


class Case(NamedTuple):
    latent_shape: Shape
    feature: str | None = None


CASES = {name: Case(shape) for name, shape in LATENT_SHAPES.items() if "x10" not in name} | {
    f"{name}, {feature}": Case(LATENT_SHAPES[name], feature) for feature in FEATURES for name in ("SDXL", "Wan2.2 720p")
}
# Auto needs a projection only on the early steps of a diffusion model, where it restores shapes.
CASES["SDXL, shapes"] = Case(LATENT_SHAPES["SDXL"], "shapes")
SDXL_CASE_NAMES = [name for name in CASES if name.startswith("SDXL")]


class SyntheticNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(0.3))

    def forward(self, x: Any, timestep: Tensor, context: Tensor, **_: Any) -> Any:
        if not isinstance(x, Tensor):
            return [self.forward(stream, timestep, context) for stream in x]
        return torch.addcmul(x, x.flip(1), context.view(-1, *[1] * (x.ndim - 1)) + self.scale)


def create_job(case: Case, step_count: int) -> Job:
    """Return a job in which every rule acts on every model call, except for auto's first."""
    shape = case.latent_shape
    latent: dict[str, Any] = {"samples": torch.zeros(shape)}
    if case.feature == "mask":
        latent["noise_mask"] = torch.rand(1, 1, *shape[2:]).round()
    if case.feature == "nested":
        latent["samples"] = NestedTensor([latent["samples"], torch.zeros(AUDIO_SHAPE)])
    model_type, sigma_range = ("EPS", (14.6, 8.0)) if case.feature == "shapes" else ("FLOW", (0.9, 0.5))
    return Job(
        model=create_model(SyntheticNetwork(), model_type, shape[1]),
        latent=latent,
        positive=create_conditioning(0.2),
        negative=create_conditioning(0.0),
        cfg=3.0,
        sigmas=torch.linspace(*sigma_range, step_count + 1),
        sampler_name="euler_cfg_pp" if case.feature == "CFG++" else "euler",
        window=call_node("TAGWindow", start_percent=0.0, end_percent=1.0),
    )
