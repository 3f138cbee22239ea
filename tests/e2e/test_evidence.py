"""The evidence command, on the tests' own server."""

import io
import json
import shutil
import socket
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy.ndimage import uniform_filter

from support import bundled
from tools.client import create_node
from tools.evidence.__main__ import main
from tools.project import ToolError, run_command
from tools.scoring import FEATURE_EXTRACTORS, compute_kid, extract_features
from tools.server import HOST


def create_workflow(name="tag_sdxl"):
    nodes = bundled.shrink_prompt(bundled.load_api_workflow(name))
    for node in nodes.values():
        if "steps" in node["inputs"]:
            node["inputs"]["steps"] = 4
    return nodes


def save_workflow(nodes):
    Path("workflow.json").write_text(json.dumps(nodes))


def read_table(path):
    """Return the cells of every table in `path`, by setting and then by column heading."""
    cells_by_label = {}
    for paragraph in path.read_text("utf-8").split("\n\n"):
        if paragraph.startswith("|"):
            header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in paragraph.splitlines())
            for row in rows:
                cells_by_label.setdefault(row[0], {}).update(zip(header, row, strict=True))
    return cells_by_label


def parse_estimate(cell):
    return [float(number) for number in cell.split(" ± ")]


def read_jobs(run_number=1):
    """Return the queued prompt for each job's directory."""
    paths = Path(f"out/run-{run_number}/jobs").glob("*/job.json")
    return {path.parent: json.loads(path.read_bytes())["job"] for path in paths}


def find_job_directories(eta, cfg):
    def get_values(job, name):
        return {node["inputs"][name] for node in job.values() if name in node["inputs"]}

    jobs = read_jobs().items()
    return [path for path, job in jobs if (get_values(job, "eta"), get_values(job, "cfg")) == ({eta}, {cfg})]


def read_pixels(paths):
    return np.stack([np.array(Image.open(path).convert("RGB")) for path in paths])


@pytest.fixture
def run_evidence(server, tmp_path, monkeypatch):
    """Run the command in a directory with a small workflow, two prompts as Notepad saves them, and references."""
    monkeypatch.chdir(tmp_path)
    save_workflow(create_workflow())
    Path("prompts.txt").write_bytes("\ufeffa fox\r\n\r\nun café\r\n".encode())
    Path("real").mkdir()
    for index, mode in enumerate(["RGB", "RGBA", "L", "P"]):
        Image.effect_noise((40, 30), 30 + 10 * index).convert(mode).save(f"real/{index}.PNG")

    def run(*arguments, address=server.url, command=main):
        argv = ["evidence", address, "workflow.json", "prompts.txt", "--seeds", "1", "--output", "out", *arguments]
        monkeypatch.setattr(sys, "argv", argv)
        command()
        return read_table(Path("out/table.md"))

    return run


def test_table_and_sheet_compare_the_same_seeds(run_evidence):
    Path("real/caption.txt").touch()
    table = run_evidence("--seeds", "2", "--references", "real", "--setting", "mode=paper", "--setting", "cfg=3")
    assert list(table) == ["off", "eta 1.1, mode paper", "off, cfg 3"]
    assert "Files in real: 4 used, 1 skipped (1 of type .txt)." in Path("out/table.md").read_text("utf-8")
    assert Image.open("out/sheet.png").width == 3 * 128 + 2 * 4 + 2 * 13

    jobs = read_jobs()
    seeded_prompts = {(job["2"]["inputs"]["text"], job["6"]["inputs"]["seed"]) for job in jobs.values()}
    assert (len(jobs), sorted(text for text, _ in seeded_prompts)) == (12, ["a fox", "a fox", "un café", "un café"])

    for label, eta, cfg in [("off", 1, 7), ("eta 1.1, mode paper", 1.1, 7), ("off, cfg 3", 1, 3)]:
        pixels = read_pixels(directory / "00000.png" for directory in find_job_directories(eta, cfg))
        contrasts = pixels.std((1, 2, 3)) / 2.55
        expected = contrasts.mean(), contrasts.std(ddof=1) / 2
        assert parse_estimate(table[label]["Contrast, %"]) == pytest.approx(expected, abs=0.06)
        residuals = (pixels - uniform_filter(pixels.astype(float), (1, 3, 3, 1)))[:, 1:-1, 1:-1] / 2.55
        fine_detail = np.sqrt((residuals**2).mean((1, 2, 3))).mean()
        assert parse_estimate(table[label]["Fine detail, %"])[0] == pytest.approx(fine_detail, abs=0.006)

    image_sets = [torch.from_numpy(values) / 255 for values in (pixels, read_pixels(Path("real").glob("*.PNG")))]
    for name in FEATURE_EXTRACTORS:
        expected = compute_kid(*(extract_features(images, name) for images in image_sets)).value
        off, control = (parse_estimate(table[label][f"Distance ({name})"])[0] for label in ("off", "off, cfg 3"))
        assert control == pytest.approx(expected, rel=0.01)
        comparison = table["off, cfg 3"][f"Compared with off ({name})"]
        difference = parse_estimate(comparison.removeprefix("too few images (").removesuffix(")"))[0]
        assert difference == pytest.approx(control - off, abs=0.16)


