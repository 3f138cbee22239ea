"""The parts of the evidence command that need no server."""

import json

import pytest
import torch

from tools.evidence.files import MAX_FILE_BYTES, read_prompts, read_workflow
from tools.evidence.table import format_comparison
from tools.evidence.workflow import assign_seeds
from tools.project import ToolError
from tools.scoring import Estimate


@pytest.mark.parametrize(
    "text",
    [
        "a fox\nun café",
        "\ufeffa fox\r\n\r\nun café\r\n",
        "a fox\run café\r",
        " a fox\t\n\u00a0\n\ufeffun café \n",
        "a\u00a0fox\nun cafe\u0301",
    ],
    ids=["plain", "windows", "classic-mac", "concatenated", "pasted"],
)
def test_prompt_file_as_editors_save_it(tmp_path, text):
    (tmp_path / "prompts.txt").write_bytes(text.encode())
    assert read_prompts(tmp_path / "prompts.txt") == ["a fox", "un café"]


@pytest.mark.parametrize(("encoding", "line_number"), [("cp1252", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_prompt_file_in_another_encoding_is_rejected_with_the_cause(tmp_path, encoding, line_number):
    (tmp_path / "prompts.txt").write_bytes("a fox\r\nun café\r\n".encode(encoding))
    with pytest.raises(ToolError, match=rf"Line {line_number} of .*prompts\.txt isn't UTF-8.*Save the file as UTF-8"):
        read_prompts(tmp_path / "prompts.txt")


def test_file_over_the_size_limit_is_rejected(tmp_path):
    (tmp_path / "prompts.txt").write_bytes(b"a" * (MAX_FILE_BYTES + 1))
    with pytest.raises(ToolError, match="larger than the maximum of 20 MB"):
        read_prompts(tmp_path / "prompts.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_workflow_in_any_unicode_encoding(tmp_path, encoding):
    nodes = {"1": {"class_type": "PrimitiveString", "inputs": {"value": "un café"}}}
    (tmp_path / "workflow.json").write_text(json.dumps(nodes, ensure_ascii=False), encoding)
    assert read_workflow(tmp_path / "workflow.json") == nodes


def test_seeds_are_distinct_and_survive_changes_to_the_prompt_list():
    original = assign_seeds(["a fox", "a cat", "a fox"], 2)
    assert len({seed for _, seed in original}) == 6
    assert set(original) < set(assign_seeds(["a dog", "a cat", "a fox", "a fox"], 3))
    assert [seed for _, seed in assign_seeds([""], 3)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("mean", "image_count", "expected"),
    [
        (-2.1, 30, "closer (-2.1 ± 1.0)"),
        (2.1, 30, "further (2.1 ± 1.0)"),
        (-1.9, 30, "no clear change (-1.9 ± 1.0)"),
        (-9.0, 29, "too few images (-9.0 ± 1.0)"),
    ],
)
def test_verdict_needs_two_standard_errors_and_enough_images(mean, image_count, expected):
    difference = Estimate.from_mean(torch.tensor([mean - 1, mean + 1]))
    assert format_comparison(difference, image_count) == expected
