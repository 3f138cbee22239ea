import pytest
import torch

from support import gaussian
from support.graphs import Graph, create_window
from tools.host import NODES, call_node, execute_node


def assert_models_match(graph, models, expected_graphs):
    for model, expected_graph in zip(models, expected_graphs, strict=True):
        assert torch.equal(graph.replace(model=model).run(), expected_graph.run())


@pytest.mark.parametrize(
    ("rule", "node_variant", "parameter", "settings"),
    [
        ("step rule, paper", "TAGModelPatch", "eta", {}),
        ("step rule, auto", "TAGModelPatch", "eta", {"mode": "auto"}),
        ("step rule, balanced", "TAGModelPatch", "eta", {"mode": "balanced"}),
        ("CFG rule, adaptive", "TAGCFGModelPatch", "strength", {}),
        ("CFG rule, fixed", "TAGCFGModelPatch", "strength", {"scaling": "fixed"}),
    ],
)
def test_each_model_samples_as_the_node_with_that_value(rule, node_variant, parameter, settings):
    graph = Graph()
    window = create_window(0.1, 0.5)
    values = (1.3, 1.1)
    models, labels, _ = execute_node("TAGSweep", model=graph.model, rule=rule, values="1.3 1.1", window=window).args
    assert labels == ["off", *(f"{parameter} {value}, {rule.split()[-1]}, window 0.1 to 0.5" for value in values)]
    expected_graphs = [graph.add_tag(node_variant, window=window, **{parameter: value}, **settings) for value in values]
    assert_models_match(graph, models, [graph, *expected_graphs])


@pytest.mark.parametrize("mode", ["auto", "paper", "balanced"])
def test_radial_varies_at_a_fixed_eta(mode):
    graph = Graph()
    models, labels, _ = execute_node(
        "TAGSweep", model=graph.model, rule=f"radial, {mode}", values="0.97 1", eta=1.3
    ).args
    assert labels == ["off", f"eta 1.3, radial 0.97, {mode}", f"eta 1.3, {mode}"]
    expected_graphs = [graph.apply_patch("TAGModelPatch", eta=1.3, radial=radial, mode=mode) for radial in (0.97, 1)]
    assert_models_match(graph, models, [graph, *expected_graphs])


@pytest.mark.parametrize(
    ("inputs", "expected_label"),
    [
        ({"values": "1.2, 1, 1.2"}, "eta 1.2, auto"),
        ({"rule": "radial, paper", "values": "1 0.98", "eta": 1}, "eta 1, radial 0.98, paper"),
        ({"rule": "CFG rule, fixed", "values": "0 2"}, "strength 2, fixed"),
    ],
)
def test_off_is_listed_once(inputs, expected_label):
    assert execute_node("TAGSweep", model=Graph().model, **inputs)[1] == ["off", expected_label]


@pytest.mark.parametrize("other_id", ["TAGModelPatch", "TAGSampler", "TAGCFGModelPatch", "TAGCFGGuider", "TAGSweep"])
@pytest.mark.parametrize("rule", ["step rule, auto", "CFG rule, fixed"])
def test_sweep_disables_other_tag_nodes(other_id, rule):
    graph = Graph()
    if other_id == "TAGSweep":
        other_model = call_node(other_id, model=graph.model, rule="step rule, paper", values="1.4")[1]
        tagged_graph = graph.replace(model=other_model)
    else:
        tagged_graph = graph.add_tag(other_id)
    _, expected_model = call_node("TAGSweep", model=graph.model, rule=rule, values="1.1")
    models = call_node("TAGSweep", model=tagged_graph.model, rule=rule, values="1.1")
    assert_models_match(tagged_graph, models, [graph, graph.replace(model=expected_model)])


def test_second_rule_and_second_stage():
    second_stage = Graph(gaussian.create_model("FLOW"))
    window = call_node("TAGWindow", end_percent=0.5, fade=0.2, measure="steps of this run")
    inputs = {"values": "1.1", "second_values": "1.15", "second_model": second_stage.add_tag("TAGCFGModelPatch").model}
    _, labels, second_models = execute_node("TAGSweep", model=Graph().model, window=window, **inputs).args
    suffix = ", window 0 to 0.5 of steps, fade 0.2"
    assert labels == ["off", f"eta 1.1, auto{suffix}", f"eta 1.15, paper{suffix}"]
    expected_graphs = [
        second_stage,
        second_stage.add_tag("TAGModelPatch auto", eta=1.1, window=window),
        second_stage.add_tag("TAGModelPatch", eta=1.15, window=window),
    ]
    assert_models_match(second_stage, second_models, expected_graphs)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"values": " ,"}, "values .*is empty"),
        ({"values": "7"}, "values must hold numbers from 0 to 5 for eta, but holds '7'"),
        ({"values": "2.5", "rule": "radial, auto"}, "values .*from 0 to 2"),
        ({"values": "1,1,1,2,1,3"}, "values is ambiguous"),
        ({"values": 1.1}, "values must be text"),
        ({"values": "1" * 20000 + "x"}, "values has 20001 characters; the maximum is 2000"),
        ({"eta": float("nan")}, "eta must be a number from 0 to 5"),
    ],
)
def test_invalid_input_is_rejected(inputs, message):
    with pytest.raises(ValueError, match=f"TAGSweep: {message}"):
        call_node("TAGSweep", model=Graph().model, **inputs)


def test_queue_time_error_gives_the_range_of_each_parameter():
    """The rule is unknown there, and the widest range alone would allow an eta of 7."""
    assert NODES["TAGSweep"].validate_inputs(values="25") == (
        "TAGSweep: values must hold numbers from 0 to 5 for eta or from 0 to 20 for strength or from 0 to 2 for "
        "radial, but holds '25'."
    )


def test_compare_is_a_search_alias():
    node_info = NODES["TAGSweep"].GET_NODE_INFO_V1()
    if "search_aliases" not in node_info:
        pytest.skip("this ComfyUI has no search aliases")
    assert "compare" in node_info["search_aliases"]
