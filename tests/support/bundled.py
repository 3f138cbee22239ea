"""Loads the bundled workflows, and reduces them to a size that tests can run."""

import json
import shutil

import pytest

from tools.project import ROOT, copy_pack

WORKFLOW_DIRECTORY = ROOT / "workflows"
WORKFLOW_NAMES = sorted(path.stem for path in WORKFLOW_DIRECTORY.glob("*.json"))
SWEEP_WORKFLOW_NAMES = ["tag_compare", "tag_compare_video"]
PACK_NAME = "comfyui-tag"
OFF_VALUES = {"eta": 1.0, "strength": 0.0}
# For each workflow that the oldest ComfyUI can't run, a node type that it lacks.
REQUIRED_NODE_TYPES = {
    "tag_krea2_turbo": "ModelMergeKrea2",
    "tag_ltx23_i2v": "LTXAVTextEncoderLoader",
    "tag_minimax_h3": "MiniMaxH3ImageToVideo",
    "tag_qwen_image_21_edit": "TextEncodeQwenImage21",
}
# Core nodes that read a file or enlarge an image to a fixed size. loaders.py has a `Small` node for each.
REPLACED_NODE_TYPES = {
    "CheckpointLoaderSimple",
    "CLIPLoader",
    "FluxKontextImageScale",
    "ImageOnlyCheckpointLoader",
    "LatentUpscaleModelLoader",
    "LoadImage",
    "LoraLoaderModelOnly",
    "LTXAVTextEncoderLoader",
    "LTXVAudioVAELoader",
    "TextEncodeQwenImageEditPlus",
    "UNETLoader",
    "VAELoader",
}
REDUCED_INPUTS = {"width": 64, "height": 64, "largest_size": 64, "length": 5, "video_frames": 3}
# LTX packs 8 frames into a latent frame, so 9 is the shortest video that has more than the start image.
REDUCED_INPUTS_BY_NODE_TYPE = {"EmptyLTXVLatentVideo": {"length": 9}, "LTXVEmptyLatentAudio": {"frames_number": 9}}


def load_workflow(name):
    return json.loads((WORKFLOW_DIRECTORY / f"{name}.json").read_text("utf-8"))


def load_api_workflow(name):
    return json.loads((WORKFLOW_DIRECTORY / "api" / f"{name}.json").read_text("utf-8"))


def find_node_id(prompt, class_type_prefix):
    (node_id,) = (node_id for node_id, node in prompt.items() if node["class_type"].startswith(class_type_prefix))
    return node_id


def set_tag_inputs(prompt, values):
    """Set each of `values` on every TAG node that has an input of that name, in place."""
    for node in prompt.values():
        if node["class_type"].startswith("TAG"):
            node["inputs"] |= {name: value for name, value in values.items() if name in node["inputs"]}
    return prompt


def is_supported(name, node_types):
    return name not in REQUIRED_NODE_TYPES or REQUIRED_NODE_TYPES[name] in node_types


def skip_if_too_old(name, node_types):
    if not is_supported(name, node_types):
        pytest.skip(f"{name} needs {REQUIRED_NODE_TYPES[name]}, which this ComfyUI lacks")


def shrink_prompt(prompt):
    """Replace `REPLACED_NODE_TYPES` and reduce the size inputs, in place. Sampler settings are unchanged."""
    for node in prompt.values():
        reduced_inputs = REDUCED_INPUTS | REDUCED_INPUTS_BY_NODE_TYPE.get(node["class_type"], {})
        node["inputs"] |= {name: value for name, value in reduced_inputs.items() if name in node["inputs"]}
        if node["class_type"] in REPLACED_NODE_TYPES:
            node["class_type"] = "Small" + node["class_type"]
    return prompt


def install_test_nodes(base_directory):
    (base_directory / "custom_nodes").mkdir(exist_ok=True)
    shutil.copy(ROOT / "tests" / "support" / "loaders.py", base_directory / "custom_nodes")


def prepare_base_directory(base_directory):
    """Install the pack, with an empty file for each workflow's models so that the frontend reports none missing."""
    copy_pack(base_directory / "custom_nodes" / PACK_NAME)
    install_test_nodes(base_directory)
    nodes = [node for name in WORKFLOW_NAMES for node in load_workflow(name)["nodes"]]
    for model in (model for node in nodes for model in node["properties"].get("models", [])):
        model_directory = base_directory / "models" / model["directory"]
        model_directory.mkdir(parents=True, exist_ok=True)
        (model_directory / model["name"]).touch()
    (base_directory / "input").mkdir()
    shutil.copy(WORKFLOW_DIRECTORY / "tag_sv3d.jpg", base_directory / "input" / "example.png")
    return base_directory
