"""Eviction from the report archive, which is too slow to reach through a server."""

import pytest

import nodes
from comfyui_tag.nodes.reports.archive import MAX_SAMPLER_RUNS, Job, ReportArchive, get_time_ms
from tools.client import create_node
from tools.host import NODES

REPORT = {"prompt_id": "0", "sampler": "sample"}


def create_prompt(seed):
    return {
        "window": create_node("TAGWindow"),
        "tag": create_node("TAGModelPatch", window=["window", 0]),
        "sample": create_node("KSampler", model=["tag", 0], seed=seed),
    }


def create_cached_job(seed):
    return Job("cached", create_prompt(seed), get_time_ms() + 1, {"window", "tag", "sample"}, ["sample"])


@pytest.fixture(autouse=True)
def register_tag_nodes(monkeypatch):
    """As the server does when it loads the pack."""
    for node_id in ("TAGWindow", "TAGModelPatch"):
        monkeypatch.setitem(nodes.NODE_CLASS_MAPPINGS, node_id, NODES[node_id])


def create_full_archive():
    archive = ReportArchive()
    for seed in range(MAX_SAMPLER_RUNS):
        archive.add_reports(str(seed), create_prompt(seed), "sample", [REPORT])
    return archive


def test_job_whose_reports_were_evicted_is_incomplete():
    first_job = Job("0", create_prompt(0), get_time_ms())
    archive = create_full_archive()
    assert archive.find_reports(first_job) == ({"sample": [REPORT]}, True)
    assert archive.find_reports(create_cached_job(0)) == ({"sample": [REPORT | {"prompt_id": "cached"}]}, True)

    archive.add_reports("last", create_prompt(-1), "sample", [REPORT])
    assert archive.find_reports(first_job) == ({}, False)
    assert archive.find_reports(create_cached_job(0)) == ({}, False)


def test_eviction_leaves_other_jobs_complete():
    archive = create_full_archive()
    archive.add_reports("last", create_prompt(-1), "sample", [REPORT])
    last_job = Job("last", create_prompt(-1), get_time_ms() + 1, {"window", "tag"}, ["sample"])
    assert archive.find_reports(last_job) == ({"sample": [REPORT]}, True)
    assert archive.find_reports(create_cached_job(1)) == ({"sample": [REPORT | {"prompt_id": "cached"}]}, True)
