"""Small graphs of real nodes, and the same graphs with a reference implementation instead of a TAG node."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import comfy.samplers
import pytest
import torch
from comfy.nested_tensor import NestedTensor

from tools.host import call_node

from . import gaussian, networks, paper
from .step_references import AutoReference, BalancedReference, PaperReference, fit_auto_weights

ETA = 1.2
STRENGTH = 1.5

# A node variant is a node id, followed by the step rule's mode unless that is `paper`.
PAPER_VARIANTS = ["TAGModelPatch", "TAGSampler"]
BALANCED_VARIANTS = [f"{node_id} balanced" for node_id in PAPER_VARIANTS]
AUTO_VARIANTS = [f"{node_id} auto" for node_id in PAPER_VARIANTS]
STEP_VARIANTS = PAPER_VARIANTS + BALANCED_VARIANTS + AUTO_VARIANTS
CFG_VARIANTS = ["TAGCFGModelPatch", "TAGCFGGuider"]
NODE_VARIANTS = STEP_VARIANTS + CFG_VARIANTS
# These act on every step inside their window, and have the default window when none is connected.
FIXED_VARIANTS = PAPER_VARIANTS + BALANCED_VARIANTS + CFG_VARIANTS

parametrize_fixed_variants = pytest.mark.parametrize("node_variant", FIXED_VARIANTS)
parametrize_node_variants = pytest.mark.parametrize("node_variant", NODE_VARIANTS)
parametrize_paper_variants = pytest.mark.parametrize("node_variant", PAPER_VARIANTS)
parametrize_cfg_variants = pytest.mark.parametrize("node_variant", CFG_VARIANTS)


def get_mode(node_variant):
    return node_variant.partition(" ")[2] or "paper"


def create_window(start=0.0, end=1.0, fade=0.0):
    return call_node("TAGWindow", start_percent=start, end_percent=end, fade=fade)


def create_noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def select_sampler(sampler_name):
    return call_node("KSamplerSelect", sampler_name=sampler_name)


@dataclass(frozen=True)
class Graph:
    """The inputs of SamplerCustomAdvanced. Immutable: each editing method returns a new graph."""

    model: object = field(default_factory=gaussian.create_model)
    sampler: object = field(default_factory=lambda: select_sampler("euler"))
    latent: dict = field(default_factory=lambda: {"samples": torch.zeros(2, 4, 8, 8)})
    positive: list = field(default_factory=lambda: gaussian.positive)
    negative: list = field(default_factory=lambda: gaussian.negative)
    cfg: float = 3.0
    steps: int = 8
    denoise: float = 1.0
    sigmas: object = None
    add_noise: bool = True
    guider: object = None  # A function from the graph to its GUIDER.
    # Ground truth that the test states. Only references read it.
    has_init_image: bool = False
    solver_name: str = "euler"  # A core sampler that auto treats as it does `sampler`.

    def replace(self, **changes):
        return dataclasses.replace(self, **changes)

    def apply_patch(self, node_id, **inputs):
        return self.replace(model=call_node(node_id, model=self.model, **inputs))

    def add_tag(self, node_variant, **inputs):
        """Add a TAG node. The defaults are `ETA` or `STRENGTH`, and a window from 0 to 1."""
        node_id = node_variant.split()[0]
        is_step_rule = node_variant in STEP_VARIANTS
        defaults = {"eta": ETA, "mode": get_mode(node_variant)} if is_step_rule else {"strength": STRENGTH}
        inputs = {"window": create_window()} | defaults | inputs
        if node_id == "TAGSampler":
            return self.replace(sampler=call_node(node_id, sampler=self.sampler, **inputs))
        if node_id == "TAGCFGGuider":
            return self.replace(guider=lambda graph: call_node(node_id, **graph.get_guider_inputs(), **inputs))
        return self.apply_patch(node_id, **inputs)

    def add_reference(self, node_variant):
        """Add the reference implementation of `node_variant` to an Euler graph."""
        if node_variant in PAPER_VARIANTS:
            return self.replace(sampler=create_reference_euler())
        if node_variant in STEP_VARIANTS:
            return self.replace(model=add_reference_step_rule(self, node_variant))
        return self.replace(model=add_reference_cfg_term(self.model))

    def create_step_reference(self, node_variant):
        if node_variant in AUTO_VARIANTS:
            return AutoReference(self.fit_auto_weights())
        return BalancedReference(ETA) if node_variant in BALANCED_VARIANTS else PaperReference(ETA)

    def fit_auto_weights(self, eta=ETA):
        """Return c and g by sigma, for a plain graph with this one's schedule and cfg."""
        sampler = call_node("TAGSampler", sampler=select_sampler(self.solver_name), eta=eta)
        sampling = self.model.get_model_object("model_sampling")
        return fit_auto_weights(sampler, sampling, self.compute_sigmas().float(), self.cfg, self.has_init_image)

    def get_guider_inputs(self):
        return {"model": self.model, "positive": self.positive, "negative": self.negative, "cfg": self.cfg}

    def compute_sigmas(self):
        if self.sigmas is not None:
            return self.sigmas.clone()
        return call_node("BasicScheduler", model=self.model, scheduler="simple", steps=self.steps, denoise=self.denoise)

    def create_sampler_inputs(self):
        return {
            "noise": call_node("RandomNoise", noise_seed=1) if self.add_noise else call_node("DisableNoise"),
            "guider": self.guider(self) if self.guider else call_node("CFGGuider", **self.get_guider_inputs()),
            "sampler": self.sampler,
            "sigmas": self.compute_sigmas(),
            "latent_image": self.latent,
        }

    def run(self):
        return call_node("SamplerCustomAdvanced", **self.create_sampler_inputs())["samples"]

    @cached_property
    def baseline(self):
        """The memoized result of `run`, for a graph with no TAG node."""
        return self.run()


