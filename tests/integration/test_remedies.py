"""Following the remedy that a warning offers makes the warning go, and the node act."""

import comfy.model_base
import comfy.samplers
import pytest
import torch

from comfyui_tag.nodes.hooks.skip_reason import SkipReason
from support import gaussian
from support.graphs import Graph, create_noise, create_window, select_sampler
from support.guiders import PredictNoiseBypassGuider, TwoOutputGuider, add_zero_init, create_guider_factory
from support.samplers import sample_first_output, wrap_model_in_partial
from tools.host import call_node

PAPER = "TAGModelPatch"
AUTO = "TAGModelPatch auto"
CFG = "TAGCFGModelPatch"
# For each reason, a function that yields a graph with that warning, and then one graph for each remedy.
SCENARIOS = {}


def register_scenario(reason):
    return lambda create_graphs: SCENARIOS.setdefault(reason, create_graphs)


@register_scenario(SkipReason.FIRST_STEP)
def create_first_step_graphs():
    graph = Graph(gaussian.create_model("FLOW"))
    window = create_window(0, 0.1)
    yield graph.add_tag(AUTO, window=window)
    yield graph.replace(steps=30).add_tag(AUTO, window=window)
    yield graph.add_tag(AUTO, window=create_window(0, 0.5))


def create_first_stage(sampler):
    graph = Graph(gaussian.create_model("FLOW"), sampler, steps=20)
    return graph.replace(sigmas=graph.compute_sigmas()[:11])


@register_scenario(SkipReason.ACCURATE_SAMPLER)
def create_accurate_sampler_graphs():
    yield create_first_stage(select_sampler("dpmpp_2m")).add_tag(AUTO, eta=1.1)
    yield create_first_stage(select_sampler("dpmpp_2m")).add_tag(AUTO, eta=1.15)


@register_scenario(SkipReason.UNKNOWN_SAMPLER)
def create_unknown_sampler_graphs():
    graph = create_first_stage(wrap_model_in_partial(select_sampler("euler")))
    yield graph.add_tag(AUTO, eta=1.1)
    yield graph.add_tag(AUTO, eta=1.15)
    yield create_first_stage(select_sampler("euler")).add_tag(AUTO, eta=1.1)


@register_scenario(SkipReason.NO_NOISE)
def create_noiseless_graphs():
    if "IMG_TO_IMG_FLOW" not in comfy.model_base.ModelType.__members__:
        pytest.skip("this ComfyUI has no model type without noise")
    graph = Graph(gaussian.create_model("IMG_TO_IMG_FLOW"), latent={"samples": create_noise(2, 4, 8, 8)})
    yield graph.add_tag(AUTO)
    yield graph.add_tag(PAPER)


@register_scenario(SkipReason.OVERRIDDEN)
def create_overridden_graphs():
    yield Graph().add_tag(AUTO).add_tag(PAPER)
    yield Graph().add_tag(AUTO)
    yield Graph().add_tag(AUTO, window=create_window(0.5, 1)).add_tag(PAPER, window=create_window(0, 0.4))


@register_scenario(SkipReason.CACHED)
def create_cached_graphs():
    graph = Graph(gaussian.create_model("FLOW"), steps=20).add_tag(CFG, window=create_window(0.5, 0.6))
    yield graph.apply_patch("LazyCache", reuse_threshold=1000.0)
    yield graph


@register_scenario(SkipReason.MULTIPLE_PREDICTIONS)
def create_multiple_prediction_graphs():
    graph = Graph(guider=create_guider_factory(TwoOutputGuider), sampler=comfy.samplers.KSAMPLER(sample_first_output))
    yield graph.add_tag(AUTO)
    yield Graph(latent={"samples": graph.run()}, denoise=0.4).add_tag(AUTO)


@register_scenario(SkipReason.NOT_FINITE)
def create_overflowing_graphs():
    graph = Graph().add_tag(AUTO)
    with graph.model.model.diffusion_model.register_forward_hook(lambda _, __, output: (output * 1e6).half() / 1e6):
        yield graph
    yield graph


@register_scenario(SkipReason.EMPTY_MASK)
def create_masked_graphs():
    for mask_value in (0.0, 1.0):
        latent = {"samples": create_noise(2, 4, 8, 8), "noise_mask": torch.full((1, 1, 8, 8), mask_value)}
        yield Graph(latent=latent).add_tag(AUTO)


