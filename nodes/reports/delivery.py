"""Collects a sampler node's runs. When that node finishes, sends each rule's report to the log and the client."""

import logging
from typing import Any

from comfy_execution.graph_utils import is_link
from comfy_execution.progress import ProgressHandler, add_progress_handler, get_progress_state
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ..hooks.rules import Rule
from .archive import Job, Prompt, collect_dependencies, get_time_ms
from .summary import RunResult, Summary, summarize_runs

HANDLER_NAME = "tag reports"


def get_display_node_id() -> str | None:
    """Return the canvas id of the executing node. A loop executes copies of a node under other ids."""
    context = get_executing_context()
    return context and get_progress_state().dynprompt.get_display_node_id(context.node_id)


def find_unlabelled_nodes() -> list[str]:
    """Return the TAG nodes that provably changed the executing TAG Sheet's images, except the Sweep that labels it."""
    progress = get_progress_state()
    prompt = progress.dynprompt.get_original_prompt()
    server = getattr(PromptServer, "instance", None)
    sheet_inputs = prompt.get(get_display_node_id(), {}).get("inputs", {})
    images, labels = sheet_inputs.get("images"), sheet_inputs.get("labels")
    if not (server and is_link(images) and is_link(labels) and prompt[labels[0]]["class_type"] == "TAGSweep"):
        return []

    upstream_ids = collect_dependencies(prompt, [images[0]])
    cached_ids = upstream_ids - progress.nodes.keys()
    job = Job(progress.prompt_id, prompt, get_time_ms(), cached_ids, [images[0]])
    reports_by_node, _ = server.tag_reports.find_reports(job)
    reports = [report for node_id in upstream_ids for report in reports_by_node.get(node_id, ())]
    active_ids = {report["node"] for report in reports if any(report["changes"])}
    # The Sweeps of two stages that try the same values share the labels.
    sweep_settings = _get_settings(prompt, labels[0])
    return sorted(node_id for node_id in active_ids if _get_settings(prompt, node_id) != sweep_settings)


def _get_settings(prompt: Prompt, node_id: str) -> dict[str, Any]:
    """Return the node's inputs, except its models."""
    inputs = prompt.get(node_id, {}).get("inputs", {})
    return {name: value for name, value in inputs.items() if "model" not in name}


def submit_run(rule: Rule, result: RunResult) -> None:
    context, progress = get_executing_context(), get_progress_state()
    is_called_by_script = context is None or context.prompt_id != progress.prompt_id
    if is_called_by_script:
        _log_summary(summarize_runs(rule, [result]))
        return
    if HANDLER_NAME not in progress.handlers:
        add_progress_handler(_ReportCollector(progress.dynprompt))
    progress.handlers[HANDLER_NAME].results.setdefault(context.node_id, {}).setdefault(rule, []).append(result)


class _ReportCollector(ProgressHandler):
    """Like every progress handler, an instance lasts for one job."""

    def __init__(self, dynamic_prompt: Any) -> None:
        super().__init__(HANDLER_NAME)
        self.dynamic_prompt = dynamic_prompt
        self.results: dict[str, dict[Rule, list[RunResult]]] = {}

    def finish_handler(self, node_id: str, state: Any, prompt_id: str) -> None:
        try:
            self._send_reports(node_id, prompt_id)
        except Exception:  # ComfyUI calls this outside its error handling, so an exception would stop the queue.
            logging.exception("TAG failed to create the report of node %s. The result is not affected.", node_id)

    def _send_reports(self, node_id: str, prompt_id: str) -> None:
        reports = []
        for rule, results in self.results.pop(node_id, {}).items():
            summary = summarize_runs(rule, results)
            _log_summary(summary)
            sampler_id = self.dynamic_prompt.get_display_node_id(node_id)
            origin = {"prompt_id": prompt_id, "node": rule.node_id, "sampler": sampler_id}
            reports.append(origin | {"settings": rule.format_settings()} | summary.create_message())

        server = getattr(PromptServer, "instance", None)
        if not (server and reports):
            return
        prompt = self.dynamic_prompt.get_original_prompt()
        server.tag_reports.add_reports(prompt_id, prompt, self.dynamic_prompt.get_real_node_id(node_id), reports)
        if server.client_id:
            for report in reports:
                server.send_sync("tag.report", report, server.client_id)


def _log_summary(summary: Summary) -> None:
    logging.log(logging.WARNING if summary.is_warning else logging.INFO, summary.text)
