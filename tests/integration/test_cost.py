"""The operators that a node adds to a run."""

import pytest
from torch.overrides import TorchFunctionMode

from support.graphs import Graph, create_window, parametrize_node_variants, select_sampler
from support.operators import count_operators

HOST_READ = "item"


@parametrize_node_variants
def test_no_tensor_operator_outside_the_window(node_variant):
    graph, inputs = Graph(steps=4), {"window": create_window(0.9, 0.95)}
    short_run, long_run = (
        count_operators(stock_graph.add_tag(node_variant, **inputs).run) - count_operators(stock_graph.run)
        for stock_graph in (graph, graph.replace(steps=8))
    )
    assert long_run - short_run == {HOST_READ: 4}


class HostReadCounter(TorchFunctionMode):
    """Counts the calls that move values from a tensor to Python, each of which waits for the device."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in ("item", "tolist", "numpy", "__bool__", "__float__", "__int__")
        return function(*args, **kwargs or {})


def count_host_reads(graph):
    with HostReadCounter() as counter:
        graph.run()
    return counter.count


@parametrize_node_variants
@pytest.mark.parametrize("solver", ["euler", "euler_ancestral", "euler_cfg_pp"])
def test_one_host_read_per_model_call(node_variant, solver):
    graph = Graph(sampler=select_sampler(solver))
    graph.run()  # Loads the model.
    short_run, long_run = (
        count_host_reads(stock_graph.add_tag(node_variant)) - count_host_reads(stock_graph)
        for stock_graph in (graph, graph.replace(steps=16))
    )
    assert long_run - short_run == 16 - graph.steps
