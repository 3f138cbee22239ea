from functools import cache
from itertools import pairwise

import comfy.samplers
import pytest
import torch

from support import analytic, gaussian, paper
from support.graphs import (
    AUTO_VARIANTS,
    BALANCED_VARIANTS,
    ETA,
    STEP_VARIANTS,
    STRENGTH,
    Graph,
    add_reference_step_rule,
    create_network_graph,
    create_noise,
    parametrize_fixed_variants,
    parametrize_node_variants,
    select_sampler,
)
from support.samplers import chain_samplers, wrap_like_detail_daemon, wrap_model_in_partial
from tools.host import call_node

# Each rule once and each way to attach, since neither depends on the other. TAGCFGGuider only calls the patch.
SAMPLER_MATRIX_VARIANTS = ["TAGSampler", "TAGModelPatch balanced", "TAGModelPatch auto", "TAGCFGModelPatch"]


@cache
def get_graph(sampler_name, steps, cfg):
    return Graph(
        sampler=select_sampler(sampler_name), latent={"samples": torch.zeros(1, 4, 16, 16)}, steps=steps, cfg=cfg
    )


def measure_effect(graph, node_variant):
    """Return the displacement at a low strength. It is relative for the step rule, which is multiplicative."""
    is_step_rule = node_variant in STEP_VARIANTS
    inputs = {"eta": 1.05} if is_step_rule else {"strength": 0.3}
    if node_variant in AUTO_VARIANTS:  # Up to 1.1, it leaves a higher-order solver's middle steps alone.
        # cfgpp_ud10_ab also supplies the first unit on its last step, and as CFG++ gets few shapes.
        inputs = {"eta": 1.25 if "ud10" in graph.sampler.sampler_function.__name__ else 1.2}
    result = graph.add_tag(node_variant, **inputs).run()
    assert result.isfinite().all()
    return paper.compute_distance(result, graph.baseline) / (graph.baseline.norm().item() if is_step_rule else 1)


@cache
def measure_euler_effect(node_variant, steps, cfg):
    return measure_effect(get_graph("euler", steps, cfg), node_variant)


@pytest.mark.parametrize("node_variant", SAMPLER_MATRIX_VARIANTS)
@pytest.mark.parametrize("sampler_name", comfy.samplers.SAMPLER_NAMES)
def test_every_sampler_is_about_as_strong_as_euler(sampler_name, node_variant, get_reports):
    steps, cfg = 16, 1.5  # CFG++ samplers require a low cfg.
    effect = measure_effect(get_graph(sampler_name, steps, cfg), node_variant)
    assert ["acted on" in line for line in get_reports()] == [True]
    # Auto gives a higher-order solver one unit less of its motion term.
    minimum_ratio = 0.2 if node_variant in AUTO_VARIANTS else 0.4
    assert minimum_ratio < effect / measure_euler_effect(node_variant, steps, cfg) < 2.5


def create_reference_euler_cfg_pp(graph, node_variant):
    """CFG++ as its paper states it, then the step rule on the state, or the CFG term at an Euler step's weight."""

    reference = graph.create_step_reference(node_variant)

    def sample(model, x, sigmas, extra_args, **_):
        for sigma, next_sigma in pairwise(sigmas):
            denoised = model(x, sigma.expand(len(x)), **extra_args)
            cond, uncond = (
                gaussian.compute_posterior_mean(x, 1, sigma.item(), prompt).float() for prompt in (1.0, 0.0)
            )
            after = denoised + (x - uncond) * next_sigma / sigma
            if node_variant in AUTO_VARIANTS:
                motion = reference.compute_motion_term(denoised, sigma)
                denoised, uncond = (
                    each + motion + reference.compute_shapes_term(x, each, sigma) for each in (denoised, uncond)
                )
                x = (denoised + (x - uncond) * next_sigma / sigma).float()
            elif node_variant in BALANCED_VARIANTS:
                unguided = cond + (x - cond) * next_sigma / sigma
                k = paper.compute_guidance_factor(denoised, cond, ETA)
                x = paper.apply_balanced_rule(x, after, unguided, ETA, k=k).float()
            elif node_variant in STEP_VARIANTS:
                x = paper.apply_step_rule(x, after, ETA).float()
            else:
                term = paper.compute_cfg_term(x, cond, uncond, "adaptive")
                x = after + (1 - next_sigma / sigma) * STRENGTH * term.float()
        return x

    return comfy.samplers.KSAMPLER(sample)


@parametrize_node_variants
@pytest.mark.parametrize("cfg", [1.0, 1.5])
def test_euler_cfg_pp_is_exact(node_variant, cfg):
    graph = Graph(sampler=select_sampler("euler_cfg_pp"), cfg=cfg, solver_name="euler_cfg_pp")
    paper.assert_matches(
        graph.add_tag(node_variant).run(),
        graph.replace(sampler=create_reference_euler_cfg_pp(graph, node_variant)).run(),
        graph.run(),
    )


def sample_along_positive(model, x, sigmas, extra_args, **_):
    """CFG++ that keeps the cfg 1 optimization, as core's cfgpp_ud10_ab does. There it is plain Euler."""
    hook_arguments = {}
    extra_args["model_options"]["sampler_post_cfg_function"] = [
        lambda args: hook_arguments.update(args) or args["denoised"]
    ]
    for sigma, next_sigma in pairwise(sigmas):
        x = model(x, sigma.expand(len(x)), **extra_args) + (x - hook_arguments["cond_denoised"]) * next_sigma / sigma
    return x


