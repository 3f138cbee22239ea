"""Guiders, caches and other wrappers of a model call, against the analytic reference."""

import comfy.samplers
import pytest
import torch

from support import analytic, gaussian, paper
from support.graphs import (
    AUTO_VARIANTS,
    BALANCED_VARIANTS,
    STEP_VARIANTS,
    Graph,
    create_nested_graph,
    parametrize_node_variants,
    select_sampler,
)
from support.guiders import TwoOutputGuider, add_zero_init, create_guider_factory
from support.samplers import sample_first_output
from tools.host import NODES, call_node
from tools.models import create_conditioning

CFG_PATCH = "TAGCFGModelPatch"
parametrize_patches_and_samplers = pytest.mark.parametrize("node_variant", [*STEP_VARIANTS, CFG_PATCH])


def require_node(node_id, *values):
    return pytest.param(
        *values, marks=pytest.mark.skipif(node_id not in NODES, reason=f"this ComfyUI has no {node_id}")
    )


def create_dual_cfg_factory(style, positive=gaussian.positive):
    conds = {"cond1": positive, "cond2": create_conditioning(2.0), "negative": gaussian.negative}
    return lambda graph: call_node(
        "DualCFGGuider", model=graph.model, cfg_conds=2.0, cfg_cond2_negative=3.0, style=style, **conds
    )


def create_dual_model_factory(model_type):
    return lambda graph: call_node(
        "DualModelGuider", **graph.get_guider_inputs(), model_negative=gaussian.create_model(model_type)
    )


def create_ltx_factory(video_cfg, audio_cfg):
    scales = {"video_cfg": video_cfg, "audio_cfg": audio_cfg}
    return lambda graph: call_node(
        "LTXVDualCFGGuider", model=graph.model, positive=graph.positive, negative=graph.negative, **scales
    )


class SeparatePassGuider(comfy.samplers.CFGGuider):
    """Copies its prompts, runs no CFG hook, and skips the negative at cfg 1."""

    def predict_noise(self, x, timestep, model_options, seed=None):
        def predict_prompt(name):
            conds = [cond.copy() for cond in self.conds[name]]
            return comfy.samplers.calc_cond_batch(self.inner_model, [conds], x, timestep, model_options)[0]

        return (
            predict_prompt("positive")
            if self.cfg == 1
            else predict_prompt("negative").lerp(predict_prompt("positive"), self.cfg)
        )


class AudioOnlyGuider(comfy.samplers.CFGGuider):
    def predict_noise(self, x, timestep, model_options, seed=None):
        scale = torch.where(torch.arange(x.shape[-1], device=x.device) < 4 * 3 * 6 * 6, 1.0, 7.0)
        cfg_options = {"sampler_cfg_function": lambda args: args["uncond"].lerp(args["cond"], scale)}
        return super().predict_noise(x, timestep, model_options | cfg_options, seed)


GUIDERS = {
    "BasicGuider": lambda graph: call_node("BasicGuider", model=graph.model, conditioning=graph.positive),
    "CFGGuider": None,
    "DualCFGGuider": create_dual_cfg_factory("regular"),
    "DualCFGGuider nested": create_dual_cfg_factory("nested"),
    "PerpNegGuider": lambda graph: call_node(
        "PerpNegGuider", **graph.get_guider_inputs(), empty_conditioning=create_conditioning(0.5)
    ),
    "DualModelGuider": create_dual_model_factory("EPS"),
    "LTXVDualCFGGuider": create_ltx_factory(3.0, 5.0),
}


def test_every_core_guider_is_listed_here():
    guiders = {name for name, node in NODES.items() if "GUIDER" in node.RETURN_TYPES}
    assert guiders - set(GUIDERS) == {"TAGCFGGuider"}


@parametrize_patches_and_samplers
@pytest.mark.parametrize("name", [require_node(name.split()[0], name) for name in GUIDERS])
def test_core_guiders(node_variant, name):
    graph = Graph(guider=GUIDERS[name], cfg=1.0 if name == "BasicGuider" else 3.0)
    if name == "BasicGuider" and node_variant == CFG_PATCH:
        assert torch.equal(graph.add_tag(node_variant).run(), graph.run())
    else:
        analytic.assert_matches_reference(graph, node_variant)


@parametrize_patches_and_samplers
def test_guider_that_runs_no_cfg_hook(node_variant):
    analytic.assert_matches_reference(Graph(guider=create_guider_factory(SeparatePassGuider)), node_variant)


@pytest.mark.parametrize("style", ["regular", "nested"])
def test_cfg_term_uses_the_first_prompt(style):
    analytic.assert_matches_reference(
        Graph(guider=create_dual_cfg_factory(style, create_conditioning(-1.5))), CFG_PATCH, positive=-1.5
    )


@pytest.mark.parametrize(
    "guider", [create_guider_factory(AudioOnlyGuider), require_node("LTXVDualCFGGuider", create_ltx_factory(1.0, 7.0))]
)
def test_cfg_term_skips_an_unguided_stream(guider):
    graph = create_nested_graph(2).replace(guider=guider)
    analytic.assert_matches_reference(graph, CFG_PATCH, is_active=lambda step, stream: stream == 1)
    for stock_graph in (graph, graph.apply_patch("Epsilon Scaling")):
        assert torch.equal(stock_graph.add_tag(CFG_PATCH).run()[:, :432], stock_graph.run()[:, :432])


