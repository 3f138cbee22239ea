"""The list of nodes that ComfyUI registers."""

from comfy_api.latest import ComfyExtension, io
from server import PromptServer

from .guidance import TAGCFGGuider, TAGCFGModelPatch
from .inspection import TAGInspect
from .reports.route import register_route
from .step import TAGModelPatch, TAGSampler
from .sweep import TAGSheet, TAGSweep
from .window import TAGWindow


class TAGExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        # Here, because 0.3.75 never calls `on_load`. A script may load packs with no server.
        if server := getattr(PromptServer, "instance", None):
            register_route(server)
        return [TAGModelPatch, TAGSampler, TAGCFGModelPatch, TAGCFGGuider, TAGWindow, TAGInspect, TAGSweep, TAGSheet]
