"""Eviction from the report archive, which is too slow to reach through a server."""

from comfyui_tag.nodes.reports.archive import MAX_SAMPLER_RUNS, Job, ReportArchive, get_time_ms


def create_prompt(seed):
    return {
        "tag": {"class_type": "TAGModelPatch", "inputs": {}},
        "sample": {"class_type": "KSampler", "inputs": {"model": ["tag", 0], "seed": seed}},
    }


def test_job_whose_reports_were_evicted_is_incomplete():
    archive = ReportArchive()
    report = {"prompt_id": "0", "sampler": "sample"}
    first_job = Job("0", create_prompt(0), get_time_ms())
    for seed in range(MAX_SAMPLER_RUNS):
        archive.add_reports(str(seed), create_prompt(seed), "sample", [report])
    cached_job = Job("cached", create_prompt(0), get_time_ms() + 1, {"tag", "sample"}, ["sample"])
    assert archive.find_reports(first_job) == ({"sample": [report]}, True)
    assert archive.find_reports(cached_job) == ({"sample": [report | {"prompt_id": "cached"}]}, True)

    archive.add_reports("last", create_prompt(-1), "sample", [report])
    assert archive.find_reports(first_job) == ({}, False)
    assert archive.find_reports(cached_job) == ({}, False)
    last_job = Job("last", create_prompt(-1), get_time_ms() + 1, {"tag"}, ["sample"])
    assert archive.find_reports(last_job) == ({"sample": [report]}, True)
