"""The bundled API files on a real server, with ComfyUI's networks at reduced size instead of the checkpoints."""

import io
import re

import av
import numpy as np
import pytest
from PIL import Image

from support import bundled
from tools.client import create_node
from tools.project import ToolError

OFF_VALUES = {"eta": 1.0, "strength": 0.0}
DISTILLED_WORKFLOWS = ["tag_z_image_turbo", "tag_ltx23_i2v"]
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
TILE_SCALE = 2  # TAG Sheet enlarges a 64-pixel image by this factor.


@pytest.fixture(scope="module")
def node_definitions(server):
    return server.send_request("GET", "/object_info")


def load_prompt(name):
    return bundled.shrink_prompt(bundled.load_api_workflow(name))


def disable_tag(prompt):
    for node in prompt.values():
        if node["class_type"].startswith("TAG"):
            node["inputs"] |= {name: value for name, value in OFF_VALUES.items() if name in node["inputs"]}
    return prompt


def find_node_id(prompt, class_type_prefix):
    (node_id,) = (node_id for node_id, node in prompt.items() if node["class_type"].startswith(class_type_prefix))
    return node_id


def run_workflow(server, prompt):
    """Return the `tag.report` messages of `prompt`, and the contents of the file that it saves."""
    job = server.run_prompt(prompt)
    (file,) = job.history["outputs"][find_node_id(prompt, "Save")]["images"]
    return job.get_events("tag.report"), server.download_file(file)


def decode_frames(file_contents):
    with av.open(io.BytesIO(file_contents)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]).astype(int)


def decode_audio(file_contents):
    with av.open(io.BytesIO(file_contents)) as container:
        return np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)


def render_frames(server, prompt, source=None):
    """Return the frames of the output `source`, by default VAE Decode's, without video compression."""
    preview = create_node("PreviewImage", images=source or [find_node_id(prompt, "VAEDecode"), 0])
    prompt = {node_id: node for node_id, node in prompt.items() if not node["class_type"].startswith("Save")}
    files = server.run_prompt(prompt | {"preview": preview}).history["outputs"]["preview"]["images"]
    return np.stack([np.array(server.download_image(file)) for file in files])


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


def insert_sweep(prompt, sampler_id, **sweep_inputs):
    """Add a Sweep of off and the default eta before one sampler, and a Sheet. Existing TAG nodes stay."""
    sampler_inputs = prompt[sampler_id]["inputs"]
    sweep_inputs |= {"model": sampler_inputs["model"], "rule": "step rule, auto", "values": "1.1"}
    sampler_inputs["model"] = ["sweep", 0]
    return prompt | {
        "sweep": create_node("TAGSweep", **sweep_inputs),
        "sheet": create_node("TAGSheet", images=[find_node_id(prompt, "VAEDecode"), 0], labels=["sweep", 1]),
    }


@pytest.mark.parametrize("name", [name for name in bundled.WORKFLOW_NAMES if name != "tag_compare"])
def test_workflow_saves_a_file_that_tag_changes(server, node_definitions, name):
    bundled.skip_if_too_old(name, node_definitions)
    reports, file_on = run_workflow(server, load_prompt(name))
    _, file_off = run_workflow(server, disable_tag(load_prompt(name)))

    assert len(reports) == (2 if name in TWO_SAMPLER_WORKFLOWS else 1)
    for report in reports:
        assert any(report["changes"]), report["text"]
        assert not report["warning"], report["text"]
    frames_on, frames_off = decode_frames(file_on), decode_frames(file_off)
    assert frames_on.shape == frames_off.shape == (*OUTPUT_SHAPES.get(name, (1, 64, 64)), 3)
    assert np.abs(frames_on - frames_off).mean() > (0.01 if name in DISTILLED_WORKFLOWS else 0.1)


@pytest.mark.parametrize("name", ["tag_minimax_h3", "tag_ltx23_i2v"])
def test_video_keeps_stereo_audio_that_tag_changes_slightly(server, node_definitions, name):
    bundled.skip_if_too_old(name, node_definitions)
    audio_on = decode_audio(run_workflow(server, load_prompt(name))[1])
    audio_off = decode_audio(run_workflow(server, disable_tag(load_prompt(name)))[1])
    assert audio_on.shape == audio_off.shape
    assert len(audio_on) == 2
    assert 0 < (audio_on - audio_off).std() < 0.5 * audio_off.std()


