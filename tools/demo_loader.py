"""A one-file node pack that only the demo's own server loads."""

from typing import Any

from comfy_api.latest import ComfyExtension, io

from tools import cifar
from tools.models import create_conditioning


class DemoCIFARLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(node_id="DemoCIFARLoader", inputs=[], outputs=[io.Model.Output(), io.Conditioning.Output()])

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(cifar.load_model(), create_conditioning())


class DemoExtension(ComfyExtension):
    async def get_node_list(self) -> list[Any]:
        return [DemoCIFARLoader]


def comfy_entrypoint() -> DemoExtension:
    return DemoExtension()
