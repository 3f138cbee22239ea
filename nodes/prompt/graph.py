"""Queries on a prompt that need its node classes: which nodes run, and which inputs carry lists."""

from collections.abc import Iterable
from typing import Any

from comfy_execution.graph import DynamicPrompt, TopologicalSort
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import get_executing_context

import nodes as comfy_nodes

from .links import Link, Prompt, find_upstream_nodes, get_input_links

# A list output of these types usually repeats its node's input, as a text preview does.
PASS_THROUGH_TYPES = ("STRING", "*")


class PromptGraph:
    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self._list_sources: dict[Link, frozenset[str]] = {}

    def get_class_type(self, node_id: str) -> str:
        return self.prompt[node_id]["class_type"]

    def get_input_links(self, node_id: str) -> dict[str, Link]:
        return get_input_links(self.prompt, node_id)

    def is_lazy(self, node_id: str, input_name: str) -> bool:
        """Return whether the node decides if that input's branch runs, as a Switch does."""
        _, _, options = TopologicalSort(DynamicPrompt(self.prompt)).get_input_info(node_id, input_name)
        return bool(options and options.get("lazy"))

    def find_dependencies(self, node_ids: Iterable[str], *, include_lazy: bool = True) -> set[str]:
        """Return `node_ids` and the nodes upstream. Without `include_lazy`, only those that are certain to run."""
        is_followed = None if include_lazy else lambda node_id, name: not self.is_lazy(node_id, name)
        return set(find_upstream_nodes(self.prompt, node_ids, is_followed))

    def find_required_nodes(self) -> set[str]:
        """Return the output nodes and their ancestors. ComfyUI neither validates nor runs any other node."""
        output_ids = [node_id for node_id in self.prompt if getattr(self._get_class(node_id), "OUTPUT_NODE", False)]
        return self.find_dependencies(output_ids)

    def takes_lists(self, node_id: str) -> bool:
        """Return whether the node receives whole lists. ComfyUI runs any other node once for each item."""
        return bool(getattr(self._get_class(node_id), "INPUT_IS_LIST", False))

    def find_input_list_sources(self, node_id: str) -> frozenset[str]:
        return frozenset().union(*map(self.find_list_sources, self.get_input_links(node_id).values()))

    def find_list_sources(self, link: Link) -> frozenset[str]:
        """Return the nodes whose list outputs determine the item count of `link`. With none, that count is 1."""
        if link not in self._list_sources:
            self._list_sources[link] = frozenset()  # Ends the recursion in a cyclic branch, which ComfyUI ignores.
            self._list_sources[link] = self._compute_list_sources(link)
        return self._list_sources[link]

    def _compute_list_sources(self, link: Link) -> frozenset[str]:
        node_class = self._get_class(link.source_id)
        inherited_sources = self.find_input_list_sources(link.source_id)
        is_list_by_index = dict(enumerate(getattr(node_class, "OUTPUT_IS_LIST", None) or ()))
        if not is_list_by_index.get(link.output_index):
            return frozenset() if self.takes_lists(link.source_id) else inherited_sources
        is_pass_through = str(node_class.RETURN_TYPES[link.output_index]) in PASS_THROUGH_TYPES
        if is_pass_through and inherited_sources:
            return inherited_sources
        return frozenset([link.source_id])

    def _get_class(self, node_id: str) -> Any:
        return comfy_nodes.NODE_CLASS_MAPPINGS[self.get_class_type(node_id)]  # type: ignore[attr-defined]


def get_running_node(class_type: str) -> tuple[PromptGraph, str] | None:
    """Return the prompt and the id of the running `class_type` node, or None if a script or another node calls it."""
    context = get_executing_context()
    job = get_progress_state()
    if context is None or context.prompt_id != job.prompt_id:
        return None
    # The dynamic prompt includes the nodes that others have expanded into.
    graph = PromptGraph({node_id: job.dynprompt.get_node(node_id) for node_id in job.dynprompt.all_node_ids()})
    return (graph, context.node_id) if graph.get_class_type(context.node_id) == class_type else None
