"""Finds the lists that ComfyUI would zip with a Sweep's list, so that its results would differ in more than TAG."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from comfy_execution.progress import get_progress_state

from ..prompt.graph import PromptGraph
from ..prompt.links import Link

SWEEP_CLASS_TYPE = "TAGSweep"
MODEL_INPUTS = ("model", "second_model")


class ListConflict(NamedTuple):
    link: Link
    message: str
    is_certain: bool  # False if it is a conflict only when `link` has several items, which the prompt doesn't show.


def select_sweeps(graph: PromptGraph, node_ids: Iterable[str]) -> list[str]:
    return sorted(node_id for node_id in node_ids if graph.get_class_type(node_id) == SWEEP_CLASS_TYPE)


def are_equal_sweeps(graph: PromptGraph, first_id: str, second_id: str) -> bool:
    """Return whether both nodes are Sweeps, such as those of two stages, that list the same rules in the same order."""

    def get_settings(node_id: str) -> dict[str, Any]:
        return {name: value for name, value in graph.prompt[node_id]["inputs"].items() if name not in MODEL_INPUTS}

    if not graph.get_class_type(first_id) == graph.get_class_type(second_id) == SWEEP_CLASS_TYPE:
        return False
    if first_id == second_id:
        return True
    has_list_input = graph.find_input_list_sources(first_id) or graph.find_input_list_sources(second_id)
    return not has_list_input and get_settings(first_id) == get_settings(second_id)


def find_list_conflicts(graph: PromptGraph, sweep_id: str, node_ids: Iterable[str]) -> Iterator[ListConflict]:
    """Yield the conflicts with the list of `sweep_id` at the inputs of `node_ids`."""
    for node_id in sorted(node_ids):
        if not graph.takes_lists(node_id):
            yield from _find_node_conflicts(graph, sweep_id, node_id)


def _find_node_conflicts(graph: PromptGraph, sweep_id: str, node_id: str) -> Iterator[ListConflict]:
    def find_swept_sources(link: Link) -> set[str]:
        """Return the list sources of `link` that are the Sweep, or that rebuild a list from its results."""
        return {source for source in graph.find_list_sources(link) if sweep_id in graph.find_dependencies([source])}

    list_links = {name: link for name, link in graph.get_input_links(node_id).items() if graph.find_list_sources(link)}
    if len(list_links) < 2:
        return
    # A lazy input, such as a Switch's, is an alternative to the others and is not zipped with them.
    list_links = {name: link for name, link in list_links.items() if not graph.is_lazy(node_id, name)}
    swept_sources = list(filter(None, map(find_swept_sources, list_links.values())))
    if not swept_sources:
        return
    expected_sources = {sweep_id} if {sweep_id} in swept_sources else swept_sources[0]
    for name, link in list_links.items():
        sources = graph.find_list_sources(link)
        if find_swept_sources(link) == expected_sources:
            continue
        if any(are_equal_sweeps(graph, sweep_id, source) for source in sources):
            continue  # Whatever else is zipped into that Sweep's list is a conflict of its own.
        has_other_sweep = bool(select_sweeps(graph, sources))
        if has_other_sweep:
            remedy = "Use one TAG Sweep, with second_model for a second stage."
        else:
            remedy = f"Give {name} a single item or one batch, and queue each further item separately."
        source_names = " and ".join(_format_node_name(graph, source) for source in sorted(sources))
        message = (
            f"input {name} of {_format_node_name(graph, node_id)} is a list from {source_names}. ComfyUI pairs it "
            f"item by item with the Sweep's list, so the results would differ in more than TAG. {remedy}"
        )
        yield ListConflict(link, message, is_certain=has_other_sweep or bool(find_swept_sources(link)))


def _format_node_name(graph: PromptGraph, node_id: str) -> str:
    return f"{graph.get_class_type(node_id)} #{get_progress_state().dynprompt.get_display_node_id(node_id)}"
