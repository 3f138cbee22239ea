"""Reports over the real server's websocket and HTTP route."""

import json
import math

import pytest
from PIL import Image

from support.api_prompts import create_prompt
from tools.client import ResponseError, create_node


def fetch_job(server, finished_job):
    return server.send_request("GET", f"/tag/reports/{finished_job.history['prompt'][1]}")


def add_switch(prompt, is_on):
    """Add a switch between the latent before the sampler and the one after it."""
    prompt["switch"] = create_node("LazySwitch", switch=is_on, on_false=["empty", 0], on_true=["sample", 0])
    prompt["end"] = create_node("PreviewAny", source=["switch", 0])
    return prompt


def test_report_reaches_the_client_and_the_log(server):
    finished = server.run_prompt(create_prompt(seed=7, eta=1.25))
    (report,) = finished.get_events("tag.report")
    text = "TAG step rule (eta 1.25, paper) acted on 3 of 4 steps."
    expected = {"node": "tag", "sampler": "sample", "text": text, "idle": False, "steps": [1.25, 1.25, 1.25, None]}
    expected |= {"off_value": 1.0, "prompt_id": finished.history["prompt"][1], "warning": False, "unit": "steps"}
    expected |= {"settings": "eta 1.25, paper", "cause": None, "cause_values": {}, "remarks": []}
    expected |= {"effects": [{"effect": "shapes", "first": 1, "last": 3, "count": 3}]}
    assert [change is None for change in report.pop("changes")] == [False, False, False, True]
    assert report == expected
    assert server.read_log().count(text) == 1


def test_change_is_the_share_of_the_step(server):
    small, large = (
        server.run_prompt(create_prompt(seed=8, eta=eta)).get_events("tag.report")[0]["changes"][0] for eta in (1.01, 2)
    )
    assert large == pytest.approx(100 * small, rel=1e-3)
    (radial,) = server.run_prompt(create_prompt(seed=8, eta=1.05, radial=1.05)).get_events("tag.report")
    assert radial["changes"][:3] == pytest.approx([0.05] * 3, rel=1e-3)


def test_nan_never_reaches_the_client(server):
    prompt = create_prompt()
    prompt["load"] = create_node("BrokenGaussian")
    (report,) = server.run_prompt(prompt).get_events("tag.report")
    assert "NaN or infinity" in report["text"]
    assert json.dumps(report, allow_nan=False)


@pytest.mark.parametrize("pieces", ["tiles", "steps"])
def test_node_with_several_runs_gets_one_report(server, pieces):
    prompt = create_prompt(eta=1.31 if pieces == "tiles" else 1.32)
    prompt["sample"] = create_node("InPieces", model=["tag", 0], pieces=pieces)
    (report,) = server.run_prompt(prompt).get_events("tag.report")
    assert report["text"].endswith("acted on 12 of 20 steps.")
    assert server.read_log().count(report["text"].partition(" acted")[0]) == 1


@pytest.mark.parametrize("sampler_id", ["sample", "renumbered"])
def test_cached_sampler_has_its_report(server, sampler_id):
    prompt = create_prompt(seed=9 + len(sampler_id))
    (report,) = server.run_prompt(prompt).get_events("tag.report")
    prompt[sampler_id] = prompt.pop("sample")
    prompt["end"] = create_node("PreviewAny", source=[sampler_id, 0])
    cached_job = server.run_prompt(prompt)
    assert cached_job.get_events("tag.report") == []
    expected_report = report | {"prompt_id": cached_job.history["prompt"][1], "sampler": sampler_id}
    assert fetch_job(server, cached_job) == {"state": "finished", "reports": [expected_report], "complete": True}


