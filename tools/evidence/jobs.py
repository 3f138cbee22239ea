"""Runs each job once in a run, and stores its images."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..client import Client, Event, FinishedJob, Prompt, ResponseError, create_node
from ..project import ToolError
from ..store import compute_digest, write_atomically
from .workflow import OUTPUT_NODE_ID, Workflow

RECORD_NAME = "job.json"


@dataclass(frozen=True)
class JobResult:
    image_paths: list[Path]  # The images to score.
    seconds: float | None  # From TAG onwards. None if the job loaded the model, or the server had cached it.
    idle_reports: list[str]


def _format_rejection(error: ResponseError) -> str:
    """Return the validation errors in the response to POST /api/prompt, one on each line."""
    with suppress(ValueError, KeyError, TypeError):  # The body may be a proxy's own error page.
        response = json.loads(error.body)
        lines = [
            f"Node {node_id} ({node['class_type']}): {entry['message']}: {entry['details']}"
            for node_id, node in response["node_errors"].items()
            for entry in node["errors"]
        ]
        return "\n".join(["The server rejected the workflow.", *(lines or [response["error"]["message"]])])
    return str(error)


class JobRunner:
    def __init__(self, client: Client, directory: Path, workflow: Workflow, server_fingerprint: object) -> None:
        """A stored job is reused only under the same `server_fingerprint`."""
        self.client = client
        self.directory = directory
        self.workflow = workflow
        self.server_fingerprint = server_fingerprint
        self.queued_count = 0

    def load_or_run(self, job: Prompt) -> JobResult:
        # The frontend exports 1.0 as 1, and orders keys as it likes.
        canonical_job = json.loads(json.dumps(job, sort_keys=True), parse_int=float)
        record_path = self.directory / compute_digest(self.server_fingerprint, canonical_job) / RECORD_NAME
        if result := self._load_result(record_path):
            return result
        record = self._run_job(job, record_path.parent)
        write_atomically(record_path, lambda path: path.write_text(json.dumps(record, indent=1)))
        return self._create_result(record, record_path.parent)

    def _load_result(self, record_path: Path) -> JobResult | None:
        if not record_path.exists():
            return None
        result = self._create_result(json.loads(record_path.read_bytes()), record_path.parent)
        return result if all(path.exists() for path in result.image_paths) else None

    def _create_result(self, record: dict[str, Any], job_directory: Path) -> JobResult:
        image_paths = [job_directory / name for name in record["images"]]
        if self.workflow.is_video:
            # Frames are highly correlated, so scoring them all would understate every standard error.
            image_paths = [image_paths[len(image_paths) // 2]]
        return JobResult(image_paths, record["seconds"], record["idle_reports"])

    def _clear_server_cache(self) -> None:
        """Make the server reload its models: it caches them by file name, even after a file is replaced."""
        self.client.send_request("POST", "/free", json={"free_memory": True})
        # The server acts on that request between jobs, so it has done so when the job after this one starts.
        self.client.run_prompt({"barrier": create_node("PreviewAny", source="")})

    def _run_job(self, job: Prompt, job_directory: Path) -> dict[str, Any]:
        is_first_job = self.queued_count == 0
        if is_first_job:
            self._clear_server_cache()
        self.queued_count += 1
        finished, seconds = self._run_timed_prompt(job)
        files = finished.history["outputs"].get(OUTPUT_NODE_ID, {}).get("images")
        if not files:
            raise ToolError("The job was cancelled on the server, or produced no image.")
        image_names = [f"{index:05}.png" for index in range(len(files))]
        job_directory.mkdir(parents=True, exist_ok=True)
        (job_directory / RECORD_NAME).unlink(missing_ok=True)  # The record must never vouch for a partial image.
        for name, file in zip(image_names, files, strict=True):
            (job_directory / name).write_bytes(self.client.download_file(file))
        return {
            "images": image_names,
            "seconds": None if is_first_job else seconds,
            "idle_reports": [report["text"] for report in finished.get_events("tag.report") if report["idle"]],
            "job": job,
        }

    def _run_timed_prompt(self, job: Prompt) -> tuple[FinishedJob, float | None]:
        start_times: list[tuple[str | None, float]] = []

        def record_start_time(event: Event) -> None:
            if event["type"] == "executing":
                start_times.append((event["data"]["node"], time.perf_counter()))

        try:
            finished = self.client.run_prompt(job, record_start_time)
        except ResponseError as error:
            raise ToolError(_format_rejection(error)) from None
        timed_node_ids = self.workflow.timed_node_ids
        durations = [end - start for (node_id, start), (_, end) in pairwise(start_times) if node_id in timed_node_ids]
        return finished, sum(durations) if durations else None
