import re

import comfy.samplers
import pytest
import torch

from support import analytic, gaussian, paper
from support.graphs import (
    STEP_VARIANTS,
    Graph,
    create_noise,
    create_window,
    get_mode,
    parametrize_fixed_variants,
    parametrize_node_variants,
    select_sampler,
)
from support.guiders import PredictNoiseBypassGuider, create_guider_factory
from tools.host import call_node


@parametrize_fixed_variants
@pytest.mark.parametrize("solver", ["euler", "heun", "dpm_2", "dpmpp_sde", "uni_pc", "euler_cfg_pp"])
def test_one_line_that_counts_steps_and_not_model_calls(node_variant, solver, get_reports):
    Graph(sampler=select_sampler(solver), steps=20).add_tag(node_variant, window=None).run()
    rule = (
        f"step rule (eta 1.2, {get_mode(node_variant)})"
        if node_variant in STEP_VARIANTS
        else "CFG rule (strength 1.5, adaptive)"
    )
    # The steps start at timesteps 999, 949, ..., and the default window ends at 400.
    assert get_reports() == [f"TAG {rule} acted on 12 of 20 steps."]


@parametrize_node_variants
@pytest.mark.parametrize(
    ("changes", "bounds", "expected_text"),
    [
        ({"denoise": 0.3}, (0, 0.6), "its window, 0 to 0.6, ends before this run starts, at 0.69. Raise end_percent"),
        (
            {"sigmas": torch.tensor([14.0, 8.0, 5.0])},
            (0.5, 1),
            "starts after this run's last step, at 0.11. Lower start_percent",
        ),
        ({"steps": 2}, (0.2, 0.3), "falls between two steps. Widen it"),
        ({"sigmas": torch.tensor([1.0])}, (0, 1), "the run has no steps"),
    ],
)
def test_reports_the_skip_reason(node_variant, changes, bounds, expected_text, get_reports, caplog):
    graph = Graph(**changes)
    assert torch.equal(graph.add_tag(node_variant, window=create_window(*bounds)).run(), graph.run())
    (line,) = get_reports()
    assert expected_text in line
    assert [record.levelname for record in caplog.records if record.message == line] == ["WARNING"]


class SamplerBypassGuider(comfy.samplers.CFGGuider):
    def inner_sample(self, noise, *args, **kwargs):
        return noise


@pytest.mark.parametrize(
    ("node_variant", "guider_class"),
    [
        ("TAGSampler", PredictNoiseBypassGuider),
        ("TAGModelPatch", PredictNoiseBypassGuider),
        ("TAGCFGModelPatch", PredictNoiseBypassGuider),
        ("TAGModelPatch", SamplerBypassGuider),
    ],
)
def test_guider_that_bypasses_the_hooks(node_variant, guider_class, get_reports):
    Graph(guider=create_guider_factory(guider_class)).add_tag(node_variant).run()
    (line,) = get_reports()
    assert line.endswith("did nothing: this guider or sampler bypasses ComfyUI's hooks. Use a core one.")


def get_log_levels(caplog):
    return [record.levelname for record in caplog.records if record.message.startswith("TAG ")]


@parametrize_fixed_variants
@pytest.mark.parametrize(("scheduler", "start"), [("simple", 0.69), ("karras", 0.915)])
def test_second_pass_with_no_window_is_skipped_at_info_level(node_variant, scheduler, start, get_reports, caplog):
    graph = Graph(latent={"samples": create_noise(2, 4, 8, 8)})
    graph = graph.replace(
        sigmas=call_node("BasicScheduler", model=graph.model, scheduler=scheduler, steps=8, denoise=0.3)
    )
    assert torch.equal(graph.add_tag(node_variant, window=None).run(), graph.run())
    reported_start = re.search(r"this pass starts at (.*), so it is left as it is", get_reports()[0])[1]
    assert float(reported_start) == pytest.approx(start, abs=0.006)
    assert get_log_levels(caplog) == ["INFO"]
    sampling = graph.model.get_model_object("model_sampling")
    assert 1 - sampling.timestep(graph.sigmas[0]) / 999 == pytest.approx(start, abs=0.003)


@parametrize_fixed_variants
@pytest.mark.parametrize("mask_value", [0.0, 0.3])
def test_mask_that_is_empty_inside_the_window(node_variant, mask_value, get_reports):
    graph = Graph(
        latent={"samples": create_noise(2, 4, 8, 8), "noise_mask": torch.full((1, 1, 8, 8), mask_value)}, steps=20
    )
    graph = graph.apply_patch("DifferentialDiffusion") if mask_value else graph
    assert torch.equal(graph.add_tag(node_variant, window=None).run(), graph.run())
    assert "did nothing: the mask was empty." in get_reports()[0]


@parametrize_node_variants
def test_model_that_returns_nan(node_variant, get_reports):
    graph = Graph()
    graph.model.model.diffusion_model.register_forward_hook(lambda _, __, output: output * torch.nan)
    graph.add_tag(node_variant).run()
    assert "did nothing: the model gave NaN or infinity." in get_reports()[0]


def create_sigma_scaling_sampler(factor):
    """Multiply sigma by `factor` in the middle of the run, as Detail Daemon does."""

    def sample(model, x, sigmas, **options):
        def predict_at_scaled_sigma(x, sigma, **extra_args):
            return model(x, sigma * (factor if 2 < sigma[0] < 8 else 1), **extra_args)

        return select_sampler("euler").sampler_function(predict_at_scaled_sigma, x, sigmas, **options)

    return comfy.samplers.KSAMPLER(sample)


@pytest.mark.parametrize("node_variant", ["TAGModelPatch", "TAGSampler", "TAGCFGModelPatch"])
def test_counts_with_irregular_sigmas(node_variant, get_reports):
    for factor in (0.95, 1.05):
        Graph(sampler=create_sigma_scaling_sampler(factor), steps=20).add_tag(node_variant, window=None).run()
    flipped = Graph(sampler=select_sampler("heun"), steps=10)
    flipped.replace(sigmas=call_node("FlipSigmas", sigmas=flipped.compute_sigmas())).add_tag(
        node_variant, window=None
    ).run()
    adaptive = Graph(sampler=select_sampler("dpm_adaptive"), latent={"samples": torch.zeros(1, 4, 8, 8)})
    adaptive.add_tag(node_variant).run()
    calls = gaussian.get_evaluation_count(adaptive.model) // 2
    counts = ["12 of 20 steps.", "12 of 20 steps.", "6 of 10 steps.", f"{calls} of {calls} model calls."]
    assert [line.partition("acted on ")[2] for line in get_reports()] == counts


@pytest.mark.parametrize("node_variant", ["TAGModelPatch", "TAGSampler", "TAGCFGGuider"])
def test_window_as_a_fraction_of_the_step_count(node_variant, get_reports):
    graph = Graph(latent={"samples": create_noise(2, 4, 8, 8)}, denoise=0.3, steps=10)
    window = call_node("TAGWindow", start_percent=0.2, end_percent=0.7, measure="steps of this run")
    expected = analytic.run_reference(graph, node_variant, is_active=lambda step, stream: 2 <= step < 7)
    paper.assert_matches(graph.add_tag(node_variant, window=window).run(), expected, graph.run())
    assert "acted on 5 of 10 steps" in get_reports()[0]