@pytest.mark.parametrize(
    ("png_info", "expected_ids"),
    [
        ({"workflow": {"id": "tab", "extra": {"tag_submission_id": "abc"}}}, ["tab", "abc"]),
        ({"workflow": {"id": "tab", "extra": "text"}}, ["tab", None]),
        ({"workflow": '{"id": "tab"}'}, [None, None]),
        ([{"workflow": {"id": "tab"}}], [None, None]),
    ],
)
def test_origin_of_a_job_with_any_png_info(server, png_info, expected_ids):
    # A prompt that is read from a saved image has such a NaN for a node that always reruns.
    prompt = {"end": create_node("PreviewAny", source="text") | {"is_changed": [math.nan]}}
    request = {"prompt": prompt, "extra_data": {"extra_pnginfo": png_info}}
    prompt_id = server.send_request("POST", "/prompt", json=request)["prompt_id"]
    server.run_prompt(create_prompt())  # Jobs run in order, so the first one has now ended.
    try:
        status = server.send_request("GET", f"/tag/reports/{prompt_id}?origin")
    finally:
        # Core's own job list, which the frontend in later tests reads, fails on such an entry.
        server.send_request("POST", "/history", json={"delete": [prompt_id]})
    assert [status["workflow_id"], status["submission_id"]] == expected_ids
    assert status["prompt"]["end"]["inputs"] == {"source": "text"}
    assert json.dumps(status, allow_nan=False)


def test_unknown_job_is_not_found(server):
    with pytest.raises(ResponseError, match="404: No job"):
        server.send_request("GET", "/tag/reports/none")


def test_branch_that_a_switch_turned_off_has_no_report(server):
    job_on, job_off = (server.run_prompt(add_switch(create_prompt(seed=30), is_on)) for is_on in (True, False))
    assert [report["sampler"] for report in fetch_job(server, job_on)["reports"]] == ["sample"]
    # The server can't tell which cached branch a lazy input took.
    assert fetch_job(server, job_off) == {"state": "finished", "reports": [], "complete": False}


def test_replacing_a_loaded_file_does_not_rewrite_earlier_jobs(server):
    prompt = create_prompt(seed=31)
    prompt["file"] = create_node("LoadImage", image="replaced.png")
    prompt["empty"] = create_node("ImageToLatent", pixels=["file", 0])
    prompt["sample"]["inputs"]["denoise"] = 0.8
    jobs = []
    for color in ("white", "white", "red", "red"):
        Image.new("RGB", (64, 64), color).save(server.base_directory / "input" / "replaced.png")
        jobs.append(server.run_prompt(prompt))
    white, red = (jobs[index].get_events("tag.report")[0]["changes"] for index in (0, 2))
    assert white != red
    statuses = [fetch_job(server, job) for job in jobs]
    assert [[report["changes"] for report in status["reports"]] for status in statuses] == [[white], [white], [red], []]
    assert [status["complete"] for status in statuses] == [True, True, True, False]


def test_sheet_names_only_a_node_that_changed_its_images(server):
    def render_sheet(first_stage):
        prompt = add_switch(create_prompt(seed=32), is_on=False)
        prompt["sweep"] = create_node("TAGSweep", model=["load", 0], rule="step rule, paper", values="1.1")
        second_inputs = prompt["sample"]["inputs"] | {"model": ["sweep", 0], "latent_image": [first_stage, 0]}
        prompt["second"] = create_node("KSampler", **second_inputs)
        prompt["decode"] = create_node("LatentToImage", samples=["second", 0])
        prompt["sheet"] = create_node("TAGSheet", images=["decode", 0], labels=["sweep", 1])
        prompt["end"] = create_node("PreviewImage", images=["sheet", 0])
        # The same images under explicit labels are the reference.
        prompt["texts"] = create_node("Texts", texts=expected_labels[first_stage])
        prompt["reference sheet"] = create_node("TAGSheet", images=["decode", 0], labels=["texts", 0])
        prompt["reference"] = create_node("PreviewImage", images=["reference sheet", 0])
        outputs = server.run_prompt(prompt).history["outputs"]
        return [server.download_image(outputs[node_id]["images"][0]) for node_id in ("end", "reference")]

    expected_labels = {
        "sample": "off + TAG node #tag|eta 1.1, paper + TAG node #tag",
        "switch": "off|eta 1.1, paper",
    }
    # In the second and third jobs, the first sampler is cached.
    for first_stage in ("sample", "switch", "sample"):
        actual_sheet, expected_sheet = render_sheet(first_stage)
        assert actual_sheet.tobytes() == expected_sheet.tobytes()
