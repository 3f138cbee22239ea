import re

import pytest
import torch

from support import networks
from support.graphs import create_network_graph, create_noise
from tools.host import NODES, execute_node


def compute_training_losses(graph):
    sockets = NODES["TrainLoraNode"].INPUT_TYPES()["required"].items()
    inputs = {name: details[0].get("default") for name, (_, *details) in sockets if details}
    inputs |= {"model": graph.model, "positive": graph.positive}
    inputs |= {"steps": 3, "batch_size": 2, "training_dtype": "fp32", "lora_dtype": "fp32"}
    inputs = {name: [value] for name, value in inputs.items()}
    inputs["latents"] = [{"samples": create_noise(1, 4, 8, 8, seed=seed)} for seed in range(2)]
    # Newer trainers load their own copy of the model through this.
    graph.model.cached_patcher_init = (lambda **_: networks.create_model("sdxl"), ())
    torch.manual_seed(0)
    result = execute_node("TrainLoraNode", **inputs)
    return next(output["loss"] for output in result.args if isinstance(output, dict) and "loss" in output)


@pytest.mark.parametrize(
    "node_variant", ["TAGModelPatch", "TAGModelPatch balanced", "TAGModelPatch auto", "TAGCFGModelPatch"]
)
def test_builtin_trainer_is_unaffected(node_variant, get_reports):
    with torch.inference_mode(False):
        stock_graph, tag_graph = create_network_graph("sdxl", 1), create_network_graph("sdxl", 1).add_tag(node_variant)
        assert len(expected := compute_training_losses(stock_graph)) == 3
        assert compute_training_losses(tag_graph) == expected
    assert re.search("did nothing: .*train", get_reports()[0])
