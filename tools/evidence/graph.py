"""Follows the links between nodes in ComfyUI's API format."""

from typing import Any, NamedTuple

from ..client import Prompt


class Link(NamedTuple):
    source_id: str
    output_index: int


class NodeInput(NamedTuple):
    node_id: str
    name: str


def is_link(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], int)


def get_links(nodes: Prompt, node_id: str) -> dict[str, Link]:
    """Return the linked inputs of `node_id` by name. The server reports a link to a missing node."""
    inputs = nodes[node_id]["inputs"]
    return {name: Link(*value) for name, value in inputs.items() if is_link(value) and value[0] in nodes}


def extract_subgraph(nodes: Prompt, node_id: str) -> Prompt:
    """Return `node_id` and every node that it depends on."""
    subgraph: Prompt = {}
    pending_ids = [node_id]
    while pending_ids:
        if (current_id := pending_ids.pop()) not in subgraph:
            subgraph[current_id] = nodes[current_id]
            pending_ids += [link.source_id for link in get_links(nodes, current_id).values()]
    return subgraph