class NestedGraph(Graph):
    def run(self):
        return torch.cat([stream.flatten(1) for stream in super().run().unbind()], 1)


def create_nested_graph(batch_size):
    video, audio = torch.zeros(batch_size, 4, 3, 6, 6), torch.zeros(batch_size, 2, 20)
    return NestedGraph(gaussian.create_model("FLOW"), latent={"samples": NestedTensor([video, audio])})


def create_network_graph(family, *latent_shape):
    return Graph(
        networks.create_model(family),
        latent={"samples": torch.zeros(latent_shape)},
        positive=networks.create_prompt(1),
        negative=networks.create_prompt(2),
        steps=4,
    )


def assert_matches_reference(graph, node_variant, tolerance=1e-3):
    result = graph.add_tag(node_variant).run()
    paper.assert_matches(result, graph.add_reference(node_variant).run(), graph.baseline, tolerance)


def create_reference_euler(get_eta=lambda sigma: ETA):
    """Return an Euler SAMPLER that applies Algorithm 1 to the state after each step."""

    def sample(model, x, sigmas, extra_args, **_):
        for sigma, next_sigma in pairwise(sigmas):
            denoised = model(x, sigma.expand(len(x)), **extra_args)
            next_x = x + (x.double() - denoised) / sigma * (next_sigma - sigma)
            x = paper.apply_step_rule(x, next_x, get_eta(sigma.item())).to(x.dtype)
        return x

    return comfy.samplers.KSAMPLER(sample)


def add_reference_cfg_term(model, compute_term=paper.compute_cfg_term):
    def add_term(args):
        term = compute_term(args["input"], args["cond_denoised"], args["uncond_denoised"], "adaptive")
        return args["denoised"] + STRENGTH * term.to(args["denoised"].dtype)

    model = model.clone()
    model.set_model_sampler_post_cfg_function(add_term)
    return model


def add_reference_step_rule(graph, node_variant, get_weights=lambda: 1.0):
    """Return the model of `graph` with the step rule's reference as a post-CFG function."""
    reference = graph.create_step_reference(node_variant)

    def amplify_prediction(args):
        x, denoised, cond = args["input"], args["denoised"], args["cond_denoised"]
        return reference.amplify_prediction(x, denoised, cond, args["sigma"][0], get_weights()).to(denoised.dtype)

    model = graph.model.clone()
    model.set_model_sampler_post_cfg_function(amplify_prediction)
    return model
