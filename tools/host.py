"""Loads real ComfyUI and the pack into this process, and calls nodes by their ids."""

import asyncio
import importlib
import sys
from typing import Any

from . import install
from .device import get_default_device
from .project import CACHE, import_pack

NODES: dict[str, Any] = {}


def load_comfyui(device: str | None = None) -> None:
    """Fill `NODES`. Call this before importing anything from ComfyUI. `device` defaults to the GPU, if any."""
    if NODES:
        return
    sys.path.insert(0, str(install.ensure_comfyui()))
    arguments = importlib.import_module("comfy.cli_args").args
    arguments.cpu = (device or get_default_device()) == "cpu"
    arguments.base_directory = str(CACHE / "base")
    (CACHE / "base").mkdir(parents=True, exist_ok=True)
    # ComfyUI's `nodes` puts a directory with another `utils` on the path, so import the package first, as main.py does.
    importlib.import_module("utils.install_util")
    comfy_nodes = importlib.import_module("nodes")
    importlib.import_module("comfy.utils").set_progress_bar_enabled(False)
    asyncio.run(comfy_nodes.init_extra_nodes(init_custom_nodes=False, init_api_nodes=False))
    pack_nodes = asyncio.run(import_pack().comfy_entrypoint().get_node_list())
    NODES.update(comfy_nodes.NODE_CLASS_MAPPINGS | {node.GET_SCHEMA().node_id: node for node in pack_nodes})


def execute_node(node_id: str, **inputs: Any) -> Any:
    """Run a node as ComfyUI would, with its own defaults for omitted inputs, and return all its outputs."""
    node = NODES[node_id]
    for name, (_, *details) in node.INPUT_TYPES()["required"].items():
        if name not in inputs and details and "default" in details[0]:
            inputs[name] = details[0]["default"]
    return getattr(node(), node.FUNCTION)(**inputs)


def call_node(node_id: str, **inputs: Any) -> Any:
    """Run a node, and return its first output."""
    return execute_node(node_id, **inputs)[0]
