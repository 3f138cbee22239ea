"""Backward compatibility with files saved by each release. The files in `released/` are never edited."""

import json
from pathlib import Path

import pytest

from support import browser

RELEASE_DIRECTORY = Path(__file__).parent / "released"
COMMON_REPORTS = {"TAG step rule (eta 1.23, radial 1.02, balanced)", "TAG CFG rule (strength 2.5, fixed)"}
COMMON_REPORTS |= {"TAG CFG rule (strength 0.5, adaptive)", "TAG CFG rule (strength 3, fixed)"}
EXPECTED_REPORTS = {
    "1.0.0": COMMON_REPORTS | {"TAG step rule (eta 1.07, paper)"},
    "1.1.0": COMMON_REPORTS | {"TAG step rule (eta 1.07, radial 0.985, auto)", "TAG step rule (eta 1.15, auto)"},
    "1.2.0": COMMON_REPORTS
    | {"TAG step rule (eta 1.07, radial 0.985, auto)", "TAG step rule (eta 1.15, radial 0.97, auto)"},
}
EXPECTED_REPORTS["1.3.0"] = EXPECTED_REPORTS["1.2.0"]
VERSIONS = sorted(directory.name for directory in RELEASE_DIRECTORY.iterdir())
parametrize_releases = pytest.mark.parametrize("version", VERSIONS)


def load_fixture(version, name):
    return json.loads((RELEASE_DIRECTORY / version / f"{name}.json").read_text("utf-8"))


def extract_interface(node_info):
    """Return the fields of a node's /object_info entry that a saved file depends on."""
    inputs = []
    for group, names in node_info["input_order"].items():
        for name in names if group != "hidden" else ():
            input_type, details = node_info["input"][group][name]
            limits = {key: details[key] for key in ("default", "min", "max", "options") if key in details}
            inputs.append({"name": name, "type": input_type, "optional": group == "optional", **limits})
    return {"inputs": inputs, "outputs": node_info["output"], "lists": node_info["output_is_list"]}


@parametrize_releases
def test_interface_is_append_only(server, version):
    for node_id, released in load_fixture(version, "interface").items():
        current = extract_interface(server.send_request("GET", f"/object_info/{node_id}")[node_id])
        for field in ("outputs", "lists"):
            assert current[field][: len(released[field])] == released[field]
        for released_input, current_input in zip(
            released["inputs"], current["inputs"][: len(released["inputs"])], strict=True
        ):
            assert set(released_input.get("options", ())) <= set(current_input.get("options", ()))
            # A saved file holds every required value, so only those may get a new default.
            mutable_keys = {"options"} if released_input["optional"] else {"options", "default"}
            assert all(current_input[key] == value for key, value in released_input.items() if key not in mutable_keys)
        assert all(current_input["optional"] for current_input in current["inputs"][len(released["inputs"]) :])


@parametrize_releases
def test_api_file_runs_with_its_values(server, version):
    prompt_id = server.run_prompt(load_fixture(version, "api")).history["prompt"][1]
    # The releases' files share samplers, and a cached one reports only here.
    reports = server.send_request("GET", f"/tag/reports/{prompt_id}")["reports"]
    texts = {report["text"].split(" acted")[0] for report in reports}
    assert texts >= EXPECTED_REPORTS[version]


@pytest.mark.parametrize("frontend", ["bundled", "newest"])
def test_saved_workflows_load_with_all_inputs(servers, frontend):
    with browser.launch_chromium() as chromium, browser.open_frontend(chromium, servers[frontend]) as page:
        for version in VERSIONS:
            browser.load_workflow(page, load_fixture(version, "workflow"))
            exported = browser.export_prompt(page)
            for key, node in load_fixture(version, "api").items():
                assert exported[key]["class_type"] == node["class_type"], version
                assert {name: exported[key]["inputs"].get(name) for name in node["inputs"]} == node["inputs"], version
        assert page.errors == []
