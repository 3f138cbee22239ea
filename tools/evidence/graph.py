"""Names a workflow's inputs and cuts out its subgraphs, with the pack's own link functions."""

from typing import TYPE_CHECKING, NamedTuple

from ..client import Prompt
from ..project import import_nodes_module

if TYPE_CHECKING:
    from nodes.prompt import links
else:
    links = import_nodes_module("prompt.links")


class NodeInput(NamedTuple):
    node_id: str
    name: str


def extract_subgraph(nodes: Prompt, node_id: str) -> Prompt:
    """Return `node_id` and every node that it depends on."""
    return {upstream_id: nodes[upstream_id] for upstream_id in links.find_upstream_nodes(nodes, [node_id])}
