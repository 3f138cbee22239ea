"""A run mutates no input and retains no state."""

import copy
import gc
import weakref

import comfy.model_management
import pytest
import torch

from support import gaussian
from support.graphs import Graph, parametrize_node_variants, select_sampler
from tools.host import call_node


def run_sampler(inputs, **changes):
    return call_node("SamplerCustomAdvanced", **inputs | changes)["samples"]


@parametrize_node_variants
def test_repeated_and_resized_runs_of_the_same_objects(node_variant):
    inputs = Graph(sampler=select_sampler("dpmpp_2m_cfg_pp")).add_tag(node_variant).create_sampler_inputs()
    first = run_sampler(inputs)
    run_sampler(inputs, latent_image={"samples": torch.ones(1, 4, 5, 5), "noise_mask": torch.rand(1, 1, 5, 5)})
    assert torch.equal(run_sampler(inputs), first)


@parametrize_node_variants
@pytest.mark.parametrize("error", [comfy.model_management.InterruptProcessingException, MemoryError])
def test_cancelled_or_failed_run(node_variant, error, get_reports):
    graph = Graph().add_tag(node_variant)
    inputs = graph.create_sampler_inputs()
    first, options = run_sampler(inputs), inputs["guider"].model_options

    def raise_during_run(network, _):
        if gaussian.get_evaluation_count(graph.model) > 40:
            raise error

    with graph.model.model.diffusion_model.register_forward_pre_hook(raise_during_run), pytest.raises(error):
        run_sampler(inputs)
    assert inputs["guider"].model_options is options
    assert torch.equal(run_sampler(inputs), first)
    assert len(get_reports()) == 2


@parametrize_node_variants
def test_input_model_and_sampler_are_unchanged(node_variant):
    graph = Graph(sampler=call_node("SamplerEulerAncestral"))

    def snapshot_state():
        return copy.deepcopy([graph.model.model_options, graph.model.wrappers, vars(graph.sampler)])

    stock, before = graph.run(), snapshot_state()
    graph.add_tag(node_variant).run()
    assert snapshot_state() == before
    assert torch.equal(graph.run(), stock)


@parametrize_node_variants
def test_latents_are_freed_without_garbage_collection(node_variant):
    weak_references, model = [], gaussian.create_model().clone()

    def record_weak_references(args):
        weak_references.extend(weakref.ref(args[name]) for name in ("input", "cond_denoised", "uncond_denoised"))
        return args["denoised"]

    model.set_model_sampler_post_cfg_function(record_weak_references)
    inputs = Graph(model).add_tag(node_variant).create_sampler_inputs()
    gc.disable()
    try:
        run_sampler(inputs)
        assert weak_references
        assert not any(reference() is not None for reference in weak_references)
    finally:
        gc.enable()
