"""What the prompt and the reports show about the images and the labels of the running TAG Sheet."""

from collections.abc import Sequence
from typing import NamedTuple

from ..inspection import PART_BY_OUTPUT_INDEX
from ..prompt.graph import PromptGraph, get_running_node
from ..prompt.links import Link
from ..reports.delivery import find_active_nodes
from .list_conflicts import ListConflict, are_equal_sweeps, find_list_conflicts, select_sweeps
from .list_probe import SHEET_CLASS_TYPE


class SheetOrigin(NamedTuple):
    inspected_parts: Sequence[str] = ()
    is_single_sweep: bool = False  # True if the images are one Sweep's results, so the first is off.
    has_foreign_labels: bool = False  # True if the labels come from a Sweep that the images don't.
    unlabelled_ids: Sequence[str] = ()  # The TAG nodes that changed the images, and that the labels don't describe.
    conflicts: Sequence[ListConflict] = ()


def find_sheet_origin() -> SheetOrigin:
    running_node = get_running_node(SHEET_CLASS_TYPE)
    if running_node is None:
        return SheetOrigin()
    graph, sheet_id = running_node
    links = graph.get_input_links(sheet_id)
    images_link = links["images"]
    labels_link = links.get("labels")  # A script's prompt may hold a constant.
    list_sweep_ids = select_sweeps(graph, graph.find_list_sources(images_link))
    return SheetOrigin(
        inspected_parts=_find_inspected_parts(graph, images_link),
        is_single_sweep=any(not graph.find_input_list_sources(sweep_id) for sweep_id in list_sweep_ids),
        has_foreign_labels=labels_link is not None and _has_foreign_labels(graph, images_link, labels_link),
        unlabelled_ids=_find_unlabelled_nodes(graph, images_link, labels_link) if labels_link else (),
        conflicts=_find_upstream_conflicts(graph, sheet_id),
    )


def _find_inspected_parts(graph: PromptGraph, images_link: Link) -> list[str]:
    node_ids = graph.find_dependencies([images_link.source_id])
    links = [link for node_id in node_ids for link in graph.get_input_links(node_id).values()]
    output_indices = {link.output_index for link in links if graph.get_class_type(link.source_id) == "TAGInspect"}
    return [part for index, part in PART_BY_OUTPUT_INDEX.items() if index in output_indices]


def _has_foreign_labels(graph: PromptGraph, images_link: Link, labels_link: Link) -> bool:
    image_node_ids = graph.find_dependencies([images_link.source_id])
    label_sweep_ids = select_sweeps(graph, graph.find_dependencies([labels_link.source_id]))
    # With a Switch between two Sweeps, only one of them has to match.
    is_matched = any(
        are_equal_sweeps(graph, sweep_id, node_id) for sweep_id in label_sweep_ids for node_id in image_node_ids
    )
    return bool(label_sweep_ids) and not is_matched


def _find_unlabelled_nodes(graph: PromptGraph, images_link: Link, labels_link: Link) -> list[str]:
    if not select_sweeps(graph, [labels_link.source_id]):
        return []
    labelled_ids = {node_id for node_id in graph.prompt if are_equal_sweeps(graph, labels_link.source_id, node_id)}
    return sorted(find_active_nodes(images_link.source_id) - labelled_ids)


def _find_upstream_conflicts(graph: PromptGraph, sheet_id: str) -> list[ListConflict]:
    node_ids = graph.find_dependencies([sheet_id])
    sweep_ids = select_sweeps(graph, node_ids)
    return [conflict for sweep_id in sweep_ids for conflict in find_list_conflicts(graph, sweep_id, node_ids)]