def add_predict_noise_wrapper(graph, wrapper):
    model = graph.model.clone()
    model.add_wrapper("predict_noise", wrapper)
    return graph.replace(model=model)


def disable_cfg_at_low_sigma(executor, x, sigma, model_options, seed):
    guider, cfg = executor.class_obj, executor.class_obj.cfg
    guider.cfg = cfg if sigma[0] > 0.65 else 1.0
    result = executor(x, sigma, model_options=model_options, seed=seed)
    guider.cfg = cfg
    return result


@parametrize_patches_and_samplers
@pytest.mark.parametrize("wrapper_source", ["custom", require_node("CFGOverride", "builtin")])
def test_wrapper_that_lowers_cfg_is_not_a_cache(node_variant, wrapper_source, get_reports):
    graph = Graph(gaussian.create_model("FLOW"), steps=10)
    if wrapper_source == "custom":
        graph = add_predict_noise_wrapper(
            graph.replace(guider=create_guider_factory(SeparatePassGuider)), disable_cfg_at_low_sigma
        )
    else:
        graph = graph.replace(guider=create_dual_model_factory("FLOW"))
        graph = graph.apply_patch("CFGOverride", cfg=1.0, start_percent=0.35, end_percent=1.0)
    analytic.assert_matches_reference(
        graph, node_variant, is_active=lambda step, stream: node_variant != CFG_PATCH or step < 4
    )
    (line,) = get_reports()
    expected_remark = " on 6 there was no negative prediction." if node_variant == CFG_PATCH else ""
    if node_variant in AUTO_VARIANTS:
        expected_remark = " on 2 auto had no earlier step to build on."
    assert line.partition(";")[2] == expected_remark


@pytest.mark.parametrize("node_variant", STEP_VARIANTS)
def test_step_rule_on_cache_hits(node_variant):
    base_graph = Graph(gaussian.create_model("FLOW"), steps=12)
    graph = base_graph.apply_patch("LazyCache", reuse_threshold=1.0)
    graph.run()
    assert gaussian.get_evaluation_count(graph.model) < 2 * 12
    analytic.assert_matches_reference(graph, node_variant)


@parametrize_node_variants
def test_zeroed_step_stays_zeroed(node_variant, get_reports):
    graph = add_zero_init(Graph(gaussian.create_model("FLOW")))
    analytic.assert_matches_reference(graph, node_variant, is_active=lambda step, stream: step >= 2)
    if node_variant in AUTO_VARIANTS:  # It can't continue from a zeroed step.
        assert "acted on 5 of 8 steps" in get_reports()[0]
    else:
        assert get_reports()[0].endswith("acted on 6 of 8 steps; on 2 another patch had zeroed the step.")
    for solver in ("euler", "euler_cfg_pp"):
        start = graph.replace(sigmas=graph.compute_sigmas()[:3].clamp(max=0.99), sampler=select_sampler(solver))
        assert torch.equal(start.add_tag(node_variant).run(), start.run())


@parametrize_node_variants
def test_no_positive_prediction(node_variant):
    positive = call_node("ConditioningSetTimestepRange", conditioning=gaussian.positive, start=0.99, end=1.0)
    graph = Graph(positive=positive)
    if node_variant in STEP_VARIANTS:
        paper.assert_matches(
            graph.add_tag(node_variant).run(), analytic.run_reference(graph, node_variant, positive=None), graph.run()
        )
    else:
        assert torch.equal(graph.add_tag(node_variant).run(), graph.run())


@parametrize_patches_and_samplers
def test_guider_with_multiple_outputs(node_variant, get_reports):
    graph = Graph(guider=create_guider_factory(TwoOutputGuider), sampler=comfy.samplers.KSAMPLER(sample_first_output))
    if node_variant == CFG_PATCH:
        paper.assert_matches(
            graph.add_tag(node_variant).run(), analytic.run_reference(Graph(), node_variant), graph.run()
        )
    else:
        assert torch.equal(graph.add_tag(node_variant).run(), graph.run())
        assert "did nothing: the guider gave no single prediction" in get_reports()[0]


@parametrize_node_variants
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_patch_that_changes_the_dtype(node_variant, dtype):
    graph = Graph(gaussian.create_model().clone())
    graph.model.set_model_sampler_post_cfg_function(lambda args: args["denoised"].to(dtype))
    paper.assert_matches(
        graph.add_tag(node_variant).run(), analytic.run_reference(graph, node_variant), graph.run(), 0.01
    )


class DirectModelGuider(comfy.samplers.CFGGuider):
    def predict_noise(self, x, timestep, model_options, seed=None):
        return gaussian.compute_posterior_mean(x, 1, timestep[0].item(), 2.0).float()


@pytest.mark.parametrize("node_variant", BALANCED_VARIANTS)
def test_guider_that_exposes_no_prediction(node_variant, get_reports):
    graph = Graph(guider=create_guider_factory(DirectModelGuider))
    paper.assert_matches(graph.add_tag(node_variant).run(), graph.add_reference("TAGSampler").run(), graph.run())
    assert "on 8 the guider hid its positive prediction, so guidance was not limited" in get_reports()[0]
