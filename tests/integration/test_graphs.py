from functools import cache

import pytest
import torch
from comfy.context_windows import IndexListContextHandler

from support import analytic, gaussian, paper
from support.graphs import (
    AUTO_VARIANTS,
    BALANCED_VARIANTS,
    ETA,
    STEP_VARIANTS,
    Graph,
    assert_matches_reference,
    create_network_graph,
    create_noise,
    create_reference_euler,
    create_window,
    parametrize_fixed_variants,
    parametrize_node_variants,
    parametrize_paper_variants,
)
from tools.host import call_node

parametrize_model_patches = pytest.mark.parametrize(
    "node_variant", ["TAGModelPatch", "TAGModelPatch balanced", "TAGModelPatch auto", "TAGCFGModelPatch"]
)


@cache
def get_video_graph():
    return create_network_graph("wan_14b", 1, 16, 3, 4, 4).replace(steps=10)


def add_cache(graph, cache_node):
    return graph.apply_patch(cache_node, reuse_threshold=1.0)


@cache
def get_cached_video_graph(cache_node):
    return add_cache(get_video_graph(), cache_node)


def run_ksampler(node_id, graph, **inputs):
    settings = {"sampler_name": "euler", "scheduler": "simple", "steps": graph.steps, "latent_image": graph.latent}
    return call_node(node_id, **graph.get_guider_inputs() | settings | inputs)


@parametrize_model_patches
@pytest.mark.parametrize(
    ("node_id", "inputs"),
    [
        ("KSampler", {"seed": 1}),
        ("KSamplerAdvanced", {"noise_seed": 1, "add_noise": "enable", "return_with_leftover_noise": "disable"}),
    ],
)
def test_stock_ksamplers(node_variant, node_id, inputs):
    graph = Graph()
    result = run_ksampler(node_id, graph.add_tag(node_variant), **inputs)["samples"]
    paper.assert_matches(result, graph.add_reference(node_variant).run(), graph.run())


@pytest.mark.parametrize("node_variant", [*STEP_VARIANTS, "TAGCFGModelPatch"])
def test_sampler_custom(node_variant):
    graph = Graph()
    tag_graph = graph.add_tag(node_variant)
    inputs = {
        "sampler": tag_graph.sampler,
        "sigmas": graph.compute_sigmas(),
        "latent_image": graph.latent,
        "noise_seed": 1,
    }
    result = call_node("SamplerCustom", **tag_graph.get_guider_inputs(), **inputs)["samples"]
    paper.assert_matches(result, graph.add_reference(node_variant).run(), graph.run())


@parametrize_node_variants
def test_img2img(node_variant):
    assert_matches_reference(
        Graph(latent={"samples": create_noise(2, 4, 8, 8)}, denoise=0.8, has_init_image=True), node_variant
    )


@parametrize_node_variants
@pytest.mark.parametrize("model_type", ["EPS", "FLOW"])
@pytest.mark.parametrize("steps", [1, 2, 4])
def test_few_steps(node_variant, model_type, steps):
    graph = Graph(gaussian.create_model(model_type), steps=steps)
    if steps == 1 and node_variant in AUTO_VARIANTS:  # There is no earlier step to continue.
        assert torch.equal(graph.add_tag(node_variant).run(), graph.baseline)
    else:
        assert_matches_reference(graph, node_variant)


@parametrize_model_patches
@pytest.mark.parametrize("bounds", [(0, 0.6, 0), (0.2, 0.8, 0.7)])
def test_two_stage_run_equals_single_run(node_variant, bounds):
    stock = get_video_graph()
    graph = stock.add_tag(node_variant, window=create_window(*bounds))
    first = {"add_noise": "enable", "noise_seed": 1, "end_at_step": 5, "return_with_leftover_noise": "enable"}
    second = {"add_noise": "disable", "start_at_step": 5, "return_with_leftover_noise": "disable"}
    intermediate = run_ksampler("KSamplerAdvanced", graph, **first)
    result = run_ksampler("KSamplerAdvanced", graph, **second, latent_image=intermediate)["samples"]
    whole = graph.run()
    if node_variant in AUTO_VARIANTS:  # The second stage's first step has no earlier prediction, so it is a stock step.
        stage = graph.replace(latent=intermediate, add_noise=False)
        sigmas = graph.compute_sigmas()[5:]
        first_steps = [each.replace(sigmas=sigmas[:2]).run() for each in (stage, stage.replace(model=stock.model))]
        assert torch.equal(*first_steps)
        assert paper.compute_distance(result, whole) < paper.compute_distance(stock.baseline, whole)
    else:
        paper.assert_matches(result, whole, stock.baseline)


@parametrize_node_variants
def test_context_windows(node_variant):
    graph = Graph(gaussian.create_model("FLOW"), latent={"samples": torch.zeros(1, 4, 9, 4, 4)})
    settings = {"context_length": 4, "context_overlap": 1, "context_schedule": "standard_static", "dim": 2}
    windowed = graph.apply_patch("ContextWindowsManual", fuse_method="pyramid", **settings)
    assert not torch.equal(windowed.baseline, graph.run())
    assert_matches_reference(windowed, node_variant)


