"""The CFG rule where the negative prediction is missing, partial or redundant."""

import pytest
import torch

from support import analytic, gaussian, paper
from support.graphs import Graph, add_reference_cfg_term, create_window, parametrize_cfg_variants, select_sampler
from support.operators import count_operators
from tools.host import NODES, call_node


def create_ranged_negative(start, end):
    return call_node("ConditioningSetTimestepRange", conditioning=gaussian.negative, start=start, end=end)


MISSING_NEGATIVE_GRAPHS = {
    "cfg 1": lambda: Graph(cfg=1.0),
    "an empty list": lambda: Graph(negative=[]),
    "outside its timestep range": lambda: Graph(negative=create_ranged_negative(0.99, 1.0)),
    "strength 0": lambda: Graph(
        negative=call_node("ConditioningSetAreaStrength", conditioning=gaussian.negative, strength=0.0)
    ),
}


@parametrize_cfg_variants
@pytest.mark.parametrize("cause", MISSING_NEGATIVE_GRAPHS)
def test_missing_negative_gives_the_stock_result(node_variant, cause, get_reports):
    graph = MISSING_NEGATIVE_GRAPHS[cause]()
    assert torch.equal(graph.add_tag(node_variant).run(), graph.run())
    assert "did nothing: there was no negative prediction. Use cfg above 1" in get_reports()[0]


@parametrize_cfg_variants
def test_adds_no_operator_at_cfg_1(node_variant):
    graph = Graph(cfg=1.0)
    graph.run()  # Loads the model.
    assert count_operators(graph.add_tag(node_variant).run) == count_operators(
        graph.add_tag(node_variant, strength=0.0).run
    )


@parametrize_cfg_variants
def test_missing_negative_is_detected_under_a_pre_cfg_patch(node_variant):
    graph = MISSING_NEGATIVE_GRAPHS["outside its timestep range"]().apply_patch("TCFG")
    assert torch.equal(graph.add_tag(node_variant).run(), graph.run())


@parametrize_cfg_variants
def test_boundary_step_of_the_negative_range(node_variant, get_reports):
    graph = Graph(gaussian.create_model("FLOW"), negative=create_ranged_negative(0.0, 0.1), steps=20)
    graph.run()
    assert gaussian.get_evaluation_count(graph.model) == 2 * (20 + 3)  # For a batch of two.
    analytic.assert_matches_reference(graph, node_variant, is_active=lambda step, stream: step < 3)
    assert "acted on 3 of 20 steps" in get_reports()[0]


@pytest.mark.parametrize("solver", ["euler", "euler_cfg_pp"])
def test_basic_guider(solver, get_reports):
    graph = Graph(
        sampler=select_sampler(solver),
        guider=lambda graph: call_node("BasicGuider", model=graph.model, conditioning=graph.positive),
    )
    assert torch.equal(graph.add_tag("TAGCFGModelPatch").run(), graph.run())
    assert "there was no negative prediction" in get_reports()[0]


@parametrize_cfg_variants
def test_another_pack_skips_the_negative_pass(node_variant, get_reports):
    model = gaussian.create_model().clone()
    model.set_model_sampler_pre_cfg_function(lambda args: [args["conds_out"][0], 0 * args["conds_out"][1]])
    graph = Graph(model)
    assert torch.equal(graph.add_tag(node_variant).run(), graph.run())
    assert "did nothing: there was no negative prediction" in get_reports()[0]


@parametrize_cfg_variants
def test_negative_that_ends_early(node_variant, get_reports):
    graph = Graph(negative=create_ranged_negative(0.0, 0.3))
    assert torch.equal(
        graph.add_tag(node_variant).run(), graph.add_tag(node_variant, window=create_window(0, 0.3)).run()
    )
    assert "acted on 3 of 8 steps; on 5 there was no negative prediction." in get_reports()[0]


@parametrize_cfg_variants
def test_masked_negative(node_variant):
    left_mask = (torch.arange(8) < 4).float().expand(1, 8, 8)
    graph = Graph(
        negative=call_node(
            "ConditioningSetMask", conditioning=gaussian.negative, mask=left_mask, set_cond_area="default"
        )
    )
    expected = add_reference_cfg_term(
        graph.model,
        compute_term=lambda x, *arguments: paper.compute_cfg_term(x, *arguments, left_mask) * left_mask.to(x.device),
    )
    paper.assert_matches(graph.add_tag(node_variant).run(), graph.replace(model=expected).run(), graph.run())


@parametrize_cfg_variants
def test_cfg_1_with_the_cfg1_optimization_disabled(node_variant, get_reports):
    model = gaussian.create_model().clone()
    model.set_model_sampler_post_cfg_function(lambda args: args["denoised"], disable_cfg1_optimization=True)
    graph = Graph(model, cfg=1.0)
    assert torch.equal(graph.add_tag(node_variant).run(), graph.run())
    assert "did nothing: cfg was 1" in get_reports()[0]


@parametrize_cfg_variants
@pytest.mark.parametrize("scaling", ["fixed", "adaptive"])
@pytest.mark.parametrize("rounding", [0.0, 2e-7])
def test_equal_prompts(node_variant, scaling, rounding, get_reports):
    model = gaussian.create_model().clone()
    model.set_model_sampler_pre_cfg_function(lambda args: [args["conds_out"][0], args["conds_out"][1] * (1 + rounding)])
    graph = Graph(model, negative=gaussian.positive)
    assert torch.equal(graph.add_tag(node_variant, scaling=scaling).run(), graph.run())
    assert "equal to the positive" in get_reports()[0]


@pytest.mark.skipif("CFGOverride" not in NODES, reason="needs a newer ComfyUI")
@parametrize_cfg_variants
def test_cfg_overridden_to_1_for_part_of_the_run(node_variant):
    graph = Graph().apply_patch("CFGOverride", cfg=1.0, start_percent=0.3, end_percent=1.0)
    assert torch.equal(
        graph.add_tag(node_variant).run(), graph.add_tag(node_variant, window=create_window(0, 0.3)).run()
    )
