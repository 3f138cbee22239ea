"""What auto promises about graphs, beyond the compatibility tests that all modes share."""

import pytest
import torch

from support import analytic, gaussian, paper
from support.graphs import AUTO_VARIANTS, Graph, create_network_graph, create_noise, create_window, select_sampler
from support.samplers import chain_samplers, wrap_like_detail_daemon
from tools.host import NODES, call_node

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
@parametrize_model_types
@pytest.mark.parametrize("steps", [15, 30])
def test_longer_runs_follow_the_documented_equations(node_variant, model_type, steps):
    analytic.assert_matches_reference(Graph(gaussian.create_model(model_type), steps=steps), node_variant)


@parametrize_model_types
@pytest.mark.parametrize("cfg", [1.0, 7.0])
@pytest.mark.parametrize("sampler_name", ["euler", "euler_ancestral"])
def test_change_is_proportional_to_eta_minus_1(model_type, cfg, sampler_name):
    graph = create_graph(model_type, sampler_name, cfg=cfg)
    changes = [
        paper.compute_distance(add_default_auto(graph, eta=eta).run(), graph.baseline) for eta in (1.01, 1.05, 1.1, 1.2)
    ]
    assert [change / changes[2] for change in changes] == pytest.approx([0.1, 0.5, 1, 2], rel=0.1)


@parametrize_auto_variants
@pytest.mark.parametrize("eta", [0.0, 0.9])
def test_eta_below_1_counts_as_1(node_variant, eta, get_reports):
    graph = Graph()
    assert torch.equal(add_default_auto(graph, node_variant, eta=eta).run(), graph.baseline)
    radial_only = add_default_auto(graph, node_variant, eta=eta, radial=0.98).run()
    assert all("auto counts an eta below 1 as 1" in line for line in get_reports())
    assert torch.equal(radial_only, graph.add_tag("TAGSampler", eta=1.0, radial=0.98, window=None).run())


@parametrize_model_types
@pytest.mark.parametrize(("steps", "denoise"), [(4, 1.0), (20, 1.0), (30, 0.3)])
def test_cfg_keeps_its_effect_on_any_step(model_type, steps, denoise):
    def guide_one_step(graph, guided_sigma):
        def combine_predictions(args):
            return args["uncond"].lerp(args["cond"], 3.0 if args["sigma"][0].item() == guided_sigma else 1.0)

        model = graph.model.clone()
        model.set_model_sampler_cfg_function(combine_predictions)
        return graph.replace(model=model)

    def measure_effects(graph):
        unguided = guide_one_step(graph, None).run()
        sigmas = graph.compute_sigmas()[:-1][:8].tolist()
        return torch.tensor([paper.compute_distance(guide_one_step(graph, sigma).run(), unguided) for sigma in sigmas])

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
    if denoise < 1:
        split_index += 3  # A second pass takes several steps to add its noise.
    latent = {"samples": create_noise(2, 4, 8, 8) * (denoise < 1)}
    graph = add_default_auto(
        create_graph(model_type, "euler", scheduler, denoise, latent=latent, cfg=1.0), node_variant
    )
    intermediate = {"samples": graph.replace(sigmas=graph.sigmas[: split_index + 1]).run()}
    split = graph.replace(sigmas=graph.sigmas[split_index:], latent=intermediate, add_noise=False).run()
    assert paper.compute_distance(split, graph.run()) < 0.01 * split.norm()


def test_samplers_in_a_chain_equal_one_sampler():
    graph = create_graph("EPS", cfg=1.0)
    auto_graph = add_default_auto(graph, "TAGSampler auto")
    chain = graph.replace(sampler=chain_samplers(auto_graph.sampler, auto_graph.sampler))
    paper.assert_matches(chain.run(), auto_graph.run(), graph.baseline, 0.01)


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
@pytest.mark.parametrize(("start", "end"), [(0, 0.04), (0.3, 0.5), (0.7, 1), (0.89, 1)])
def test_acts_inside_a_window_wherever_it_lies(model_type, measure, start, end):
    graph = create_graph(model_type)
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
def test_wrapper_that_shifts_sigma_keeps_the_effect(model_type, sampler_name):
    graph = create_graph(model_type, sampler_name, latent={"samples": torch.zeros(1, 4, 32, 32)})
    wrapped = graph.replace(sampler=wrap_like_detail_daemon(graph.sampler))
    outside = add_default_auto(wrapped, "TAGSampler auto").run()
    inside = graph.replace(sampler=wrap_like_detail_daemon(add_default_auto(graph, "TAGSampler auto").sampler)).run()
    paper.assert_matches(inside, outside, wrapped.baseline)
    plain_effect = paper.compute_distance(add_default_auto(graph).run(), graph.baseline)
    assert 0.25 < paper.compute_distance(outside, wrapped.baseline) / plain_effect < 1.5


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


@pytest.mark.parametrize(
    ("sampler_name", "eta", "excess"), [("euler", 1.1, "5.0%"), ("euler", 1.2, "10.0%"), ("dpmpp_2m", 1.1, "1.5%")]
)
def test_log_gives_the_noise_excess(sampler_name, eta, excess, get_reports):
    add_default_auto(create_graph("FLOW", sampler_name), eta=eta).run()
    assert get_reports()[0].endswith(f"of 20 steps, with noise excess up to {excess}.")
