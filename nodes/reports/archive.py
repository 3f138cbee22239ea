"""Stores recent reports, and finds those that apply to a job.

A sampler's reports apply to the job that ran it. They apply to a later job only if that job provably used the cached
result, and every earlier run of that sampler gave the same reports. Any doubt omits the report.
"""

import hashlib
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from comfy_execution.graph import DynamicPrompt, TopologicalSort
from comfy_execution.graph_utils import is_link

MAX_SAMPLER_RUNS = 2000

Prompt = dict[str, Any]
Report = dict[str, Any]


@dataclass(frozen=True)
class Job:
    prompt_id: str
    prompt: Prompt
    start_time_ms: int
    cached_ids: set[str] = field(default_factory=set)  # The nodes whose results were in ComfyUI's cache.
    target_ids: list[str] = field(default_factory=list)  # The nodes whose results the job has produced.

    def collect_reused_ids(self, include_lazy: bool) -> set[str]:
        """Return the cached nodes that the targets depend on, and the nodes that their results came from."""
        required_ids = collect_dependencies(self.prompt, self.target_ids, include_lazy)
        return collect_dependencies(self.prompt, self.cached_ids & required_ids, include_lazy)


@dataclass(frozen=True)
class SamplerRun:
    prompt_id: str
    node_id: str
    input_hash: str
    time_ms: int
    reports: list[Report]

    def copy_reports(self, prompt_id: str, node_id: str) -> list[Report]:
        """Return the reports for an equal sampler `node_id`. One that names a node inside a loop keeps that name."""
        return [
            report | {"prompt_id": prompt_id} | ({"sampler": node_id} if report["sampler"] == self.node_id else {})
            for report in self.reports
        ]


class ReportArchive:
    def __init__(self) -> None:
        self._runs: deque[SamplerRun] = deque(maxlen=MAX_SAMPLER_RUNS)
        self._last_evicted_time_ms = 0

    def add_reports(self, prompt_id: str, prompt: Prompt, node_id: str, reports: list[Report]) -> None:
        # The iterations of a loop all belong to one node of `prompt`.
        if run := next((run for run in self._runs if (run.prompt_id, run.node_id) == (prompt_id, node_id)), None):
            run.reports.extend(reports)
            return
        if len(self._runs) == MAX_SAMPLER_RUNS:
            self._last_evicted_time_ms = self._runs[0].time_ms
        self._runs.append(SamplerRun(prompt_id, node_id, _hash_inputs(prompt, node_id, {}), get_time_ms(), reports))

    def find_reports(self, job: Job) -> tuple[dict[str, list[Report]], bool]:
        """Return the reports that apply to `job`, by node id, and whether none can be missing."""
        runs = list(self._runs)  # The worker thread may append to the deque.
        reports = {run.node_id: list(run.reports) for run in runs if run.prompt_id == job.prompt_id}
        earlier_runs: dict[str, list[SamplerRun]] = {}
        for run in runs:
            if run.time_ms <= job.start_time_ms:
                earlier_runs.setdefault(run.input_hash, []).append(run)

        is_complete = job.start_time_ms > self._last_evicted_time_ms
        reused_ids = job.collect_reused_ids(include_lazy=False)
        possibly_reused_ids = job.collect_reused_ids(include_lazy=True) - reports.keys()
        if self._last_evicted_time_ms and any(_has_tag_input(job.prompt, node_id) for node_id in possibly_reused_ids):
            is_complete = False
        hashes: dict[str, str] = {}
        for node_id in sorted(possibly_reused_ids):
            matching_runs = earlier_runs.get(_hash_inputs(job.prompt, node_id, hashes), [])
            candidates = [run.copy_reports(job.prompt_id, node_id) for run in matching_runs]
            # Runs with equal inputs differ if something outside the prompt changed, such as a loaded file.
            is_unambiguous = all(candidate == candidates[0] for candidate in candidates)
            if candidates and is_unambiguous and node_id in reused_ids:
                reports[node_id] = candidates[0]
            elif candidates:
                is_complete = False
        return reports, is_complete


def get_time_ms() -> int:
    """Return the time on the clock of the timestamps in ComfyUI's history."""
    return int(time.time() * 1000)


def collect_dependencies(prompt: Prompt, node_ids: Iterable[str], include_lazy: bool = False) -> set[str]:
    """Return `node_ids` and the nodes upstream. By default, a lazy input, such as a Switch's, is not followed."""
    graph = TopologicalSort(DynamicPrompt(prompt))
    for node_id in node_ids:
        graph.add_node(node_id, include_lazy=include_lazy)
    return set(graph.pendingNodes)


def _has_tag_input(prompt: Prompt, node_id: str) -> bool:
    return any(is_link(value) and _is_tag_node(prompt, value[0]) for value in prompt[node_id]["inputs"].values())


def _is_tag_node(prompt: Prompt, node_id: str) -> bool:
    return prompt[node_id]["class_type"].startswith("TAG")


def _hash_inputs(prompt: Prompt, node_id: str, hashes: dict[str, str]) -> str:
    """Return a hash of the node and of everything upstream in `prompt`. `hashes` memoizes it by node id."""
    if node_id not in hashes:
        inputs = [
            (name, (_hash_inputs(prompt, value[0], hashes), value[1]) if is_link(value) else value)
            for name, value in sorted(prompt[node_id]["inputs"].items())
        ]
        # A report names its TAG node by id, so that id is part of the hash.
        identity = prompt[node_id]["class_type"], node_id if _is_tag_node(prompt, node_id) else None
        hashes[node_id] = hashlib.sha256(ascii((identity, inputs)).encode()).hexdigest()
    return hashes[node_id]