def test_new_run_sees_a_replaced_model_file_and_keeps_earlier_results(run_evidence, server):
    def save_lora(bias):
        path = server.base_directory / "models/loras/evidence.safetensors"
        path.parent.mkdir(exist_ok=True)
        save_file({"diffusion_model.out.2.diff_b": torch.full((4,), bias)}, path)

    nodes = create_workflow()
    nodes["lora"] = create_node(
        "LoraLoaderModelOnly", model=["1", 0], lora_name="evidence.safetensors", strength_model=1
    )
    nodes["5"]["inputs"]["model"] = ["lora", 0]
    save_workflow(nodes)
    Path("prompts.txt").write_text("a fox")
    Path("out").mkdir()
    Path("out/table.md").write_text("the user's notes")
    save_lora(0.0)
    run_evidence()
    first_files = {path: path.read_bytes() for path in Path("out/run-1").rglob("*.*")}
    save_lora(3.0)
    run_evidence()

    first_images, second_images = (read_pixels(sorted(Path(f"out/run-{n}/jobs").glob("*/*.png"))) for n in (1, 2))
    assert (first_images != second_images).any((1, 2, 3)).tolist() == [True, True]
    assert Path("out/sheet.png").read_bytes() == Path("out/run-2/sheet.png").read_bytes()
    assert first_files == {path: path.read_bytes() for path in first_files}
    assert [path.read_text() for path in Path("out").glob("*-earlier-*")] == ["the user's notes"]

    nodes["lora"]["inputs"]["lora_name"] = "missing.safetensors"
    save_workflow(nodes)
    with pytest.raises(ToolError, match=r"Node lora \(LoraLoaderModelOnly\): .*missing\.safetensors"):
        run_evidence()
    assert not Path("out/table.md").exists()


def test_resumed_run_samples_only_what_is_missing(run_evidence, server, capsys):
    with pytest.raises(ToolError, match="--resume: out has no run"):
        run_evidence("--resume")
    first_table = run_evidence()
    deleted_path = find_job_directories(eta=1.1, cfg=7)[0] / "00000.png"
    deleted_pixels = read_pixels([deleted_path])
    deleted_path.unlink()
    nodes = dict(reversed(create_workflow().items()))
    nodes["6"]["_meta"]["title"] = "My sampler"
    nodes["6"]["inputs"] |= {"seed": 123, "cfg": 7.0}
    save_workflow(nodes)
    capsys.readouterr()

    table = run_evidence("--resume", address=f"{server.url}/api/#workflow-id")
    assert "Jobs: 1 sampled, 3 reused." in capsys.readouterr().out
    assert read_pixels([deleted_path]) == pytest.approx(deleted_pixels, abs=1)
    assert table["off"] == first_table["off"]

    Path("prompts.txt").write_text("a new prompt\nun café\na fox", "utf-8")
    shutil.copytree("out/run-1", "out/run-2")
    assert run_evidence("--resume", "1")["off"]["Images"] == "3"
    assert "Jobs: 2 sampled, 4 reused." in capsys.readouterr().out
    assert (len(read_jobs(1)), len(read_jobs(2))) == (6, 4)


