"""Stores recent reports, and finds those that apply to a job.

A sampler's reports apply to the job that ran it. They apply to a later job only if that job provably used the cached
result, and every earlier run of that sampler gave the same reports. Any doubt omits the report.
"""

import hashlib
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ..prompt.graph import PromptGraph
from ..prompt.links import Prompt, is_link

MAX_SAMPLER_RUNS = 2000
HASH_LENGTH = 16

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
        graph = PromptGraph(self.prompt)
        required_ids = graph.find_dependencies(self.target_ids, include_lazy=include_lazy)
        return graph.find_dependencies(self.cached_ids & required_ids, include_lazy=include_lazy)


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
        # About 100 bytes for each run. Nothing else tells a cached sampler with a lost report from any other node.
        self._evicted_hashes: set[str] = set()

    def add_reports(self, prompt_id: str, prompt: Prompt, node_id: str, reports: list[Report]) -> None:
        # The iterations of a loop all belong to one node of `prompt`.
        if run := next((run for run in self._runs if (run.prompt_id, run.node_id) == (prompt_id, node_id)), None):
            run.reports.extend(reports)
            return
        if len(self._runs) == MAX_SAMPLER_RUNS:
            self._last_evicted_time_ms = self._runs[0].time_ms
            self._evicted_hashes.add(self._runs[0].input_hash)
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
        hashes: dict[str, str] = {}
        for node_id in sorted(possibly_reused_ids):
            input_hash = _hash_inputs(job.prompt, node_id, hashes)
            if input_hash in self._evicted_hashes:
                is_complete = False
                continue
            candidates = [run.copy_reports(job.prompt_id, node_id) for run in earlier_runs.get(input_hash, [])]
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


def _hash_inputs(prompt: Prompt, node_id: str, hashes: dict[str, str]) -> str:
    """Return a hash of the node and of everything upstream in `prompt`. `hashes` memoizes it by node id."""
    if node_id not in hashes:
        inputs = [
            (name, (_hash_inputs(prompt, value[0], hashes), value[1]) if is_link(value) else value)
            for name, value in sorted(prompt[node_id]["inputs"].items())
        ]
        # A report names its TAG node by id, so that id is part of the hash.
        class_type = prompt[node_id]["class_type"]
        identity = class_type, node_id if class_type.startswith("TAG") else None
        hashes[node_id] = hashlib.sha256(ascii((identity, inputs)).encode()).hexdigest()[:HASH_LENGTH]
    return hashes[node_id]
