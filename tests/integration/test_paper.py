"""Whole runs of the nodes against a sampler written from the paper, with no ComfyUI in it."""

import comfy.model_management
import pytest
import torch
from diffusers import DDIMScheduler

from support import gaussian, paper
from support.graphs import (
    ETA,
    PAPER_VARIANTS,
    STEP_VARIANTS,
    STRENGTH,
    Graph,
    create_noise,
    create_window,
    parametrize_cfg_variants,
    parametrize_node_variants,
    parametrize_paper_variants,
    select_sampler,
)
from tools import cifar
from tools.hub import CIFAR_MODEL, download_model

parametrize_model_types = pytest.mark.parametrize("model_type", ["EPS", "V_PREDICTION", "EDM", "FLOW"])
parametrize_solvers = pytest.mark.parametrize("solver", ["euler", "ddim"])


def run_reference_ddim(graph, flow, eta=1.0, radial=1.0, strength=0.0, scaling="fixed"):
    """DDIM on noise predictions, in the paper's variance-preserving state (or a flow model's own)."""
    sigmas = graph.compute_sigmas().double()
    signal_scales = 1 - sigmas if flow else (1 + sigmas**2).rsqrt()
    noise_scales = sigmas if flow else sigmas * signal_scales
    x = create_noise(*graph.latent["samples"].shape, seed=1).double() * (sigmas[0] if flow else 1)
    for k in range(len(sigmas) - 1):
        eps_cond, eps_uncond = (
            (x - signal_scales[k] * gaussian.compute_posterior_mean(x, signal_scales[k], noise_scales[k], prompt))
            / noise_scales[k]
            for prompt in (gaussian.POSITIVE, gaussian.NEGATIVE)
        )
        eps = eps_uncond + graph.cfg * (eps_cond - eps_uncond)
        eps = eps + strength * paper.compute_aligned_noise(x, eps_cond, eps_uncond, scaling)
        after = signal_scales[k + 1] * (x - noise_scales[k] * eps) / signal_scales[k] + noise_scales[k + 1] * eps
        # The radial scale acts on the update in ComfyUI's state, which for diffusion models is x over its signal.
        rescale = 1 if flow else signal_scales[k + 1] / signal_scales[k]
        x = paper.apply_step_rule(x if radial == 1 else x * rescale, after, eta, radial)
    return x


def create_graph(model_type, solver):
    graph = Graph(gaussian.create_model(model_type), select_sampler(solver))
    # At a flow model's sigma 1 there is no signal, and a noise prediction does not determine the sample.
    return graph.replace(sigmas=graph.compute_sigmas().clamp(max=0.99)) if model_type == "FLOW" else graph


@parametrize_model_types
@parametrize_solvers
@parametrize_paper_variants
@pytest.mark.parametrize("settings", [{"eta": ETA}, {"eta": ETA, "radial": 1.05}], ids=["eta", "radial"])
def test_step_rule(model_type, solver, node_variant, settings):
    graph, flow = create_graph(model_type, solver), model_type == "FLOW"
    expected = run_reference_ddim(graph, flow, **settings)
    paper.assert_matches(graph.add_tag(node_variant, **settings).run(), expected, run_reference_ddim(graph, flow))


@parametrize_model_types
@parametrize_solvers
@parametrize_cfg_variants
@pytest.mark.parametrize("scaling", ["fixed", "adaptive"])
def test_cfg_rule(model_type, solver, node_variant, scaling):
    graph, flow = create_graph(model_type, solver), model_type == "FLOW"
    expected = run_reference_ddim(graph, flow, strength=STRENGTH, scaling=scaling)
    paper.assert_matches(graph.add_tag(node_variant, scaling=scaling).run(), expected, run_reference_ddim(graph, flow))


@parametrize_node_variants
@pytest.mark.parametrize("solver", ["euler", "dpmpp_2m_sde", "euler_cfg_pp", "uni_pc"])
@pytest.mark.parametrize("cfg", [1.0, 3.0])
def test_disabled_equals_stock_and_enabled_adds_no_model_call(node_variant, solver, cfg):
    stock, off, on = (Graph(sampler=select_sampler(solver), cfg=cfg) for _ in range(3))
    setting = {"eta": 1.0} if node_variant in STEP_VARIANTS else {"strength": 0.0}
    assert torch.equal(off.add_tag(node_variant, **setting).run(), stock.run())
    on.add_tag(node_variant).run()
    assert (
        gaussian.get_evaluation_count(off.model)
        == gaussian.get_evaluation_count(on.model)
        == gaussian.get_evaluation_count(stock.model)
        > 0
    )


@parametrize_node_variants
def test_batch_item_equals_its_unbatched_run(node_variant):
    graph = Graph(latent={"samples": torch.zeros(3, 4, 8, 8), "batch_index": [0, 1, 2]}).add_tag(node_variant)
    unbatched = graph.replace(latent={"samples": torch.zeros(1, 4, 8, 8), "batch_index": [2]})
    torch.testing.assert_close(graph.run()[2:], unbatched.run(), atol=1e-4, rtol=0)


def test_real_model_matches_diffusers_ddim_with_the_reference_rule():
    model = cifar.load_model()
    scheduler = DDIMScheduler.from_pretrained(
        download_model(CIFAR_MODEL), clip_sample=False, timestep_spacing="trailing"
    )
    scheduler.set_timesteps(8)
    comfy.model_management.load_model_gpu(model)
    x = create_noise(1, 3, 32, 32, seed=1).to(model.load_device)
    for timestep in scheduler.timesteps:
        after = scheduler.step(model.model.diffusion_model.unet(x, timestep).sample, timestep, x).prev_sample
        x = paper.apply_step_rule(x, after, 1.15 if timestep >= 400 else 1.0).float()

    alpha_bar = scheduler.alphas_cumprod[scheduler.timesteps]
    sigmas = torch.cat([(1 / alpha_bar - 1).sqrt(), torch.zeros(1)])
    graph = Graph(model, select_sampler("ddim"), {"samples": torch.zeros(1, 3, 32, 32)}, cfg=1.0, sigmas=sigmas)
    for node_variant in PAPER_VARIANTS:
        result = graph.add_tag(node_variant, eta=1.15, window=create_window(0, 0.6)).run()
        torch.testing.assert_close(result, x.cpu(), atol=1e-4, rtol=0)
