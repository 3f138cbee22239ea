"""Follows the links of a prompt in ComfyUI's API format."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

Prompt = dict[str, dict[str, Any]]
InputFilter = Callable[[str, str], bool]  # Takes a node's id and an input's name.


class Link(NamedTuple):
    source_id: str
    output_index: int


def is_link(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], int)


def get_input_links(prompt: Prompt, node_id: str) -> dict[str, Link]:
    """Return the linked inputs of `node_id` by name. A link to a missing node is left for ComfyUI to report."""
    inputs = prompt[node_id].get("inputs", {})
    return {name: Link(*value) for name, value in inputs.items() if is_link(value) and value[0] in prompt}


def find_upstream_nodes(prompt: Prompt, node_ids: Iterable[str], is_followed: InputFilter | None = None) -> list[str]:
    """Return `node_ids` and the nodes that they depend on, through the inputs that pass `is_followed`."""
    pending_ids = list(node_ids)
    visited_ids: dict[str, None] = {}  # Unlike a set's, its order is the same in every process.
    while pending_ids:
        if (node_id := pending_ids.pop()) in visited_ids:
            continue
        visited_ids[node_id] = None
        for name, link in get_input_links(prompt, node_id).items():
            if is_followed is None or is_followed(node_id, name):
                pending_ids.append(link.source_id)
    return list(visited_ids)
