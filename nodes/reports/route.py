"""The HTTP route that returns a job's reports. docs/headless.md describes it."""

import json
from typing import Any

from aiohttp import web

from .archive import Job, ReportArchive, get_time_ms


def register_route(server: Any) -> None:
    # The archive is an attribute of the server, so that two installed copies of the pack share it.
    if hasattr(server, "tag_reports"):
        return
    server.tag_reports = ReportArchive()

    @server.routes.get("/tag/reports/{prompt_id}")
    async def handle_request(request: web.Request) -> web.Response:
        state, job, extra_data = _find_job(server.prompt_queue, request.match_info["prompt_id"])
        reports_by_node, is_complete = server.tag_reports.find_reports(job)
        reports = [report for node_reports in reports_by_node.values() for report in node_reports]
        body = {"state": state, "reports": reports, "complete": is_complete}
        if "origin" in request.query:
            body |= _describe_origin(job, extra_data)
        return web.json_response(body)


def _find_job(queue: Any, prompt_id: str) -> tuple[str, Job, dict[str, Any]]:
    """Return the job's state, the job, and its `extra_data`."""
    # In this order, a job that ends between the two lookups is still found.
    running_items, _ = queue.get_current_queue_volatile()
    for _, running_id, prompt, extra_data, *_ in running_items:
        if running_id == prompt_id:
            return "running", Job(prompt_id, prompt, get_time_ms()), extra_data
    if not (entry := queue.get_history(prompt_id).get(prompt_id)):
        raise web.HTTPNotFound(text="No job with that id is running or in the history.")

    _, _, prompt, extra_data, output_ids, *_ = entry["prompt"]
    status = entry["status"] or {}
    messages = dict(status.get("messages", ()))
    start_time_ms = messages.get("execution_start", {}).get("timestamp", 0)
    if not status.get("completed"):
        return "stopped", Job(prompt_id, prompt, start_time_ms), extra_data
    cached_ids = set(messages["execution_cached"]["nodes"])
    return "finished", Job(prompt_id, prompt, start_time_ms, cached_ids, output_ids), extra_data


def _describe_origin(job: Job, extra_data: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that the frontend uses to match the job to a tab and to its graph."""
    workflow = _get_nested_value(extra_data, "extra_pnginfo", "workflow")
    origin = {
        "prompt": job.prompt,
        "workflow_id": _get_nested_value(workflow, "id"),
        "submission_id": _get_nested_value(workflow, "extra", "tag_submission_id"),
    }
    # The server accepts NaN in a prompt, and a browser can't parse that.
    return json.loads(json.dumps(origin), parse_constant=lambda _: None)


def _get_nested_value(value: Any, *keys: str) -> Any:
    """Return None where a key is missing. ComfyUI accepts any JSON value from a client inside `extra_data`."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