@parametrize_node_variants
@pytest.mark.parametrize("cache_node", ["EasyCache", "LazyCache"])
@pytest.mark.parametrize("cache_first", [True, False])
def test_caches(node_variant, cache_node, cache_first, caplog):
    caplog.set_level("INFO")
    # A LazyCache hit runs no hook, so only the analytic reference has its positive prediction.
    is_analytic = cache_node == "LazyCache" and node_variant in BALANCED_VARIANTS + AUTO_VARIANTS
    base_graph = Graph(gaussian.create_model("FLOW"), steps=12) if is_analytic else get_video_graph()
    cached_graph = add_cache(base_graph, cache_node) if is_analytic else get_cached_video_graph(cache_node)
    if cache_first:
        result = cached_graph.add_tag(node_variant).run()
    else:
        result = add_cache(base_graph.add_tag(node_variant), cache_node).run()
    assert "skipped" in caplog.text
    assert "skipped 0/" not in caplog.text
    assert "did nothing" not in caplog.text
    assert "not limited" not in caplog.text
    assert ("a cache repeated" in caplog.text) == (cache_node == "LazyCache" and node_variant not in STEP_VARIANTS)
    if is_analytic:
        expected = analytic.run_reference(cached_graph, node_variant)
    else:
        expected = cached_graph.add_reference(node_variant).run()
    paper.assert_matches(result, expected, cached_graph.baseline)


@parametrize_paper_variants
@pytest.mark.parametrize("shift_first", [True, False])
def test_window_uses_a_shift_node_in_either_order(node_variant, shift_first, get_reports):
    base_graph, inputs = Graph(gaussian.create_model("FLOW"), steps=10), {"window": create_window(0.2, 0.6)}
    shifted = base_graph.apply_patch("ModelSamplingSD3", shift=8.0)
    tag_graph = (
        shifted.add_tag(node_variant, **inputs)
        if shift_first
        else base_graph.add_tag(node_variant, **inputs).apply_patch("ModelSamplingSD3", shift=8.0)
    )
    # The simple scheduler puts step k at k / 10 of the schedule, so both edges lie on a step.
    window_sigmas = shifted.compute_sigmas()[2:7].tolist()
    expected = shifted.replace(sampler=create_reference_euler(lambda sigma: ETA if sigma in window_sigmas else 1.0))
    paper.assert_matches(tag_graph.run(), expected.run(), shifted.run())
    assert "acted on 5 of 10 steps" in get_reports()[0]


@parametrize_paper_variants
@pytest.mark.parametrize("model_type", ["EPS", "FLOW", "V_PREDICTION_EDM", "STABLE_CASCADE"])
def test_fade_is_a_fraction_of_the_model_schedule(node_variant, model_type):
    model = gaussian.create_model(model_type)
    weights = {0.1: 0, 0.22: 0.104, 0.25: 0.5, 0.28: 0.896, 0.4: 1, 0.55: 0.5, 0.7: 0}
    sigmas = torch.tensor([float(model.get_model_object("model_sampling").percent_to_sigma(p)) for p in weights] + [0])
    etas = dict(zip(sigmas.tolist(), (1 + (ETA - 1) * weight for weight in weights.values()), strict=False))
    graph = Graph(model, sigmas=sigmas)
    result = graph.add_tag(node_variant, window=create_window(0.2, 0.6, 0.5)).run()
    paper.assert_matches(result, graph.replace(sampler=create_reference_euler(etas.get)).run(), graph.run(), 0.01)


@parametrize_fixed_variants
def test_default_window_is_0_to_0_6(node_variant):
    graph = Graph()
    assert torch.equal(
        graph.add_tag(node_variant, window=None).run(), graph.add_tag(node_variant, window=create_window(0, 0.6)).run()
    )
    assert not torch.equal(graph.add_tag(node_variant, window=None).run(), graph.add_tag(node_variant).run())


@pytest.mark.parametrize("node_variant", ["TAGModelPatch", "TAGModelPatch auto", "TAGCFGModelPatch"])
def test_patch_adds_no_sampler_sample_wrapper_and_keeps_the_sampler(node_variant):
    """Accelerator packs check both, and disable themselves otherwise."""
    graph = Graph().add_tag(node_variant)
    seen = []

    def inspect_executor(executor, *args):
        seen.append((len(executor.wrappers), executor.class_obj))
        return executor(*args)

    graph.model.add_wrapper("sampler_sample", inspect_executor)
    graph.run()
    assert seen == [(1, graph.sampler)]


@pytest.mark.skipif(
    not hasattr(IndexListContextHandler, "sample_sequential"),
    reason="this ComfyUI has no sequential context windows",
)
@parametrize_model_patches
def test_sequential_context_windows_are_one_run(node_variant, get_reports):
    graph = Graph(gaussian.create_model("FLOW"), latent={"samples": torch.zeros(1, 4, 9, 4, 4)})
    settings = {"context_length": 4, "context_overlap": 2, "context_schedule": "standard_static", "dim": 2}
    graph = graph.apply_patch("ContextWindowsManual", fuse_method="pyramid", sequential_steps=4, **settings)
    result = graph.add_tag(node_variant).run()
    (line,) = get_reports()
    # Auto has no earlier prediction on the first two steps, nor where the windows join.
    assert f"acted on {5 if node_variant in AUTO_VARIANTS else 8} of 8 steps" in line

    # A wrapped sampler starts anew for each window, with that window's own mask and sigmas.
    if node_variant in STEP_VARIANTS:
        expected = graph.add_tag(node_variant.replace("TAGModelPatch", "TAGSampler")).run()
        paper.assert_matches(result, expected, graph.baseline)
