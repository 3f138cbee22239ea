"""The bundled API files on a real server, with ComfyUI's networks at reduced size instead of the checkpoints."""

import io
import json
import re
from functools import cache
from typing import NamedTuple

import av
import numpy as np
import pytest
from PIL import Image

from support import bundled
from support.bundled import find_node_id
from tools.client import create_node
from tools.project import ToolError

DISTILLED_WORKFLOWS = ["tag_krea2_turbo", "tag_ltx23_i2v", "tag_z_image_turbo"]
TWO_SAMPLER_WORKFLOWS = ["tag_wan22_14b", "tag_wan22_14b_i2v", "tag_sdxl_hires", "tag_ltx23_i2v"]
# Frame count, height and width after `shrink_prompt`, for each output that is not one 64 by 64 image.
OUTPUT_SHAPES = {
    "tag_ltx23_i2v": (9, 128, 128),
    "tag_minimax_h3": (5, 64, 64),
    "tag_sdxl_hires": (1, 96, 96),
    "tag_sv3d": (3, 64, 64),
    "tag_wan22_14b": (5, 64, 64),
    "tag_wan22_14b_i2v": (5, 64, 64),
    "tag_wan22_5b": (5, 64, 64),
}
PAPER_MODES = {
    "tag_sd3": "adaptive",
    "tag_sdxl_pag": "fixed",
    "tag_sv3d": "paper",
    "tag_wan22_14b": "adaptive",
    "tag_wan22_5b": "adaptive",
}
TILE_SCALE = 2  # TAG Sheet enlarges a 64-pixel image by this factor.


@pytest.fixture(scope="module")
def node_definitions(server):
    return server.send_request("GET", "/object_info")


def load_prompt(name):
    return bundled.shrink_prompt(bundled.load_api_workflow(name))


def disable_tag(prompt):
    return bundled.set_tag_inputs(prompt, bundled.OFF_VALUES)


class Result(NamedTuple):
    reports: list[dict]
    outputs: dict
    saved_file: bytes
    frames: np.ndarray  # What the saved file shows, without video compression.


@pytest.fixture(scope="module")
def run_workflow(server):
    """A function from a prompt to its `Result`. Several tests need the same run, so each is queued once."""

    @cache
    def run_serialized(serialized_prompt):
        prompt = json.loads(serialized_prompt)
        save_id = find_node_id(prompt, "Save")
        save_inputs = prompt[save_id]["inputs"]
        image_inputs = prompt[save_inputs["video"][0]]["inputs"] if "video" in save_inputs else save_inputs
        job = server.run_prompt(prompt | {"preview": create_node("PreviewImage", images=image_inputs["images"])})
        outputs = job.history["outputs"]
        (saved_file,) = outputs[save_id]["images"]
        frames = np.stack([np.array(server.download_image(file), int) for file in outputs["preview"]["images"]])
        return Result(job.get_events("tag.report"), outputs, server.download_file(saved_file), frames)

    return lambda prompt: run_serialized(json.dumps(prompt, sort_keys=True))


def decode_frames(file_contents):
    with av.open(io.BytesIO(file_contents)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]).astype(int)


def decode_audio(file_contents):
    with av.open(io.BytesIO(file_contents)) as container:
        return np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)


def find_tile(sheets, frames):
    """Return the (top, left) at which each of `sheets` holds its item of `frames`, pixel for pixel."""
    tile = frames.repeat(TILE_SCALE, axis=1).repeat(TILE_SCALE, axis=2)
    height, width = tile.shape[1:3]
    candidates = np.argwhere((sheets[0] == tile[0, 0, 0]).all(axis=-1)).tolist()
    (position,) = (
        (top, left)
        for top, left in candidates
        if np.array_equal(sheets[:, top : top + height, left : left + width], tile)
    )
    return position


def insert_sweep(prompt, model_input_id):
    """Add a Sweep of off and the default eta, and a Sheet, as tag_compare's note says. Existing TAG nodes stay."""
    inputs = prompt[model_input_id]["inputs"]
    decoded = [find_node_id(prompt, "VAEDecode"), 0]
    prompt["sweep"] = create_node("TAGSweep", model=inputs["model"], rule="step rule, auto", values="1.1")
    prompt["sheet"] = create_node("TAGSheet", images=decoded, labels=["sweep", 1])
    inputs["model"] = ["sweep", 0]
    prompt[find_node_id(prompt, "CreateVideo")]["inputs"]["images"] = ["sheet", 0]
    return prompt


def insert_auto(prompt, model_input_id, **patch_inputs):
    inputs = prompt[model_input_id]["inputs"]
    defaults = {"model": inputs["model"], "eta": 1.1, "radial": 1.0, "mode": "auto"}
    prompt[f"auto_{model_input_id}"] = create_node("TAGModelPatch", **defaults | patch_inputs)
    inputs["model"] = [f"auto_{model_input_id}", 0]
    return prompt


