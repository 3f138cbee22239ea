"""Finds the inputs that hold a workflow's positive prompt, from the server's node definitions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..client import Prompt
from ..project import ToolError
from .definitions import NodeDefinition
from .graph import NodeInput, links

# The last two are the wildcard types of switches and reroutes.
CONDITIONING_TYPES = ("CONDITIONING", "*", "COMFY_MATCHTYPE_V3")
# No definition says which of a node's texts is the positive prompt, so the others are known by name.
OTHER_PROMPT_NAME = re.compile("negative|system", re.IGNORECASE)


@dataclass(frozen=True)
class TextInputFinder:
    nodes: Prompt
    definitions: Mapping[str, NodeDefinition]

    def find_inputs(self, prompt_node_id: str | None) -> list[NodeInput]:
        """Search upstream from `prompt_node_id`, or else from every positive conditioning input."""
        if prompt_node_id is not None and prompt_node_id not in self.nodes:
            raise ToolError(f"--prompt-node is {prompt_node_id}, but no node with that id leads to the saved image.")
        node_ids = self._find_positive_sources() if prompt_node_id is None else [prompt_node_id]
        text_inputs = []
        for node_id in node_ids:  # Breadth-first: the loop appends to `node_ids`.
            names = self._get_text_names(node_id, is_selected=node_id == prompt_node_id)
            text_inputs += [NodeInput(node_id, name) for name in names]
            sources = self._get_conditioning_sources(node_id)
            source_ids = [sources["positive"]] if "positive" in sources else sources.values()
            node_ids += [source_id for source_id in dict.fromkeys(source_ids) if source_id not in node_ids]
        if text_inputs:
            return text_inputs
        if prompt_node_id is None:
            raise ToolError("The workflow has no text input for the prompts. Give its node's id with --prompt-node.")
        class_type = self.nodes[prompt_node_id]["class_type"]
        raise ToolError(f"--prompt-node is {prompt_node_id}, but that {class_type} has no text input for a prompt.")

    def _find_positive_sources(self) -> list[str]:
        source_ids = []
        for node_id in self.nodes:
            sources = self._get_conditioning_sources(node_id)
            if "positive" in sources:
                source_ids.append(sources["positive"])
            elif "GUIDER" in self.definitions[node_id].output_types:
                # A guider declares its positive conditioning first, under a name such as `conditioning` or `cond1`.
                source_ids += [sources[name] for name in self.definitions[node_id].inputs if name in sources][:1]
        return list(dict.fromkeys(source_ids))

    def _get_conditioning_sources(self, node_id: str) -> dict[str, str]:
        """Return the source node's id for each linked input of `node_id` that can carry conditioning."""
        inputs = self.definitions[node_id].inputs
        return {
            name: link.source_id
            for name, link in links.get_input_links(self.nodes, node_id).items()
            # A node with a variable number of inputs doesn't declare them.
            if name not in inputs or inputs[name].type in CONDITIONING_TYPES
            if self.definitions[link.source_id].get_output_type(link.output_index) in CONDITIONING_TYPES
        }

    def _get_text_names(self, node_id: str, is_selected: bool) -> list[str]:
        definition = self.definitions[node_id]
        is_encoder = any(entry.type == "CLIP" for entry in definition.inputs.values())
        if self._get_conditioning_sources(node_id) and not (is_encoder or is_selected):
            return []  # The node only modifies conditioning, so its strings are data, such as motion tracks.
        string_names = [
            name
            for name, entry in definition.inputs.items()
            if entry.type == "STRING" and name in self.nodes[node_id]["inputs"] and not OTHER_PROMPT_NAME.search(name)
        ]
        names = [name for name in string_names if definition.inputs[name].options.get("multiline")]
        if not names and (is_encoder or is_selected):
            names = string_names
        elif "CONDITIONING" in definition.output_types:
            return names  # One for each text encoder of the model.
        return self._select_single_name(node_id, names)

    def _select_single_name(self, node_id: str, names: list[str]) -> list[str]:
        if len(names) <= 1:
            return names
        if conventional_names := [name for name in names if name in ("text", "prompt")]:
            return conventional_names
        raise ToolError(
            f"Node {node_id} has several text inputs: {', '.join(names)}. "
            "Connect a string node to the one for the prompt, and give that node's id with --prompt-node."
        )
