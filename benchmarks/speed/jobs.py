"""One sampling job in each variant: stock, with a listing of the paper, or with a TAG node."""

import io
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from tools.host import call_node
from tools.project import ToolError

from . import baseline
from .core_rules import ETA, STRENGTH

STOCK = "stock"
ALGORITHMS = ["Algorithm 2", "Algorithm 3"]
MODES = ["auto", "paper", "balanced"]
# A TAG variant is a mode of TAGModelPatch, or the id of another node with its default inputs.
BASELINE_BY_VARIANT = {
    "auto": "Algorithm 2",
    "paper": "Algorithm 2",
    "balanced": "Algorithm 3",
    "TAGSampler": "Algorithm 2",
    "TAGCFGModelPatch": "Algorithm 3",
    "TAGCFGGuider": "Algorithm 3",
}


@dataclass(frozen=True)
class Job:
    """The inputs of SamplerCustomAdvanced that all variants share."""

    model: Any
    latent: dict[str, Any]
    positive: Any
    negative: Any
    cfg: float
    sigmas: Tensor
    sampler_name: str = "euler"
    window: Any = None

    def create_inputs(self, variant: str) -> dict[str, Any]:
        """Return the inputs for `variant`: STOCK, one of ALGORITHMS, or a key of BASELINE_BY_VARIANT."""
        model = self.model
        sampler = call_node("KSamplerSelect", sampler_name=self.sampler_name)
        create_guider = partial(call_node, "CFGGuider")
        if variant in ALGORITHMS:
            model = model.clone()
            is_cfg_pp = self.sampler_name.endswith("cfg_pp")
            model.set_model_sampler_post_cfg_function(partial(_apply_algorithm, variant, is_cfg_pp))
        elif variant in MODES:
            model = call_node("TAGModelPatch", model=model, mode=variant, window=self.window)
        elif variant == "TAGSampler":
            sampler = call_node(variant, sampler=sampler, window=self.window)
        elif variant == "TAGCFGGuider":
            create_guider = partial(call_node, variant, window=self.window)
        elif variant != STOCK:
            model = call_node(variant, model=model, window=self.window)
        return {
            "noise": call_node("RandomNoise", noise_seed=0),
            "guider": create_guider(model=model, positive=self.positive, negative=self.negative, cfg=self.cfg),
            "sampler": sampler,
            "sigmas": self.sigmas,
            "latent_image": self.latent,
        }


def _apply_algorithm(algorithm: str, is_cfg_pp: bool, args: dict[str, Any]) -> Tensor:
    """Apply a listing as a post-CFG function. Under CFG++ it must update `uncond` too, or be several times stronger."""
    x, denoised, uncond = args["input"], args["denoised"], args["uncond_denoised"]
    if algorithm == "Algorithm 2":
        if is_cfg_pp:
            uncond.copy_(baseline.apply_step_rule(x, uncond, ETA))
        return baseline.apply_step_rule(x, denoised, ETA)
    result = baseline.apply_cfg_rule(x, denoised, args["cond_denoised"], uncond, STRENGTH, args["sigma"][0].item())
    if is_cfg_pp:
        uncond.add_(result - denoised)
    return result


def compute_sigmas(model: Any, step_count: int) -> Tensor:
    return call_node("BasicScheduler", model=model, scheduler="simple", steps=step_count)


def run_sampler(inputs: dict[str, Any]) -> Any:
    return call_node("SamplerCustomAdvanced", **inputs)["samples"]


def count_active_steps(run: Callable[[], object], minimum: int = 1) -> int:
    """Call `run`, and return the number of steps on which TAG reports that it acted. Raise below `minimum`."""
    log = io.StringIO()
    handler = logging.StreamHandler(log)
    logging.root.addHandler(handler)
    try:
        run()
    finally:
        logging.root.removeHandler(handler)
    match = re.search(r"^TAG .* acted on (\d+) of", log.getvalue(), re.MULTILINE)
    if match is None or int(match[1]) < minimum:
        raise ToolError(f"TAG must act on at least {minimum} steps to be measured, but the log is:\n{log.getvalue()}")
    return int(match[1])