def assert_every_report_acts(result, expected_count):
    assert len(result.reports) == expected_count
    for report in result.reports:
        assert any(report["changes"]), report["text"]
        assert not report["warning"], report["text"]


@pytest.mark.parametrize("name", [name for name in bundled.WORKFLOW_NAMES if name not in bundled.SWEEP_WORKFLOW_NAMES])
def test_workflow_saves_a_file_that_tag_changes(run_workflow, node_definitions, name):
    bundled.skip_if_too_old(name, node_definitions)
    on, off = run_workflow(load_prompt(name)), run_workflow(disable_tag(load_prompt(name)))

    assert_every_report_acts(on, 2 if name in TWO_SAMPLER_WORKFLOWS else 1)
    frames_on, frames_off = decode_frames(on.saved_file), decode_frames(off.saved_file)
    assert frames_on.shape == frames_off.shape == (*OUTPUT_SHAPES.get(name, (1, 64, 64)), 3)
    assert np.abs(frames_on - frames_off).mean() > (0.01 if name in DISTILLED_WORKFLOWS else 0.1)


@pytest.mark.parametrize(("name", "max_relative_change"), [("tag_minimax_h3", 0), ("tag_ltx23_i2v", 0.5)])
def test_video_keeps_its_stereo_audio(run_workflow, node_definitions, name, max_relative_change):
    """auto changes only MiniMax's last step. LTX's network reads the changed video when it predicts the audio."""
    bundled.skip_if_too_old(name, node_definitions)
    audio_on = decode_audio(run_workflow(load_prompt(name)).saved_file)
    audio_off = decode_audio(run_workflow(disable_tag(load_prompt(name))).saved_file)
    assert audio_on.shape == audio_off.shape
    assert len(audio_on) == 2
    assert audio_off.std() > 0
    assert (audio_on - audio_off).std() <= max_relative_change * audio_off.std()


def patch_hires_pass_only(prompt):
    prompt["5"]["inputs"]["eta"] = 1.2
    prompt["6"]["inputs"]["model"] = ["1", 0]


def connect_start_image(prompt):
    prompt["image"] = create_node("SmallLoadImage")
    prompt["7"]["inputs"]["start_image"] = ["image", 0]


def enable_four_step_loras(prompt):
    for lora_id in ("18", "19"):
        prompt[lora_id]["inputs"]["strength_model"] = 1.0
    prompt["13"]["inputs"]["model"] = prompt.pop("11")["inputs"]["model"]
    prompt["13"]["inputs"] |= {"steps": 4, "cfg": 1.0, "end_at_step": 2}
    prompt["14"]["inputs"] |= {"steps": 4, "cfg": 1.0, "start_at_step": 2}


@pytest.mark.parametrize(
    ("name", "edit_prompt"),
    [
        ("tag_sdxl_hires", patch_hires_pass_only),
        ("tag_wan22_5b", connect_start_image),
        ("tag_wan22_14b_i2v", enable_four_step_loras),
    ],
)
def test_tag_acts_after_the_edit_that_a_note_describes(run_workflow, name, edit_prompt):
    prompt = load_prompt(name)
    edit_prompt(prompt)
    frames_on = run_workflow(prompt).frames
    assert np.abs(frames_on - run_workflow(disable_tag(prompt)).frames).mean() > 0.01


@pytest.mark.parametrize(
    ("name", "model_input_ids"), [("tag_wan22_5b", ["8"]), ("tag_wan22_14b", ["13", "14"]), ("tag_sv3d", ["8"])]
)
def test_auto_acts_beside_the_papers_rule_when_added_as_the_note_says(run_workflow, name, model_input_ids):
    prompt, patch_inputs = load_prompt(name), {}
    if name == "tag_sv3d":
        prompt["late"] = create_node("TAGWindow", start_percent=0.6, end_percent=1.0, fade=0.0)
        patch_inputs["window"] = ["late", 0]
    for node_id in model_input_ids:
        insert_auto(prompt, node_id, **patch_inputs)
    result = run_workflow(prompt)
    assert_every_report_acts(result, 2 * len(model_input_ids))
    assert np.abs(result.frames - run_workflow(load_prompt(name)).frames).mean() > 0.01


def test_compare_sheet_contains_the_single_runs(run_workflow):
    result = run_workflow(load_prompt("tag_compare"))
    expected_settings = ["eta 1, auto", "eta 1.05, auto", "eta 1.1, auto", "eta 1.2, auto", "eta 1.2, paper"]
    assert [re.search(r"\((.*?)\)", report["text"])[1] for report in result.reports] == expected_settings

    sheets = decode_frames(result.saved_file)
    off_top, off_left = find_tile(sheets, run_workflow(disable_tag(load_prompt("tag_sdxl"))).frames)
    default_top, default_left = find_tile(sheets, run_workflow(load_prompt("tag_sdxl")).frames)
    assert default_top == off_top
    assert (default_left - off_left) // (64 * TILE_SCALE) == expected_settings.index("eta 1.1, auto")