def patch_hires_pass_only(prompt):
    prompt["6"]["inputs"]["model"] = ["1", 0]


def connect_start_image(prompt):
    prompt["image"] = create_node("SmallLoadImage")
    prompt["7"]["inputs"]["start_image"] = ["image", 0]


def enable_four_step_loras(prompt):
    for lora_id in ("18", "19"):
        prompt[lora_id]["inputs"]["strength_model"] = 1.0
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
def test_tag_acts_after_the_edit_that_a_note_describes(server, name, edit_prompt):
    prompt = load_prompt(name)
    edit_prompt(prompt)
    frames_on = render_frames(server, prompt).astype(int)
    frames_off = render_frames(server, disable_tag(prompt))
    assert np.abs(frames_on - frames_off).mean() > 0.01


def test_compare_sheet_contains_the_single_runs(server):
    reports, file_contents = run_workflow(server, load_prompt("tag_compare"))
    expected_settings = ["eta 1, auto", "eta 1.05, auto", "eta 1.1, auto", "eta 1.2, auto", "eta 1.2, paper"]
    assert [re.search(r"\((.*?)\)", report["text"])[1] for report in reports] == expected_settings

    sheets = decode_frames(file_contents)
    off_top, off_left = find_tile(sheets, render_frames(server, disable_tag(load_prompt("tag_sdxl"))))
    default_top, default_left = find_tile(sheets, render_frames(server, load_prompt("tag_sdxl")))
    assert default_top == off_top
    assert (default_left - off_left) // (64 * TILE_SCALE) == expected_settings.index("eta 1.1, auto")


@pytest.mark.parametrize("name", ["tag_wan22_5b", "tag_wan22_14b"])
def test_video_sheet_contains_the_single_runs(server, name):
    if name == "tag_wan22_5b":
        prompt = insert_sweep(load_prompt(name), "9")
    else:
        prompt = insert_sweep(load_prompt(name), "13", second_model=["12", 0])
        prompt["14"]["inputs"]["model"] = ["sweep", 2]
    sheets = render_frames(server, prompt, ["sheet", 0])
    prompt[find_node_id(prompt, "CreateVideo")]["inputs"]["images"] = ["sheet", 0]
    assert decode_frames(run_workflow(server, prompt)[1]).shape == sheets.shape

    off_position = find_tile(sheets, render_frames(server, disable_tag(load_prompt(name))))
    default_position = find_tile(sheets, render_frames(server, load_prompt(name)))
    assert off_position < default_position


def test_sheet_label_names_a_tag_node_outside_the_sweep(server):
    prompt = insert_sweep(load_prompt("tag_wan22_14b"), "13")
    actual = render_frames(server, prompt, ["sheet", 0])
    prompt["labels"] = create_node("Texts", texts="off + TAG node #12|eta 1.1, auto + TAG node #12")
    prompt["sheet"]["inputs"]["labels"] = ["labels", 0]
    expected = render_frames(server, prompt, ["sheet", 0])
    # The lower half holds the metrics, which differ because no typed label is exactly "off".
    half_height = actual.shape[1] // 2
    assert np.array_equal(actual[:, :half_height], expected[:, :half_height])


def test_second_model_output_requires_its_input(server):
    prompt = insert_sweep(load_prompt("tag_wan22_14b"), "13")
    prompt["14"]["inputs"]["model"] = ["sweep", 2]
    with pytest.raises(ToolError, match="second_model input"):
        server.run_prompt(prompt)


def test_inspect_metrics_reach_history(server):
    prompt = load_prompt("tag_inspect")
    node_ids = {node["_meta"]["title"]: node_id for node_id, node in prompt.items()}
    prompt[node_ids["TAG Inspect"]]["inputs"]["steps"] = "2, 9"
    outputs = server.run_prompt(prompt).history["outputs"]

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
    expected_mode = {"tag_sd3": "adaptive", "tag_sdxl_pag": "fixed"}.get(name, "auto")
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
