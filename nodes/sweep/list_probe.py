"""Counts the items of the lists that were zipped with a Sweep's, before TAG Sheet renders.

A list with one item is harmless, but only a node that receives a list can count it. So the Sheet expands into a node
of its own class, whose `images` is linked to that list and whose `labels` is a `ListProbe`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import GraphBuilder
from torch import Tensor

from .list_conflicts import ListConflict

SHEET_CLASS_TYPE = "TAGSheet"


@dataclass(frozen=True)
class ListProbe:
    conflicts: Sequence[ListConflict]  # The first is the one to count.
    render: Callable[[], Tensor] = field(repr=False)

    def check_items(self, items: list[Any]) -> io.NodeOutput:
        if len(items) > 1:
            raise ValueError(f"TAGSheet: {self.conflicts[0].message}")
        return render_after_probes(self.conflicts[1:], self.render)


def render_after_probes(conflicts: Sequence[ListConflict], render: Callable[[], Tensor]) -> io.NodeOutput:
    """Return the result of `render`, provided that the list of each of `conflicts` has one item."""
    if not conflicts:
        return io.NodeOutput(render())
    builder = GraphBuilder()
    probe = builder.node(SHEET_CLASS_TYPE, images=list(conflicts[0].link), labels=ListProbe(conflicts, render))
    return io.NodeOutput(probe.out(0), expand=builder.finalize())
