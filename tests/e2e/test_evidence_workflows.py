"""Which inputs of a workflow the evidence command changes, given a real server's node definitions."""

import json

import pytest

from support import bundled
from tools.client import create_node
from tools.evidence.definitions import fetch_definitions
from tools.evidence.settings import SettingParser
from tools.evidence.text_inputs import TextInputFinder
from tools.evidence.workflow import Workflow
from tools.project import ToolError

CLIP = ["1", 1]
OLD = "the old prompt"


@pytest.fixture(scope="module")
def object_info(server):
    return server.send_request("GET", "/object_info")


@pytest.fixture
def load_workflow(server, object_info, tmp_path):
    def load(nodes):
        if missing_types := {node["class_type"] for node in nodes.values()} - object_info.keys():
            pytest.skip(f"this ComfyUI has no {missing_types}")
        (tmp_path / "workflow.json").write_text(json.dumps(nodes))
        workflow = Workflow(tmp_path / "workflow.json")
        return workflow, fetch_definitions(server, workflow.nodes)

    return load


@pytest.fixture
def find_text_inputs(load_workflow):
    """Return the text inputs of the SDXL template with `nodes` added. Node 2 is its positive conditioning."""

    def find(nodes, prompt_node_id=None):
        workflow, definitions = load_workflow(bundled.load_api_workflow("tag_sdxl") | nodes)
        text_inputs = TextInputFinder(workflow.nodes, definitions).find_inputs(prompt_node_id)
        return {f"{node_id}.{name}" for node_id, name in text_inputs}

    return find


@pytest.mark.parametrize("name", sorted({*bundled.WORKFLOW_NAMES} - {*bundled.SWEEP_WORKFLOW_NAMES, "tag_sv3d"}))
def test_template_has_its_prompt_and_final_image_found(load_workflow, name):
    nodes = bundled.load_api_workflow(name)
    workflow, definitions = load_workflow(nodes)
    text_inputs = TextInputFinder(workflow.nodes, definitions).find_inputs(None)
    assert [nodes[node_id]["_meta"]["title"] for node_id, _ in text_inputs] == ["Prompt"]
    assert nodes[workflow.images_link.source_id]["class_type"].startswith("VAEDecode")
    assert workflow.is_video == any(node["class_type"] == "SaveVideo" for node in nodes.values())


@pytest.mark.parametrize(
    ("class_type", "prompt_names", "other_names"),
    [
        ("CLIPTextEncodeSD3", ["clip_l", "clip_g", "t5xxl"], ["empty_padding"]),
        ("CLIPTextEncodeHiDream", ["clip_l", "clip_g", "t5xxl", "llama"], []),
        ("CLIPTextEncodeKandinsky5", ["clip_l", "qwen25_7b"], []),
        ("CLIPTextEncodeHunyuanDiT", ["bert", "mt5xl"], []),
        ("CLIPTextEncodeLumina2", ["user_prompt"], ["system_prompt"]),
        ("TextEncodeBooguEdit", ["prompt"], ["negative_prompt"]),
    ],
)
def test_every_prompt_input_of_an_encoder_is_found(find_text_inputs, class_type, prompt_names, other_names):
    encoder = create_node(class_type, clip=CLIP, **dict.fromkeys(prompt_names + other_names, OLD))
    assert find_text_inputs({"2": encoder}) == {f"2.{name}" for name in prompt_names}


@pytest.mark.parametrize(
    ("class_type", "inputs", "expected"),
    [
        ("ConditioningConcat", {"conditioning_to": ["a", 0], "conditioning_from": ["b", 0]}, {"a.text", "b.text"}),
        ("ComfySwitchNode", {"switch": True, "on_true": ["a", 0], "on_false": ["b", 0]}, {"a.text", "b.text"}),
        ("WanTrackToVideo", {"positive": ["a", 0], "negative": ["b", 0], "tracks": "[]"}, {"a.text"}),
    ],
    ids=["concat", "switch", "tracks"],
)
def test_search_passes_through_other_nodes(find_text_inputs, class_type, inputs, expected):
    encoders = {node_id: create_node("CLIPTextEncode", clip=CLIP, text=OLD) for node_id in "ab"}
    assert find_text_inputs(encoders | {"2": create_node(class_type, **inputs)}) == expected


def test_guider_without_an_input_named_positive(find_text_inputs):
    guider = create_node("DualCFGGuider", model=["5", 0], negative=["3", 0], cond2=["3", 0], cond1=["2", 0])
    sampler = create_node("SamplerCustomAdvanced", guider=["guider", 0])
    assert find_text_inputs({"guider": guider, "6": sampler}) == {"2.text"}


@pytest.mark.parametrize("class_type", ["PrimitiveString", "PrimitiveStringMultiline"])
def test_prompt_node_selects_a_string_node(find_text_inputs, class_type):
    nodes = {
        "subject": create_node(class_type, value=OLD),
        "styled": create_node("StringConcatenate", string_a=["subject", 0], string_b="oil paint", delimiter=", "),
        "2": create_node("CLIPTextEncode", clip=CLIP, text=["styled", 0]),
    }
    assert find_text_inputs(nodes) == {"2.text"}
    assert find_text_inputs(nodes, "subject") == {"subject.value"}
    for prompt_node_id, message in [
        ("styled", "several text inputs: string_a, string_b"),
        ("4", "EmptyLatentImage has no text input"),
        ("99", "no node with that id"),
    ]:
        with pytest.raises(ToolError, match=message):
            find_text_inputs(nodes, prompt_node_id)


def test_cfg_alone_is_a_control_with_tag_off(load_workflow):
    nodes = bundled.load_api_workflow("tag_sdxl")
    # A distilled second stage, which must stay at cfg 1.
    nodes["second"] = create_node("KSampler", **nodes["6"]["inputs"] | {"cfg": 1, "latent_image": ["6", 0]})
    nodes["7"]["inputs"]["samples"] = ["second", 0]
    workflow, definitions = load_workflow(nodes)

    def get_etas_and_cfgs(*texts):
        settings = SettingParser(workflow, definitions).parse_settings(texts)
        jobs = {label: workflow.create_job(values, seed=1) for label, values in settings.items()}
        inputs = [("5", "eta"), ("6", "cfg"), ("second", "cfg")]
        return {label: [job[node_id]["inputs"][name] for node_id, name in inputs] for label, job in jobs.items()}

    control = {"off": [1, 7, 1], "off, cfg 3": [1, 3, 1]}
    assert get_etas_and_cfgs("cfg=3") == control | {"eta 1.1, mode auto": [1.1, 7, 1]}
    assert get_etas_and_cfgs("cfg=3", "eta = 1.2, cfg = 3") == control | {"eta 1.2, mode auto, cfg 3": [1.2, 3, 1]}