@pytest.mark.parametrize("node_variant", STEP_VARIANTS)
def test_sampler_that_steps_along_the_positive(node_variant):
    graph = Graph(sampler=comfy.samplers.KSAMPLER(sample_along_positive), cfg=1.0, steps=25, solver_name="lcm")
    paper.assert_matches(graph.add_tag(node_variant).run(), analytic.run_reference(graph, node_variant), graph.run())


@pytest.mark.skipif("cfgpp_ud10_ab" not in comfy.samplers.SAMPLER_NAMES, reason="this ComfyUI has no cfgpp_ud10_ab")
def test_builtin_sampler_that_steps_along_the_positive():
    effect = measure_effect(get_graph("cfgpp_ud10_ab", 25, 1.0), "TAGSampler")
    assert 0.7 < effect / measure_euler_effect("TAGSampler", 25, 1.0) < 1.5


@pytest.mark.parametrize(
    "patch", [{"node_variant": "TAGCFGModelPatch", "strength": 0.0}, {"node_variant": "TAGModelPatch", "eta": 1}]
)
def test_rule_ends_with_its_sampler(patch, get_reports):
    graph = Graph()
    chain = graph.replace(sampler=chain_samplers(graph.add_tag("TAGSampler").sampler, graph.sampler)).add_tag(**patch)
    expected = analytic.run_reference(graph, "TAGSampler", is_active=lambda step, stream: step < 4)
    paper.assert_matches(chain.run(), expected, graph.run())
    assert "acted on 4 of 4 steps" in get_reports()[0]


def test_wrapper_that_passes_arguments_by_position():
    graph = Graph()
    inner = graph.add_tag("TAGSampler").sampler

    def sample(model, x, sigmas, extra_args, callback, disable):
        return inner.sampler_function(model, x, sigmas, extra_args, callback, disable)

    result = graph.replace(sampler=comfy.samplers.KSAMPLER(sample)).run()
    paper.assert_matches(result, analytic.run_reference(graph, "TAGSampler"), graph.run())


def test_wrapper_that_passes_a_plain_function_as_the_model(get_reports):
    graph = Graph()
    assert torch.equal(
        graph.replace(sampler=wrap_model_in_partial(graph.add_tag("TAGSampler").sampler)).run(), graph.run()
    )
    assert "did nothing: another sampler hid the model from it. Put TAG Sampler after" in get_reports()[0]
    outside = graph.replace(sampler=wrap_model_in_partial(graph.sampler)).add_tag("TAGSampler")
    paper.assert_matches(outside.run(), analytic.run_reference(graph, "TAGSampler"), graph.run())


@parametrize_node_variants
def test_injected_noise_is_not_amplified(node_variant):
    """One ancestral step: the same change with any amount of injected noise means that none of it was amplified."""

    def compute_delta(s_noise):
        sampler = call_node("SamplerEulerAncestral", s_noise=s_noise)
        graph = Graph(sampler=sampler, sigmas=torch.tensor([5.0, 2.0]))
        return graph.add_tag(node_variant).run() - graph.run()

    assert compute_delta(0.0).norm() > 0.5
    torch.testing.assert_close(compute_delta(3.0), compute_delta(0.0), atol=1e-4, rtol=0)


def add_prediction_reference(graph, node_variant):
    if node_variant in STEP_VARIANTS:
        return graph.replace(model=add_reference_step_rule(graph, node_variant))
    return graph.add_reference(node_variant)


@parametrize_fixed_variants
def test_sampler_that_resizes_the_latent(node_variant):
    graph = Graph(sampler=call_node("SamplerLCMUpscale", scale_ratio=2.0, upscale_method="bilinear"))
    result = graph.add_tag(node_variant).run()
    assert result.shape == (2, 4, 16, 16)
    paper.assert_matches(result, add_prediction_reference(graph, node_variant).run(), graph.run())


class SamplerWithNoFunction(comfy.samplers.Sampler):
    def sample(self, guider, sigmas, extra_args, callback, noise, latent_image=None, denoise_mask=None, *_):
        x = noise * sigmas[0]
        for sigma, next_sigma in pairwise(sigmas):
            x = torch.lerp(guider(x, sigma.expand(len(x)), **extra_args), x, next_sigma / sigma)
        return x


@parametrize_node_variants
def test_sampler_with_no_sampler_function(node_variant):
    graph = Graph(sampler=SamplerWithNoFunction(), solver_name="lcm")
    paper.assert_matches(
        graph.add_tag(node_variant).run(), add_prediction_reference(graph, node_variant).run(), graph.run()
    )


@parametrize_fixed_variants
@pytest.mark.parametrize("tag_position", ["inside", "outside"])
def test_wrapping_and_being_wrapped(node_variant, tag_position, get_reports):
    inner = Graph(sampler=call_node("SamplerEulerAncestral", eta=0.4))
    outer = inner.replace(sampler=wrap_like_detail_daemon(inner.sampler))
    tag_graph = outer.add_tag(node_variant) if tag_position == "outside" else inner.add_tag(node_variant)
    if tag_position == "inside":
        tag_graph = tag_graph.replace(sampler=wrap_like_detail_daemon(tag_graph.sampler))
    paper.assert_matches(tag_graph.run(), add_prediction_reference(outer, node_variant).run(), outer.run())
    assert "acted on 8 of 8 steps" in get_reports()[0]


def test_wrapped_sampler_keeps_its_inpaint_options():
    mask = (create_noise(1, 1, 8, 8) > 0).float()
    latent = {"samples": create_noise(1, 4, 8, 8), "noise_mask": mask}
    graph = create_network_graph("sdxl", 1).replace(sampler=select_sampler("ddim"), latent=latent)
    assert not torch.equal(graph.run(), graph.replace(sampler=select_sampler("euler")).run())
    assert torch.equal(graph.add_tag("TAGSampler", eta=1.0).run(), graph.run())