@register_scenario(SkipReason.ZEROED)
def create_zeroed_graphs():
    graph = Graph(gaussian.create_model("FLOW")).add_tag(PAPER, window=create_window(0, 0.15))
    yield add_zero_init(graph)
    yield graph


@register_scenario(SkipReason.NO_POSITIVE)
def create_late_positive_graphs():
    for start in (0.99, 0.0):
        positive = call_node("ConditioningSetTimestepRange", conditioning=gaussian.positive, start=start, end=1.0)
        yield Graph(positive=positive).add_tag(CFG)


@register_scenario(SkipReason.NO_NEGATIVE)
def create_no_negative_graphs():
    yield Graph(cfg=1.0).add_tag(CFG)
    yield Graph(cfg=1.5).add_tag(CFG)
    yield Graph(cfg=1.0).add_tag(AUTO)


@register_scenario(SkipReason.UNGUIDED)
def create_unguided_graphs():
    graph = Graph(negative=gaussian.positive)
    yield graph.add_tag(CFG)
    yield Graph().add_tag(CFG)
    yield graph.add_tag(AUTO)


@register_scenario(SkipReason.NO_CHANGE)
def create_equal_prompt_graphs():
    graph = Graph(sampler=select_sampler("euler_cfg_pp")).add_tag(CFG)
    yield graph.replace(negative=gaussian.positive)
    yield graph


@register_scenario(SkipReason.HOOKS_BYPASSED)
def create_bypassing_graphs():
    yield Graph(guider=create_guider_factory(PredictNoiseBypassGuider)).add_tag(AUTO)
    yield Graph().add_tag(AUTO)


@register_scenario(SkipReason.MODEL_HIDDEN)
def create_hidden_model_graphs():
    yield Graph(sampler=wrap_model_in_partial(Graph().add_tag("TAGSampler auto").sampler))
    graph = Graph(sampler=wrap_model_in_partial(select_sampler("euler")))
    yield graph.add_tag("TAGSampler auto")
    yield graph.add_tag(AUTO)


@register_scenario(SkipReason.NO_STEPS)
def create_empty_schedule_graphs():
    yield Graph(sigmas=torch.tensor([1.0])).add_tag(AUTO)
    yield Graph(denoise=0.5).add_tag(AUTO)


@register_scenario(SkipReason.WINDOW_BEFORE_RUN)
def create_early_window_graphs():
    yield Graph(denoise=0.3).add_tag(AUTO, window=create_window(0, 0.6))
    yield Graph(denoise=0.3).add_tag(AUTO, window=create_window(0, 0.9))


@register_scenario(SkipReason.WINDOW_AFTER_RUN)
def create_late_window_graphs():
    graph = Graph(sigmas=torch.tensor([14.0, 8.0, 5.0]))
    yield graph.add_tag(AUTO, window=create_window(0.5, 1))
    yield graph.add_tag(AUTO, window=create_window(0.05, 1))


@register_scenario(SkipReason.WINDOW_BETWEEN_STEPS)
def create_narrow_window_graphs():
    graph = Graph(gaussian.create_model("FLOW"), steps=4)
    yield graph.add_tag(PAPER, window=create_window(0.25, 0.5, fade=1.0))
    yield graph.add_tag(PAPER, window=create_window(0.2, 0.5, fade=1.0))
    yield graph.add_tag(PAPER, window=create_window(0.25, 0.5))
    yield graph.replace(steps=8).add_tag(PAPER, window=create_window(0.25, 0.5, fade=1.0))


# FEW_STEPS only weakens a step, so it is never a warning. test_auto.py follows its remedies.
WARNING_REASONS = [reason for reason in SkipReason if reason.remedy and reason is not SkipReason.FEW_STEPS]


@pytest.mark.parametrize("reason", WARNING_REASONS, ids=lambda reason: reason.code)
def test_remedy_removes_the_warning(reason, get_reports, caplog):
    graphs = SCENARIOS[reason]()
    next(graphs).run()
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert reason.cause.partition("{")[0] in warning
    assert warning.endswith(reason.remedy)

    remedy_count = 0
    for graph in graphs:
        caplog.clear()
        graph.run()
        assert {"acted on" in line for line in get_reports()} == {True}
        remedy_count += 1
    assert remedy_count
