"""What auto promises about graphs, beyond the compatibility tests that all modes share."""

from itertools import pairwise

import pytest
import torch
from comfy.samplers import KSAMPLER

from comfyui_tag.nodes.hooks.metrics import Outcome
from comfyui_tag.nodes.hooks.rules.auto import AutoRule
from comfyui_tag.nodes.hooks.skip_reason import SkipReason
from comfyui_tag.nodes.reports.summary import Summary
from support import analytic, gaussian, paper
from support.graphs import (
    AUTO_VARIANTS,
    Graph,
    assert_matches_reference,
    create_network_graph,
    create_noise,
    create_window,
    select_sampler,
)
from support.samplers import chain_samplers, wrap_like_detail_daemon
from support.step_references import AutoReference
from tools.host import NODES, call_node, execute_node

FEW_STEPS = SkipReason.FEW_STEPS
parametrize_auto_variants = pytest.mark.parametrize("node_variant", AUTO_VARIANTS)
parametrize_model_types = pytest.mark.parametrize("model_type", ["EPS", "FLOW"])


def add_default_auto(graph, node_variant="TAGModelPatch auto", **inputs):
    return graph.add_tag(node_variant, **{"eta": 1.1, "window": None} | inputs)


def create_graph(model_type, sampler_name="euler", scheduler="simple", denoise=1.0, **fields):
    model = gaussian.create_model(model_type)
    sigmas = call_node("BasicScheduler", model=model, scheduler=scheduler, steps=20, denoise=denoise)
    return Graph(model, select_sampler(sampler_name), sigmas=sigmas, **fields)


@pytest.mark.parametrize(("node_id", "name"), [("TAGModelPatch", "mode"), ("TAGSampler", "mode"), ("TAGSweep", "rule")])
def test_is_the_default(node_id, name):
    assert NODES[node_id].INPUT_TYPES()["required"][name][1]["default"].endswith("auto")


@parametrize_auto_variants
@pytest.mark.parametrize("sigmas", [torch.logspace(1, -1, 13), torch.tensor([10, 4, 2, 1.2, 0.8, 0.6])])
def test_euler_becomes_cores_second_order_solver(node_variant, sigmas):
    """Where no step is longer than the one before, and none ends at 0, dpmpp_2m is the same Adams-Bashforth method."""
    graph = Graph(latent={"samples": create_noise(2, 4, 8, 8)}, sigmas=sigmas)
    expected = graph.replace(sampler=select_sampler("dpmpp_2m")).run()
    paper.assert_matches(add_default_auto(graph, node_variant).run(), expected, graph.baseline)


@parametrize_auto_variants
def test_euler_converges_at_second_order_on_a_flow_model(node_variant):
    """The reference is the Gaussian model's exact probability flow, which scales each element about its mean."""
    graph = Graph(gaussian.create_model("FLOW"), cfg=1.0)
    start, end = 0.9, 0.1
    x = start * create_noise(2, 4, 8, 8, seed=1).double()
    mean, variance = gaussian.compute_moments(x, gaussian.POSITIVE)
    start_std, end_std = (((1 - sigma) ** 2 * variance + sigma**2).sqrt() for sigma in (start, end))
    expected = mean + (x - (1 - start) * mean) * end_std / start_std / (1 - end)

    def measure_error(graph, step_count):
        sigmas = torch.linspace(*torch.tensor([start, end]).logit(), step_count + 1).sigmoid()
        return paper.compute_distance(graph.replace(sigmas=sigmas).run(), expected)

    auto_graph = add_default_auto(graph, node_variant)
    assert measure_error(graph, 30) / measure_error(graph, 60) == pytest.approx(2, rel=0.1)
    assert measure_error(auto_graph, 30) / measure_error(auto_graph, 60) == pytest.approx(4, rel=0.15)


@parametrize_model_types
@pytest.mark.parametrize("cfg", [1.0, 7.0])
@pytest.mark.parametrize("sampler_name", ["euler", "euler_ancestral"])
def test_weights_are_proportional_to_eta_minus_1(model_type, cfg, sampler_name):
    graph = create_graph(model_type, cfg=cfg, solver_name=sampler_name)
    weights = {eta: torch.tensor(list(graph.fit_auto_weights(eta).values())) for eta in (0.9, 1.01, 1.05, 1.1, 1.2)}
    for eta, amount in {0.9: -1, 1.01: 0.1, 1.05: 0.5, 1.2: 2}.items():
        torch.testing.assert_close(weights[eta][:, 0], amount * weights[1.1][:, 0], atol=1e-5, rtol=0)
    torch.testing.assert_close(weights[1.05][0, 1], weights[1.1][0, 1] / 2)


