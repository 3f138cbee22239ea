"""Validates the user's workflow, and creates its job for each prompt, seed and setting."""

import copy
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..client import Prompt, create_node
from ..project import ToolError
from .files import read_workflow
from .graph import NodeInput, extract_subgraph, links

TAG_CLASS_TYPES = ("TAGModelPatch", "TAGSampler", "TAGCFGModelPatch", "TAGCFGGuider")
SEED_NAMES = ("seed", "noise_seed")
FRAME_RATE_NAMES = {"fps", "frame_rate"}
OUTPUT_NODE_ID = "evidence"
# Half of the int32 range, which leaves room to count up from a prompt's first seed.
FIRST_SEED_LIMIT = 2**30


class SeededPrompt(NamedTuple):
    text: str
    seed: int


def assign_seeds(prompts: Sequence[str], seed_count: int) -> list[SeededPrompt]:
    """Derive each prompt's seeds from its text, so that adding or moving a prompt changes no other job."""
    occurrence_counts: Counter[str] = Counter()
    seeded_prompts = []
    for text in list(prompts) * seed_count:
        occurrence_counts[text] += 1
        seed = zlib.crc32(text.encode()) % FIRST_SEED_LIMIT + occurrence_counts[text]
        seeded_prompts.append(SeededPrompt(text, seed))
    return seeded_prompts


def _find_final_images(nodes: Prompt) -> links.Link | None:
    """Return the link to the most downstream images, preferring saved ones to previewed ones."""

    def rank_consumer(node_id: str) -> tuple[bool, int]:
        return "Preview" not in nodes[node_id]["class_type"], len(extract_subgraph(nodes, node_id))

    consumer_ids = [node_id for node_id in nodes if "images" in links.get_input_links(nodes, node_id)]
    return links.get_input_links(nodes, max(consumer_ids, key=rank_consumer))["images"] if consumer_ids else None


class Workflow:
    def __init__(self, path: Path) -> None:
        nodes = read_workflow(path)
        if any(node["class_type"] == "TAGSweep" for node in nodes.values()):
            raise ToolError(f"The workflow {path} has a TAG Sweep. Replace it with a TAG Model Patch.")
        if (images_link := _find_final_images(nodes)) is None:
            raise ToolError(f"The workflow {path} saves no image. Add a Save Image.")
        self.images_link = images_link
        self.is_video = any(
            links.get_input_links(nodes, node_id).get("images") == images_link
            and FRAME_RATE_NAMES & node["inputs"].keys()
            for node_id, node in nodes.items()
        )
        # The workflow's own output nodes are dropped, because they would fill the server's disk.
        self.nodes = extract_subgraph(nodes, images_link.source_id)
        self.tag_node_ids = {node_id for node_id, node in self.nodes.items() if node["class_type"] in TAG_CLASS_TYPES}
        if not self.tag_node_ids:
            raise ToolError(f"The workflow {path} has no TAG node before its saved image. Add a TAG Model Patch.")
        self.timed_node_ids = {
            node_id for node_id in self.nodes if self.tag_node_ids & extract_subgraph(self.nodes, node_id).keys()
        }
        self.seed_inputs = self.find_inputs(*SEED_NAMES)

    def find_inputs(self, *names: str) -> list[NodeInput]:
        """Return every input that has one of `names`."""
        return [
            NodeInput(node_id, name) for node_id, node in self.nodes.items() for name in names if name in node["inputs"]
        ]

    def get_value(self, node_input: NodeInput) -> Any:
        return self.nodes[node_input.node_id]["inputs"][node_input.name]

    def create_job(self, values: Mapping[NodeInput, Any], seed: int) -> Prompt:
        """Return the workflow with `values` and `seed`, minus any node whose only link they replaced."""
        nodes = copy.deepcopy(self.nodes)
        for (node_id, name), value in (dict.fromkeys(self.seed_inputs, seed) | dict(values)).items():
            nodes[node_id]["inputs"][name] = value
        nodes[OUTPUT_NODE_ID] = create_node("PreviewImage", images=list(self.images_link))
        return extract_subgraph(nodes, OUTPUT_NODE_ID)
