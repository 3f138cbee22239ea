"""Collects a sampler node's runs. When that node finishes, sends each rule's report to the log and the client."""

import logging
from typing import Any

from comfy_execution.progress import ProgressHandler, add_progress_handler, get_progress_state
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ..hooks.rules import Rule
from ..prompt.graph import PromptGraph
from .archive import Job, get_time_ms
from .summary import RunResult, Summary, summarize_runs

HANDLER_NAME = "tag reports"


def get_display_node_id() -> str | None:
    """Return the canvas id of the executing node. A loop executes copies of a node under other ids."""
    context = get_executing_context()
    return context and get_progress_state().dynprompt.get_display_node_id(context.node_id)


def find_active_nodes(node_id: str) -> set[str]:
    """Return the TAG nodes that provably changed the result of `node_id`, which the running job has produced."""
    server = getattr(PromptServer, "instance", None)
    if server is None:
        return set()
    progress = get_progress_state()
    graph = PromptGraph(progress.dynprompt.get_original_prompt())
    target_id = progress.dynprompt.get_display_node_id(node_id)
    upstream_ids = graph.find_dependencies([target_id], include_lazy=False)
    cached_ids = upstream_ids - progress.nodes.keys()
    job = Job(progress.prompt_id, graph.prompt, get_time_ms(), cached_ids, [target_id])
    reports_by_node, _ = server.tag_reports.find_reports(job)
    reports = [report for upstream_id in upstream_ids for report in reports_by_node.get(upstream_id, ())]
    return {report["node"] for report in reports if any(report["changes"])}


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