@parametrize_auto_variants
def test_radial_alone_is_the_papers(node_variant):
    graph = Graph()
    radial_only = add_default_auto(graph, node_variant, eta=1.0, radial=0.98).run()
    assert torch.equal(radial_only, graph.add_tag("TAGSampler", eta=1.0, radial=0.98, window=None).run())


def test_higher_eta_adds_no_more_shapes_and_lower_eta_none():
    graph = create_graph("EPS", cfg=1.0)
    gains = {eta: [gain for _, gain in graph.fit_auto_weights(eta).values()] for eta in (0.9, 1.1, 1.5)}
    assert max(gains[1.1]) > 0.5
    assert gains[1.5] == pytest.approx(gains[1.1], abs=1e-5)
    assert gains[0.9] == pytest.approx([0] * 20, abs=1e-5)


@parametrize_model_types
@pytest.mark.parametrize(("steps", "denoise"), [(4, 1.0), (20, 1.0), (30, 0.3)])
def test_cfg_keeps_its_effect_on_any_part_of_the_run(model_type, steps, denoise):
    """Like any multistep solver, auto shifts weight between adjacent steps, so a part has several of them."""

    def guide_steps(graph, guided_sigmas):
        def combine_predictions(args):
            return args["uncond"].lerp(args["cond"], 3.0 if args["sigma"][0].item() in guided_sigmas else 1.0)

        model = graph.model.clone()
        model.set_model_sampler_cfg_function(combine_predictions)
        return graph.replace(model=model)

    def measure_effects(graph):
        unguided = guide_steps(graph, []).run()
        sigmas = graph.compute_sigmas()[:-1]
        parts = [sigmas, *sigmas.chunk(steps // 10)] if steps >= 20 else [sigmas]
        return torch.tensor([paper.compute_distance(guide_steps(graph, part).run(), unguided) for part in parts])

    latent = {"samples": create_noise(2, 4, 8, 8) * (denoise < 1)}
    graph = Graph(gaussian.create_model(model_type), latent=latent, steps=steps, denoise=denoise)
    assert (measure_effects(add_default_auto(graph)) / measure_effects(graph)).min() > 0.85


def test_pag_keeps_its_effect():
    graph = create_network_graph("sdxl", 1, 4, 8, 8).replace(cfg=1.0, steps=12)
    off, auto = (
        paper.compute_distance(each.apply_patch("PerturbedAttentionGuidance").run(), each.run())
        for each in (graph, add_default_auto(graph))
    )
    assert auto > 0.85 * off


@parametrize_auto_variants
def test_latent_that_the_model_ignores_changes_nothing(node_variant):
    """Edit and image-to-video graphs give a flow model an encoded image, which it multiplies by 0."""
    graph = add_default_auto(create_graph("FLOW"), node_variant)
    assert torch.equal(graph.replace(latent={"samples": create_noise(2, 4, 8, 8)}).run(), graph.run())


@parametrize_auto_variants
@parametrize_model_types
@pytest.mark.parametrize("sampler_name", ["euler", "euler_ancestral"])
def test_batch_items_are_independent(node_variant, model_type, sampler_name):
    graph = add_default_auto(create_graph(model_type, sampler_name), node_variant)
    images = create_noise(2, 4, 8, 8)
    mixed = graph.replace(latent={"samples": torch.stack([0 * images[0], images[1]])}).run()
    torch.testing.assert_close(mixed[0], graph.run()[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(mixed[1], graph.replace(latent={"samples": images}).run()[1], atol=1e-4, rtol=0)


@parametrize_auto_variants
@pytest.mark.parametrize("split_index", [2, 5, 10])
@pytest.mark.parametrize(
    ("model_type", "scheduler", "denoise"),
    [
        ("EPS", "karras", 1.0),
        ("EPS", "exponential", 1.0),
        ("EPS", "simple", 0.6),
        ("FLOW", "linear_quadratic", 1.0),
        ("FLOW", "beta", 1.0),
    ],
)
def test_split_run_is_within_1_percent_of_the_whole(node_variant, model_type, scheduler, denoise, split_index):
    latent = {"samples": create_noise(2, 4, 8, 8) * (denoise < 1)}
    graph = add_default_auto(
        create_graph(model_type, "euler", scheduler, denoise, latent=latent, cfg=4.0), node_variant
    )
    intermediate = {"samples": graph.replace(sigmas=graph.sigmas[: split_index + 1]).run()}
    split = graph.replace(sigmas=graph.sigmas[split_index:], latent=intermediate, add_noise=False).run()
    assert paper.compute_distance(split, graph.run()) < 0.01 * split.norm()


def test_samplers_in_a_chain_equal_one_sampler():
    graph = create_graph("EPS", cfg=1.0)
    auto_graph = add_default_auto(graph, "TAGSampler auto")
    chain = graph.replace(sampler=chain_samplers(auto_graph.sampler, auto_graph.sampler))
    # The second sampler's first step has no earlier prediction, so the reference leaves out its motion too.
    weights = graph.fit_auto_weights(eta=1.1)
    weights[graph.sigmas[4].item()][0] = 0
    reference = AutoReference(weights)
    model = graph.model.clone()
    model.set_model_sampler_post_cfg_function(
        lambda args: reference.amplify_prediction(args["input"], args["denoised"], None, args["sigma"][0]).float()
    )
    paper.assert_matches(chain.run(), graph.replace(model=model).run(), graph.baseline, 0.01)


@parametrize_auto_variants
@parametrize_model_types
def test_unsampling_and_resampling_returns_the_contrast(node_variant, model_type):
    stock = create_graph(model_type, cfg=1.0)
    source = stock.baseline
    sigmas = call_node("BasicScheduler", model=stock.model, scheduler="simple", steps=50)[model_type == "FLOW" :]
    graph = add_default_auto(stock, node_variant).replace(add_noise=False)
    inverted = graph.replace(sigmas=call_node("FlipSigmas", sigmas=sigmas), latent={"samples": source}).run()
    result = graph.replace(sigmas=sigmas, latent={"samples": inverted}).run()
    assert result.std().item() == pytest.approx(source.std().item(), rel=0.04)


@parametrize_model_types
@pytest.mark.parametrize("measure", ["noise schedule", "steps of this run"])
@pytest.mark.parametrize(("start", "end"), [(0, 0.08), (0.3, 0.5), (0.7, 1), (0.9, 1), (0.94, 1)])
def test_acts_inside_a_window_wherever_it_lies(model_type, measure, start, end):
    graph = create_graph(model_type, cfg=1.0)
    window = call_node("TAGWindow", start_percent=start, end_percent=end, measure=measure)
    auto_graph = add_default_auto(graph, window=window)
    assert not torch.allclose(auto_graph.run(), graph.baseline, atol=1e-4)
    if measure == "noise schedule" and start:
        before_window = graph.sigmas[: int(start * 20) + 1]
        assert torch.equal(auto_graph.replace(sigmas=before_window).run(), graph.replace(sigmas=before_window).run())


def test_two_auto_nodes_never_compound():
    graph = add_default_auto(create_graph("FLOW"), "TAGSampler auto")
    assert torch.equal(add_default_auto(graph).run(), graph.run())


@parametrize_model_types
@pytest.mark.parametrize("sampler_name", ["euler", "euler_ancestral"])
def test_wrapper_that_shifts_sigma_keeps_the_effect(model_type, sampler_name, get_reports):
    graph = create_graph(model_type, sampler_name, latent={"samples": torch.zeros(1, 4, 32, 32)})
    wrapped = graph.replace(sampler=wrap_like_detail_daemon(graph.sampler))
    inside = graph.replace(sampler=wrap_like_detail_daemon(add_default_auto(graph, "TAGSampler auto").sampler)).run()
    plain_effect = paper.compute_distance(add_default_auto(graph).run(), graph.baseline)
    assert 0.8 < paper.compute_distance(inside, wrapped.baseline) / plain_effect < 1.25
    add_default_auto(wrapped, "TAGSampler auto").run()
    assert "auto doesn't know this sampler. Raise eta above 1.1" in get_reports()[-1]


@parametrize_auto_variants
def test_sampler_that_resizes_the_latent(node_variant):
    graph = Graph(sampler=call_node("SamplerLCMUpscale", scale_ratio=2.0, upscale_method="bilinear"))
    change = add_default_auto(graph, node_variant).run() - graph.baseline
    assert 0.001 < change.norm() / graph.baseline.norm() < 0.1


@parametrize_auto_variants
def test_empty_mask_is_reported(node_variant, get_reports):
    graph = Graph(latent={"samples": create_noise(2, 4, 8, 8), "noise_mask": torch.zeros(1, 1, 8, 8)})
    assert torch.equal(graph.add_tag(node_variant, window=create_window()).run(), graph.baseline)
    assert "did nothing: the mask was empty." in get_reports()[0]


@pytest.mark.parametrize("sampler_name", ["euler_ancestral", "dpmpp_2m"])
@pytest.mark.parametrize("mask", [torch.full((1, 1, 8, 8), 0.99), (create_noise(1, 1, 8, 8) > 1.5).float()])
def test_small_or_nearly_full_mask_keeps_the_strength(sampler_name, mask):
    latent = {"samples": create_noise(2, 4, 8, 8), "noise_mask": mask}
    graph = create_graph("FLOW", sampler_name, latent=latent, solver_name=sampler_name)
    assert_matches_reference(graph, "TAGModelPatch auto")


def test_half_mask_under_differential_diffusion_is_not_reported_as_empty(get_reports):
    latent = {"samples": create_noise(2, 4, 8, 8), "noise_mask": torch.full((1, 1, 8, 8), 0.5)}
    add_default_auto(create_graph("FLOW", latent=latent).apply_patch("DifferentialDiffusion")).run()
    assert "acted on 10 of 20 steps" in get_reports()[0]


def test_first_stages_denoised_output_holds_no_added_noise():
    """The distance from the finished image is what an upscaler of that output would see as noise."""
    graph = Graph(gaussian.create_model("FLOW"), cfg=1.0).apply_patch("ModelSamplingSD3", shift=12.0)
    stage = graph.replace(sigmas=graph.compute_sigmas()[:5])
    off, auto = (
        execute_node("SamplerCustomAdvanced", **each.create_sampler_inputs())[1]["samples"]
        for each in (stage, add_default_auto(stage))
    )
    assert 0 < paper.compute_distance(auto, off) < 0.03 * off.norm()


def test_img2img_through_add_noise_gets_no_shapes():
    graph = create_graph("EPS", denoise=0.9, latent={"samples": create_noise(2, 4, 8, 8)})
    noise = call_node("RandomNoise", noise_seed=1)
    noisy = call_node("AddNoise", model=graph.model, noise=noise, sigmas=graph.sigmas, latent_image=graph.latent)
    result = add_default_auto(graph.replace(latent=noisy, add_noise=False)).run()
    paper.assert_matches(result, add_default_auto(graph).run(), graph.baseline)


def test_sigmas_that_uni_pc_has_edited_give_the_same_result():
    inputs = add_default_auto(create_graph("EPS", "uni_pc")).create_sampler_inputs()
    first, second = (call_node("SamplerCustomAdvanced", **inputs)["samples"] for _ in range(2))
    assert torch.equal(first, second)


def test_sampler_that_edits_its_prediction_in_place():
    def sample(model, x, sigmas, extra_args, **_):
        for sigma, next_sigma in pairwise(sigmas):
            x = model(x, sigma.expand(len(x)), **extra_args).lerp_(x, next_sigma / sigma)
        return x

    analytic.assert_matches_reference(Graph(sampler=KSAMPLER(sample), solver_name="lcm"), "TAGModelPatch auto")


@pytest.mark.parametrize(
    ("sampler_name", "steps", "cfg", "window_bounds", "expected_text"),
    [
        ("euler", 20, 1.0, None, "19 of 20 steps."),
        ("euler", 8, 3.0, None, "6 of 8 steps."),
        ("euler", 16, 1.0, None, "15 of 16 steps."),
        ("euler", 8, 1.0, None, f"6 of 8 steps; on 6 {FEW_STEPS.cause}. {FEW_STEPS.remedy}"),
        (
            "dpmpp_2m",
            20,
            1.0,
            None,
            "1 of 20 steps; on 17 this sampler already keeps the detail. Raise eta above 1.1 for more detail.",
        ),
        (
            "euler",
            20,
            1.0,
            (0, 0.5),
            "10 of 20 steps; on 9 the step lay outside its window; on 1 auto had no earlier step to build on.",
        ),
    ],
)
def test_log_explains_a_weak_effect(sampler_name, steps, cfg, window_bounds, expected_text, get_reports):
    graph = Graph(gaussian.create_model("FLOW"), select_sampler(sampler_name), steps=steps, cfg=cfg)
    add_default_auto(graph, window=window_bounds and create_window(*window_bounds)).run()
    assert get_reports() == [f"TAG step rule (eta 1.1, auto) acted on {expected_text}"]


def test_log_explains_a_sampler_that_runs_one_step_at_a_time():
    """As regional samplers do. A server merges such runs into one report."""
    rule = AutoRule(eta=1.1, window=None, node_id=None)
    steps = [Outcome(change=0.1)] * 2 + [Outcome(SkipReason.FIRST_STEP)] * 18
    assert Summary(rule, "steps", steps).text.endswith("2 of 20 steps; on 18 auto had no earlier step to build on.")


def test_two_step_stage_of_a_distilled_model_gets_no_warning(get_reports, caplog):
    graph = Graph(gaussian.create_model("FLOW"), cfg=1.0, steps=4).apply_patch("ModelSamplingSD3", shift=5.0)
    graph = graph.replace(sigmas=graph.compute_sigmas()[:3])
    assert torch.equal(add_default_auto(graph).run(), graph.baseline)
    assert "did nothing: auto had no earlier step" in get_reports()[0]
    assert "WARNING" not in {record.levelname for record in caplog.records}
