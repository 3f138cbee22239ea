"""The node that lays results side by side."""

from functools import partial
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..base import create_schema
from ..rendering.sheet import render_sheet
from .labels import OffLabel
from .list_probe import SHEET_CLASS_TYPE, ListProbe, render_after_probes
from .origin import SheetOrigin, find_sheet_origin

MAX_LABEL_LENGTH = 200


def _find_off_indices(labels: list[str], origin: SheetOrigin) -> list[int]:
    if origin.is_single_sweep:
        return [0]  # This holds even if a string node has replaced the labels.
    return [index for index, label in enumerate(labels) if isinstance(label, OffLabel)]


def _validate_lists(images: list[Tensor], labels: list[Any]) -> None:
    if len(images) != len(labels):
        raise ValueError(
            f"TAGSheet: images must hold one result for each of the {len(labels)} labels, but holds "
            f"{len(images)}. Take the labels from the last TAG Sweep before the sampler that makes these images."
        )
    if len(shapes := {tuple(image.shape[:3]) for image in images}) > 1:
        raise ValueError(f"TAGSheet: images must share one frame count, height and width, but have {shapes}.")
    for index, label in enumerate(labels):
        if not isinstance(label, str):
            raise ValueError(f"TAGSheet: labels[{index}] must be text, but is of type {type(label).__name__}.")
        if len(label) > MAX_LABEL_LENGTH:
            raise ValueError(
                f"TAGSheet: labels[{index}] has {len(label)} characters; the maximum is {MAX_LABEL_LENGTH}."
            )


def _create_sheet(images: list[Tensor], labels: list[Any], origin: SheetOrigin) -> Tensor:
    _validate_lists(images, labels)
    if origin.has_foreign_labels:
        raise ValueError(
            "TAGSheet: labels come from a TAG Sweep, but images don't come from that Sweep. Connect its model to "
            "their sampler."
        )
    prefix = f"{' and '.join(origin.inspected_parts)}, " if origin.inspected_parts else ""
    suffix = "".join(f" + TAG node #{node_id}" for node_id in origin.unlabelled_ids)
    texts = [prefix + label + suffix for label in labels]
    # A part is rescaled for display, so its metrics mean nothing.
    has_captions = not origin.inspected_parts
    return render_sheet(images, texts, _find_off_indices(labels, origin), has_captions)


class TAGSheet(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return create_schema(
            SHEET_CLASS_TYPE,
            "Sheet",
            description="Lays the results of a TAG Sweep side by side, with each one's fine detail, contrast and "
            "clipped pixels. It also lays out the parts from a TAG Inspect.",
            is_input_list=True,
            enable_expand=True,
            inputs=[
                io.Image.Input(
                    "images",
                    tooltip="The decoded results of a TAG Sweep, or the decoded parts from a TAG Inspect: images, or "
                    "frames of video, all of one size.",
                ),
                io.String.Input(
                    "labels",
                    force_input=True,
                    tooltip="From the same TAG Sweep or TAG Inspect, directly or through a string node: one for each "
                    f"result, of up to {MAX_LABEL_LENGTH} characters.",
                ),
            ],
            outputs=[io.Image.Output(display_name="sheet", tooltip="One sheet for each frame or batch item.")],
        )

    @classmethod
    def execute(cls, images: list[Any], labels: list[Any]) -> io.NodeOutput:
        if labels and isinstance(labels[0], ListProbe):
            return labels[0].check_items(images)
        origin = find_sheet_origin()
        return render_after_probes(origin.conflicts, partial(_create_sheet, images, labels, origin))
