"""Invalid input, memory and node documentation, over the real server's API."""

import json
import math
import re

import pytest

from support.api_prompts import VALID_INPUTS, create_prompt, download_static_file
from tools.client import ResponseError, create_node
from tools.project import ROOT, ToolError


def remove_input(prompt, name):
    del prompt["tag"]["inputs"][name]
    return prompt


@pytest.mark.parametrize(
    ("prompt", "name", "error_type"),
    [
        (create_prompt(eta=9), "eta", "value_bigger_than_max"),
        (create_prompt(eta=-1), "eta", "value_smaller_than_min"),
        (create_prompt(radial=math.inf), "radial", "value_bigger_than_max"),
        (create_prompt("TAGCFGModelPatch", strength=21), "strength", "value_bigger_than_max"),
        (create_prompt("TAGSweep", values="1,5"), "values", "custom_validation_failed"),
        (create_prompt("TAGSweep", values="1" * 20000 + "x"), "values", "custom_validation_failed"),
        (remove_input(create_prompt(), "eta"), "eta", "required_input_missing"),
        (remove_input(create_prompt("TAGSweep"), "values"), "values", "required_input_missing"),
    ],
)
def test_one_invalid_input_gives_one_validation_error(server, prompt, name, error_type):
    with pytest.raises(ResponseError, match="returned 400") as rejection:
        server.send_request("POST", "/prompt", json={"prompt": prompt})
    (error,) = json.loads(rejection.value.body)["node_errors"]["tag"]["errors"]
    assert (error["extra_info"]["input_name"], error["type"]) == (name, error_type)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        (create_prompt(eta=math.nan), "TAGModelPatch: eta must be a number from 0 to 5, but is nan"),
        (create_prompt(mode="best"), "mode.*'best'"),
        (create_prompt(window={"start_percent": 0.7}), "TAGWindow: start_percent must be from 0 to end_percent .0.6."),
        (create_prompt("TAGSweep", second_values="6"), "TAGSweep: second_values must hold numbers from 0 to 5"),
    ],
)
def test_input_that_passes_validation_fails_before_sampling(server, prompt, message):
    events = []
    with pytest.raises(ToolError, match=message):
        server.run_prompt(prompt, events.append)
    server.send_request("POST", "/history", json={"clear": True})
    assert "progress" not in {event["type"] for event in events}


@pytest.mark.parametrize(
    ("prompt", "text", "message"),
    [
        (create_prompt(eta=["linked", 0]), "nan", "TAGModelPatch: eta must be a number from 0 to 5, but is nan"),
        (
            create_prompt("TAGCFGModelPatch", strength=["linked", 0]),
            "inf",
            "TAGCFGModelPatch: strength must be a number",
        ),
        (
            create_prompt(window={"end_percent": ["linked", 0]}),
            "60",
            "TAGWindow: end_percent must be a number from 0 to 1",
        ),
        (
            create_prompt(window={"start_percent": ["linked", 0]}),
            "0.9",
            "TAGWindow: start_percent must be from 0 to end",
        ),
    ],
)
def test_linked_value_fails_before_sampling_and_the_next_job_runs(server, prompt, text, message):
    events = []
    with pytest.raises(ToolError, match=message):
        server.run_prompt(prompt | {"linked": create_node("AnyFloat", text=text)}, events.append)
    # ComfyUI's history now holds a NaN, which the frontend in later tests couldn't parse.
    server.send_request("POST", "/history", json={"clear": True})
    assert "progress" not in {event["type"] for event in events}
    assert server.run_prompt(prompt | {"linked": create_node("AnyFloat", text="0.5")}).history["status"]["completed"]


@pytest.mark.parametrize(
    ("value", "message"),
    [(["empty", 0], "TAG_WINDOW.*TAGModelPatch"), (0.5, "TAGModelPatch: window must be the output of a TAG Window")],
)
def test_wrong_type_on_the_window_socket(server, value, message):
    prompt = create_prompt()
    prompt["tag"]["inputs"]["window"] = value
    with pytest.raises(ToolError, match=message):
        server.run_prompt(prompt)


def test_memory_is_constant_over_200_prompts(server):
    def measure_memory_after(seeds):
        for seed in seeds:
            prompt = create_prompt(seed=seed, size=1024, eta=1.1 + seed / 1000, mode="balanced")
            prompt["both"] = create_node("TAGCFGModelPatch", model=["tag", 0], **VALID_INPUTS["TAGCFGModelPatch"])
            prompt["sample"]["inputs"]["model"] = ["both", 0]
            if seed == seeds[-1]:
                prompt["end"] = create_node("Memory", latent=["sample", 0])
                return server.run_prompt(prompt).history["outputs"]["end"]
            server.send_request("POST", "/prompt", json={"prompt": prompt})
        return None

    before, after = measure_memory_after(range(10)), measure_memory_after(range(10, 210))
    assert after["tensors"][0] - before["tensors"][0] < 20
    # One latent kept for each prompt would be 52 MB.
    assert after["bytes"][0] - before["bytes"][0] < 30e6


def test_every_node_has_a_help_page_and_every_socket_a_tooltip(server):
    pack_nodes = {
        name: info for name, info in server.send_request("GET", "/object_info").items() if name.startswith("TAG")
    }
    assert set(pack_nodes) == {page.stem for page in (ROOT / "js" / "docs").iterdir()}
    for name, info in pack_nodes.items():
        assert "Tangential Amplifying" in info["display_name"]
        page = download_static_file(server, f"/extensions/comfyui-tag/docs/{name}.md").decode()
        for socket, (_, details) in (info["input"]["required"] | info["input"].get("optional", {})).items():
            assert details["tooltip"]
            assert f"`{socket}`" in page
        assert all(info["output_tooltips"])


def test_nodes_are_in_a_submenu_of_the_sampling_menu(server):
    object_info = server.send_request("GET", "/object_info")
    categories = {info["category"] for name, info in object_info.items() if name.startswith("TAG")}
    has_model_menu = any(info["category"].startswith("model/") for info in object_info.values())
    assert categories == {"model/sampling/TAG" if has_model_menu else "sampling/TAG"}


def test_chinese_translation_covers_every_socket(server):
    translated = server.send_request("GET", "/i18n")["zh"]["nodeDefs"]
    pack_nodes = {
        name: info for name, info in server.send_request("GET", "/object_info").items() if name.startswith("TAG")
    }
    assert set(translated) == set(pack_nodes)
    for name, info in pack_nodes.items():
        node = translated[name]
        assert set(node["inputs"]) == {*info["input"]["required"], *info["input"].get("optional", {})}
        assert list(node["outputs"]) == [str(index) for index in range(len(info["output"]))]
        sockets = [*node["inputs"].values(), *node["outputs"].values()]
        texts = [node["display_name"], node["description"], *(socket["tooltip"] for socket in sockets)]
        assert all(re.search(r"[\u4e00-\u9fff]", text) for text in texts)
