from functools import cache

import comfy.model_patcher
import comfy.samplers
import pytest
import torch
from comfy.ldm.modules.attention import optimized_attention

from support import paper
from support.graphs import (
    ETA,
    Graph,
    create_network_graph,
    create_reference_euler,
    create_window,
    parametrize_cfg_variants,
    parametrize_node_variants,
    parametrize_paper_variants,
)


def create_attention_guidance_patch(attention):
    """The pattern of SEG and SSG packs: a further model call with a perturbed attention layer, after CFG."""

    def add_guidance(args):
        options = comfy.model_patcher.set_model_options_patch_replace(
            args["model_options"].copy(), attention, "attn1", "middle", 0
        )
        (perturbed,) = comfy.samplers.calc_cond_batch(
            args["model"], [args["cond"]], args["input"], args["sigma"], options
        )
        return args["denoised"] + 3 * (args["cond_denoised"] - perturbed)

    def apply_patch(graph):
        model = graph.model.clone()
        model.set_model_sampler_post_cfg_function(add_guidance)
        return graph.replace(model=model)

    return apply_patch


def create_node_patch(node_id, **inputs):
    return lambda graph: graph.apply_patch(node_id, **inputs)


def attend_with_mean_query(q, k, v, options):
    return optimized_attention(q.mean(1, keepdim=True).expand_as(q), k, v, options["n_heads"])


def attend_with_reversed_tokens(q, k, v, options):
    return optimized_attention(q, k, v, options["n_heads"]).flip(1)


LAYERS = {"double_layers": "1", "single_layers": "", "start_percent": 0.0, "end_percent": 1.0}
PATCHES = {
    "PAG": ("sdxl", create_node_patch("PerturbedAttentionGuidance")),
    "SEG": ("sdxl", create_attention_guidance_patch(attend_with_mean_query)),
    "SSG": ("sdxl", create_attention_guidance_patch(attend_with_reversed_tokens)),
    "APG": (None, create_node_patch("APG", eta=0.0, norm_threshold=2.0, momentum=-0.3)),
    "TCFG": (None, create_node_patch("TCFG")),
    "RescaleCFG": (None, create_node_patch("RescaleCFG")),
    "CFGZeroStar": (None, create_node_patch("CFGZeroStar")),
    "CFGNorm": (None, create_node_patch("CFGNorm")),
    "SLG": ("sd3", create_node_patch("SkipLayerGuidanceDiT", **LAYERS)),
    "SLG simple": ("sd3", create_node_patch("SkipLayerGuidanceDiTSimple", **LAYERS)),
}


@cache
def get_graph(family):
    return create_network_graph(family, 1, 4 if family == "sdxl" else 16, 8, 8) if family else Graph()


@cache
def run_patched_baseline(name):
    family, patch = PATCHES[name]
    return patch(get_graph(family)).run()


@cache
def run_tag_only(family, node_variant):
    return get_graph(family).add_tag(node_variant).run()


@parametrize_node_variants
@pytest.mark.parametrize("name", PATCHES)
def test_both_effects_remain_in_either_order(node_variant, name):
    family, patch = PATCHES[name]
    graph = get_graph(family)
    before, after = patch(graph.add_tag(node_variant)).run(), patch(graph).add_tag(node_variant).run()
    assert torch.equal(before, after)
    paper.assert_matches(after, patch(graph).add_reference(node_variant).run(), run_patched_baseline(name))
    assert paper.compute_distance(after, run_tag_only(family, node_variant)) > 1e-3 * after.norm()


@parametrize_paper_variants
@pytest.mark.parametrize("cfg_variant", ["TAGCFGModelPatch", "TAGCFGGuider"])
def test_step_rule_and_cfg_rule_compose(node_variant, cfg_variant):
    graph = Graph()
    result = graph.add_tag(node_variant).add_tag(cfg_variant).run()
    assert torch.equal(result, graph.add_tag(cfg_variant).add_tag(node_variant).run())
    paper.assert_matches(result, graph.add_reference(cfg_variant).add_reference(node_variant).run(), graph.run())


STEP_NODE_PAIRS = [("TAGModelPatch", "TAGModelPatch"), ("TAGSampler", "TAGSampler"), ("TAGSampler", "TAGModelPatch")]


@pytest.mark.parametrize(("overridden_variant", "overriding_variant"), STEP_NODE_PAIRS)
def test_two_step_nodes_never_compound(overridden_variant, overriding_variant, get_reports):
    graph = Graph()
    result = graph.add_tag(overridden_variant, eta=1.5).add_tag(overriding_variant, window=create_window(0, 0.3)).run()
    early_sigmas = graph.compute_sigmas()[:3].tolist()
    expected = graph.replace(sampler=create_reference_euler(lambda sigma: ETA if sigma in early_sigmas else 1.5)).run()
    paper.assert_matches(result, expected, graph.run())
    assert sorted(get_reports()) == [
        "TAG step rule (eta 1.2, paper) acted on 3 of 8 steps.",
        "TAG step rule (eta 1.5, paper) acted on 5 of 8 steps; on 3 another node with this rule took over.",
    ]


@pytest.mark.parametrize(("first", "second"), STEP_NODE_PAIRS)
def test_disabled_node_does_not_override_another(first, second):
    graph = Graph().add_tag(first)
    assert torch.equal(graph.add_tag(second, eta=1.0).run(), graph.run())


@parametrize_cfg_variants
def test_two_cfg_nodes_never_compound(node_variant, get_reports):
    graph = Graph()
    assert torch.equal(
        graph.add_tag("TAGCFGModelPatch", strength=3.0).add_tag(node_variant).run(), graph.add_tag(node_variant).run()
    )
    assert "(strength 3, adaptive) did nothing: another node with this rule took over. Remove one" in get_reports()[1]
