"""A window in steps changes those steps and no other, however many model calls a sampler makes in each."""

import comfy.samplers
import pytest
import torch

from support.graphs import Graph, select_sampler
from tools.host import call_node


def record_step_inputs(graph):
    """Return the latent that the sampler itself reports at the start of each step."""
    latents = []

    def sample(model, x, sigmas, callback, **options):
        def record_latent(state):
            latents.append(state["x"].clone())

        return graph.sampler.sampler_function(model, x, sigmas, callback=record_latent, **options)

    graph.replace(sampler=comfy.samplers.KSAMPLER(sample)).run()
    return latents


@pytest.mark.parametrize("node_variant", ["TAGModelPatch", "TAGModelPatch auto", "TAGCFGModelPatch"])
@pytest.mark.parametrize("sampler_name", ["euler", "dpmpp_sde", "heun", "dpm_2", "dpmpp_2s_ancestral"])
def test_second_half_starts_at_step_11(node_variant, sampler_name, get_reports):
    graph = Graph(sampler=select_sampler(sampler_name), steps=20)
    window = call_node("TAGWindow", start_percent=0.5, end_percent=1.0, measure="steps of this run")
    pairs = zip(record_step_inputs(graph), record_step_inputs(graph.add_tag(node_variant, window=window)), strict=True)
    assert [torch.equal(*pair) for pair in pairs] == [True] * 11 + [False] * 9
    assert " of 20 steps" in get_reports()[0]
