"""Reads the user's prompt file and workflow file."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from ..client import Prompt
from ..project import ToolError

MAX_FILE_BYTES = 20 * 10**6
# UTF-16 without a byte order mark is often valid UTF-8, with a NUL beside each letter.
CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def _read_file(path: Path, description: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ToolError(f"Can't read the {description} {path}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise ToolError(f"The {description} {path} is larger than the maximum of {MAX_FILE_BYTES // 10**6} MB.")
    return content


def _normalize_prompt(text: str) -> str:
    """Pasted text may have decomposed accents and no-break spaces, which look the same but tokenize differently."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()


def read_prompts(path: Path) -> list[str]:
    """Return the non-blank lines of `path`."""
    prompts = []
    for line_number, line in enumerate(_read_file(path, "prompt file").splitlines(), 1):
        try:
            if match := CONTROL_CHARACTER.search(line):
                raise ValueError(f"it has the control character 0x{match[0].hex()}")
            prompts.append(_normalize_prompt(line.decode("utf-8-sig")))
        except ValueError as error:
            raise ToolError(
                f"Line {line_number} of the prompt file {path} isn't UTF-8 text: {error}. "
                "Save the file as UTF-8, not as ANSI or UTF-16."
            ) from None
    if not any(prompts):
        raise ToolError(f"The prompt file {path} is empty. Write one prompt on each line.")
    return [prompt for prompt in prompts if prompt]


def read_workflow(path: Path) -> Prompt:
    """Return the nodes in `path` without their titles, which don't affect a job."""
    try:
        nodes = json.loads(_read_file(path, "workflow"))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The workflow {path} isn't JSON: {error}") from None
    if not isinstance(nodes, dict) or not all(_has_inputs(node) for node in nodes.values()):
        raise ToolError(f"The workflow {path} isn't in the API format. Save it with Export (API).")
    for node_id, node in nodes.items():
        if not isinstance(node.get("class_type"), str):
            raise ToolError(f"Node {node_id} in {path} has no class_type. Install its pack, and export it again.")
    return {node_id: {"class_type": node["class_type"], "inputs": node["inputs"]} for node_id, node in nodes.items()}


def _has_inputs(node: Any) -> bool:
    return isinstance(node, dict) and isinstance(node.get("inputs"), dict)
