"""Fetches the server's definitions of a workflow's nodes."""

from dataclasses import dataclass
from typing import Any, Self

from ..client import Client, Prompt, ResponseError
from ..project import ToolError


@dataclass(frozen=True)
class InputDefinition:
    type: Any  # A name such as "STRING", or a list of choices.
    options: dict[str, Any]

    @classmethod
    def parse(cls, entry: list[Any]) -> Self:
        return cls(entry[0], entry[1] if len(entry) > 1 else {})


@dataclass(frozen=True)
class NodeDefinition:
    inputs: dict[str, InputDefinition]  # In the node's own order.
    output_types: list[Any]

    @classmethod
    def parse(cls, info: dict[str, Any]) -> Self:
        entries = info["input"].get("required", {}) | info["input"].get("optional", {})
        return cls({name: InputDefinition.parse(entry) for name, entry in entries.items()}, info["output"])

    def get_output_type(self, index: int) -> Any:
        """A node with a variable number of outputs doesn't declare them all, so the others are wildcards."""
        return self.output_types[index] if index in range(len(self.output_types)) else "*"


def fetch_comfyui_version(client: Client) -> str:
    failure = f"{client.url} is not a ComfyUI server: the response to GET /api/system_stats"
    try:
        system_stats = client.send_request("GET", "/system_stats")
    except ResponseError as error:
        raise ToolError(f"{failure} has status {error.status}.") from None
    match system_stats:
        case {"system": {"comfyui_version": str(version)}}:
            return version
    raise ToolError(f"{failure} has no comfyui_version.")


def fetch_definitions(client: Client, nodes: Prompt) -> dict[str, NodeDefinition]:
    """Return the definition of each of `nodes`, by node id."""
    object_info = client.send_request("GET", "/object_info")
    if "TAGModelPatch" not in object_info:
        raise ToolError(f"The server at {client.url} doesn't have the TAG pack. Install it there, and restart.")
    if missing_types := sorted({node["class_type"] for node in nodes.values()} - object_info.keys()):
        raise ToolError(f"The server at {client.url} doesn't have the workflow's {', '.join(missing_types)}.")
    return {node_id: NodeDefinition.parse(object_info[node["class_type"]]) for node_id, node in nodes.items()}