def test_numbers_written_as_text_are_read_as_numbers(run_evidence):
    nodes = create_workflow()
    nodes["5"]["inputs"] |= {"eta": "1.10", "radial": "1.0"}
    nodes["distilled"] = create_node("KSampler", **nodes["6"]["inputs"] | {"cfg": "1"})
    nodes["6"]["inputs"] |= {"latent_image": ["distilled", 0], "denoise": 0.5}
    save_workflow(nodes)
    Path("prompts.txt").write_text("a fox")
    assert list(run_evidence("--setting", "cfg=3")) == ["off", "off, cfg 3", "eta 1.1, mode auto"]
    assert [float(job["distilled"]["inputs"]["cfg"]) for job in read_jobs().values()] == [1, 1, 1]


def test_table_prints_to_an_ascii_stdout(run_evidence, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    with pytest.raises(SystemExit) as exit_info:
        run_evidence(command=partial(run_command, main))
    assert exit_info.value.code is None
    assert b"The number after \\xb1 is" in stdout.buffer.getvalue()


def test_video_counts_as_its_middle_frame(run_evidence):
    nodes = create_workflow("tag_wan22_5b")
    save_workflow(nodes)
    off = run_evidence()["off"]
    directories = [path for path, job in read_jobs().items() if job["8"]["inputs"]["strength"] == 0]
    assert (off["Images"], len(list(directories[0].glob("*.png")))) == ("2", 5)
    contrasts = read_pixels(directory / "00002.png" for directory in directories).std((1, 2, 3)) / 2.55
    expected = contrasts.mean(), contrasts.std(ddof=1) / 2**0.5
    assert parse_estimate(off["Contrast, %"]) == pytest.approx(expected, abs=0.06)


SDXL_JSON = json.dumps(bundled.load_api_workflow("tag_sdxl"))
INVALID_FILES = {
    "isn't in the API format": ("workflow.json", json.dumps(bundled.load_workflow("tag_sdxl"))),
    "has no TAG node": ("workflow.json", SDXL_JSON.replace("TAGModelPatch", "TCFG")),
    "has a TAG Sweep": ("workflow.json", json.dumps(bundled.load_api_workflow("tag_compare"))),
    "saves no image": ("workflow.json", SDXL_JSON.replace('"images"', '"samples"')),
    "doesn't have the workflow's OtherSampler": ("workflow.json", SDXL_JSON.replace("KSampler", "OtherSampler")),
    "has no input named seed": ("workflow.json", SDXL_JSON.replace('"seed"', '"variation"')),
    "isn't JSON": ("workflow.json", "{"),
    "prompts.txt is empty": ("prompts.txt", " \n"),
    "Can't read the image .*broken.jpg": ("real/broken.jpg", "text"),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_invalid_file_is_rejected_before_the_run_starts(run_evidence, message):
    file_name, content = INVALID_FILES[message]
    Path(file_name).write_text(content)
    with pytest.raises(ToolError, match=message):
        run_evidence("--references", "real", "--seeds", "2")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("strength=2", "with a name from eta, radial, mode, cfg"),
        ("eta=1,2", "'2' must be name=value"),
        ("eta=9", "eta is '9'; expected a number from 0 to 5"),
        ("eta=nan", "eta is 'nan'; expected a number"),
        ("mode=best", "mode is 'best'; expected one of auto, paper"),
        ("eta=1.1,eta=1.2", "eta is given twice"),
    ],
)
def test_invalid_setting_is_rejected_before_the_run_starts(run_evidence, setting, message):
    with pytest.raises(ToolError, match=f"--setting {setting}: .*{message}"):
        run_evidence("--setting", setting)
    assert not Path("out").exists()


def test_invalid_address_is_named(run_evidence, server):
    with socket.socket() as closed_socket:
        closed_socket.bind((HOST, 0))
        for address in (f"{HOST}:{closed_socket.getsockname()[1]}", f"{HOST}:port"):
            with pytest.raises(ToolError, match=f"No response from a server at {address}"):
                run_evidence(address=address)
    with pytest.raises(ToolError, match=r"/other is not a ComfyUI server: .* status 404"):
        run_evidence(address=f"{server.url}/other")