def test_video_sheet_contains_the_single_runs(run_workflow):
    result = run_workflow(load_prompt("tag_compare_video"))
    assert decode_frames(result.saved_file).shape == result.frames.shape

    off, cfg_rule = disable_tag(load_prompt("tag_wan22_14b")), load_prompt("tag_wan22_14b")
    auto = insert_auto(insert_auto(disable_tag(load_prompt("tag_wan22_14b")), "13"), "14")
    positions = [find_tile(result.frames, run_workflow(prompt).frames) for prompt in (off, auto, cfg_rule)]
    assert positions[0] < positions[1] < positions[2]


def test_sweep_before_a_tag_guider_replaces_its_rule(run_workflow):
    sheets = run_workflow(insert_sweep(load_prompt("tag_wan22_5b"), "8")).frames
    off, auto = disable_tag(load_prompt("tag_wan22_5b")), insert_auto(disable_tag(load_prompt("tag_wan22_5b")), "8")
    assert find_tile(sheets, run_workflow(off).frames) < find_tile(sheets, run_workflow(auto).frames)


def test_sheet_label_names_a_tag_node_outside_the_sweep(run_workflow):
    prompt = insert_sweep(load_prompt("tag_wan22_14b"), "13")
    actual = run_workflow(prompt).frames
    prompt["labels"] = create_node("Texts", texts="off + TAG node #12|eta 1.1, auto + TAG node #12")
    prompt["sheet"]["inputs"]["labels"] = ["labels", 0]
    expected = run_workflow(prompt).frames
    # The lower half holds the metrics, which differ because no typed label is exactly "off".
    half_height = actual.shape[1] // 2
    assert np.array_equal(actual[:, :half_height], expected[:, :half_height])


def test_second_model_output_requires_its_input(run_workflow):
    prompt = load_prompt("tag_compare_video")
    del prompt[find_node_id(prompt, "TAGSweep")]["inputs"]["second_model"]
    with pytest.raises(ToolError, match="second_model input"):
        run_workflow(prompt)


def test_inspect_metrics_reach_history(server, run_workflow):
    prompt = load_prompt("tag_inspect")
    node_ids = {node["_meta"]["title"]: node_id for node_id, node in prompt.items()}
    prompt[node_ids["TAG Inspect"]]["inputs"]["steps"] = "2, 9"
    outputs = run_workflow(prompt).outputs

    inspect_output = outputs[node_ids["TAG Inspect"]]
    assert inspect_output["tag_kept_steps"] == [2, 9]
    assert [row["step"] for row in inspect_output["tag_sizes"]] == list(range(1, 26))
    assert all(min(row["radial"], row["tangential"]) > 0 for row in inspect_output["tag_sizes"])
    assert server.download_image(inspect_output["images"][0]).size == (768, 480)
    for title in ("Radial", "Tangential"):
        assert len(outputs[node_ids[title]]["images"]) == 1


def test_workflows_use_every_tag_node_and_no_other_pack(node_definitions):
    names = [name for name in bundled.WORKFLOW_NAMES if bundled.is_supported(name, node_definitions)]
    used_types = {node["class_type"] for name in names for node in bundled.load_api_workflow(name).values()}
    pack_types = {name for name in used_types if node_definitions[name]["python_module"].startswith("custom_nodes")}
    assert pack_types == {name for name in node_definitions if name.startswith("TAG")}


@pytest.mark.parametrize("name", bundled.WORKFLOW_NAMES)
def test_workflow_uses_auto_unless_it_follows_the_paper(name):
    tag_nodes = [node for node in bundled.load_api_workflow(name).values() if node["class_type"].startswith("TAG")]
    choices = [node["inputs"].get(input_name) for node in tag_nodes for input_name in ("mode", "rule", "scaling")]
    expected_mode = PAPER_MODES.get(name, "auto")
    assert {choice.split()[-1] for choice in choices if choice} == {expected_mode}


@pytest.mark.parametrize("name", bundled.WORKFLOW_NAMES)
def test_workflow_has_a_square_thumbnail_fixed_seeds_and_model_links(name):
    with Image.open(bundled.WORKFLOW_DIRECTORY / f"{name}.jpg") as thumbnail:
        assert thumbnail.width == thumbnail.height
    nodes = bundled.load_workflow(name)["nodes"]
    (note,) = (node["widgets_values"][0] for node in nodes if node["type"] == "MarkdownNote")
    for node in nodes:
        values = node.get("widgets_values", [])
        assert "randomize" not in values
        models = node["properties"].get("models", [])
        assert [model["name"] for model in models] == [value for value in values if str(value).endswith(".safetensors")]
        for model in models:
            assert model["url"].endswith("/" + model["name"])
            assert f"({model['url']}) in `models/{model['directory']}`" in note
