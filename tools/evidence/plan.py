"""Checks the command's arguments against the server, and lists the jobs to run."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..client import Client, Prompt
from ..project import ToolError
from .definitions import fetch_comfyui_version, fetch_definitions
from .files import read_prompts
from .graph import NodeInput
from .settings import SettingParser
from .text_inputs import TextInputFinder
from .workflow import SEED_NAMES, SeededPrompt, Workflow, assign_seeds

MAX_JOBS_PER_SETTING = 100_000


@dataclass(frozen=True)
class Plan:
    workflow: Workflow
    seeded_prompts: list[SeededPrompt]
    text_inputs: list[NodeInput]
    settings: dict[str, dict[NodeInput, Any]]  # By label.
    server_fingerprint: object

    @property
    def job_count(self) -> int:
        return len(self.seeded_prompts) * len(self.settings)

    def iterate_jobs(self) -> Iterator[tuple[str, Prompt]]:
        """Yield labels and jobs. Settings alternate, so that a drift in the server's speed affects them equally."""
        for text, seed in self.seeded_prompts:
            for label, values in self.settings.items():
                yield label, self.workflow.create_job(values | dict.fromkeys(self.text_inputs, text), seed)


def create_plan(client: Client, options: argparse.Namespace) -> Plan:
    workflow = Workflow(options.workflow)
    prompts = read_prompts(options.prompts) if options.prompts else [""]
    if not 1 <= options.seeds * len(prompts) <= MAX_JOBS_PER_SETTING:
        raise ToolError(
            f"--seeds ({options.seeds}) times the number of prompts ({len(prompts)}) "
            f"must be from 1 to {MAX_JOBS_PER_SETTING}."
        )
    if options.seeds > 1 and not workflow.seed_inputs:
        raise ToolError(
            f"--seeds is {options.seeds}, but {options.workflow} has no input named {' or '.join(SEED_NAMES)}, "
            "so every seed would give the same image."
        )
    comfyui_version = fetch_comfyui_version(client)
    definitions = fetch_definitions(client, workflow.nodes)
    text_input_finder = TextInputFinder(workflow.nodes, definitions)
    return Plan(
        workflow=workflow,
        seeded_prompts=assign_seeds(prompts, options.seeds),
        text_inputs=text_input_finder.find_inputs(options.prompt_node) if options.prompts else [],
        settings=SettingParser(workflow, definitions).parse_settings(options.setting),
        server_fingerprint=(comfyui_version, [definitions[node_id] for node_id in sorted(workflow.tag_node_ids)]),
    )
