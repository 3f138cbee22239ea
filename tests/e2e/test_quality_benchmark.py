"""The quality benchmark's command, and its models and metrics against closed-form results."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from PIL import Image

from tools import host
from tools.project import ROOT, ToolError

host.load_comfyui()

from benchmarks.quality import __main__ as command  # noqa: E402
from benchmarks.quality import convergence, gaussian, layout, real  # noqa: E402
from benchmarks.quality.gaussian import GaussianModel  # noqa: E402
from benchmarks.quality.sampling import SamplingConfig, generate_noise, run_sampler  # noqa: E402
from benchmarks.quality.tuning import find_local_minimum  # noqa: E402
from tools import cifar  # noqa: E402

MODEL_TYPES = ["EPS", "V_PREDICTION", "EDM", "FLOW"]
SMALL_SHAPE = (4, 16, 16)


@pytest.fixture(autouse=True)
def _inference_mode():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def quick_run(tmp_path_factory):
    """Return the arguments, the output directory and the stdout of a finished `--quick` run."""
    reference_directory = tmp_path_factory.mktemp("references")
    for index in range(9):
        Image.new("RGB", (32 + index, 32), (25 * index, 90, 200)).save(reference_directory / f"{index}.png")
    output_directory = tmp_path_factory.mktemp("quality")
    arguments = ["--quick", "--references", str(reference_directory), "--output", str(output_directory)]
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.quality", *arguments], cwd=ROOT, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    return arguments, output_directory, result.stdout


@pytest.fixture
def run_main(monkeypatch):
    def run_with_arguments(*arguments):
        monkeypatch.setattr(sys, "argv", ["quality", *map(str, arguments)])
        command.main()

    precision = torch.get_float32_matmul_precision()
    yield run_with_arguments
    torch.set_float32_matmul_precision(precision)


def test_quick_run_shows_that_auto_adds_fine_detail(quick_run):
    _, output_directory, stdout = quick_run
    detail_table = json.loads((output_directory / "exact.quick.json").read_bytes())["tables"][0]
    cell = detail_table["rows"][0][detail_table["columns"].index("Fine detail, euler")]
    off, _, auto = cell.split()
    assert float(off) < float(auto) <= 1.05
    assert cell in stdout
    assert "nan" not in stdout


def test_second_run_reuses_cached_batches(quick_run, run_main, capsys):
    arguments, output_directory, stdout = quick_run

    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in (output_directory / "batches").iterdir()}

    expected_times = get_modification_times()
    run_main(*arguments, "--suites", "kid")
    second_stdout = capsys.readouterr().out
    assert "DINOv2" in second_stdout
    assert second_stdout in stdout
    assert get_modification_times() == expected_times


def test_update_page_replaces_only_marked_regions(quick_run, run_main, tmp_path):
    arguments, _, stdout = quick_run
    page_path = shutil.copy(ROOT / "docs" / "quality.md", tmp_path / "page.md")
    original = page_path.read_text("utf-8")
    run_main(*arguments, "--update-page", page_path)
    updated = page_path.read_text("utf-8")
    printed_rows = {line for line in stdout.splitlines() if line.startswith("|")}
    assert printed_rows
    assert printed_rows <= set(updated.splitlines())
    assert updated.split("<!-- begin")[0] == original.split("<!-- begin")[0]
    assert updated.split("<!-- end")[-1] == original.split("<!-- end")[-1]
    run_main(*arguments, "--update-page", page_path)
    assert page_path.read_text("utf-8") == updated


def test_update_page_rejects_missing_results_and_regions(quick_run, run_main, tmp_path):
    arguments, output_directory, _ = quick_run
    page_path = tmp_path / "page.md"
    page_path.write_text("No regions.")
    with pytest.raises(ToolError, match=r"convergence\.json"):
        run_main("--output", output_directory, "--update-page", page_path)
    with pytest.raises(ToolError, match="begin convergence-environment"):
        run_main(*arguments, "--update-page", page_path)
    assert page_path.read_text() == "No regions."


def test_too_few_references_are_rejected(quick_run, run_main):
    arguments, _, _ = quick_run
    with pytest.raises(ToolError, match="has 9 images; 1000 samples need at least 250"):
        run_main(*arguments[1:], "--suites", "kid")


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_accurate_solver_reaches_the_true_distribution(model_type):
    start_sigma = 1.0 if model_type == "FLOW" else 500.0
    config = SamplingConfig("dpmpp_2m", 150, "karras", start_sigma=start_sigma)
    amplitudes = gaussian.measure_amplitudes(GaussianModel(model_type, SMALL_SHAPE), config, seed=1)
    assert [estimate.value for estimate in vars(amplitudes).values()] == pytest.approx([1, 1, 1], abs=0.005)


def test_short_start_loses_the_predicted_contrast():
    model = GaussianModel("EDM", SMALL_SHAPE)
    amplitudes = gaussian.measure_amplitudes(model, SamplingConfig("heun", 60, "karras", start_sigma=3.0), seed=1)
    # The probability flow scales each frequency by sqrt(variance / (variance + sigma^2)).
    expected = (3.0**2 * model.variance / (model.variance + 3.0**2)).mean().sqrt().item()
    assert amplitudes.contrast.value == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("denoise", [1.0, 0.5])
@pytest.mark.parametrize("sampler", ["euler", "lcm"])
@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_distilled_model_is_exact(model_type, sampler, denoise):
    """With lcm, this fails if the sampler's noise repeats the initial noise."""
    model = GaussianModel(model_type, SMALL_SHAPE, distilled=True)
    amplitudes = gaussian.measure_amplitudes(model, SamplingConfig(sampler, 2, denoise=denoise), 1, sample_count=128)
    assert [estimate.value for estimate in vars(amplitudes).values()] == pytest.approx([1, 1, 1], abs=0.03)


def test_layout_model_follows_its_prior_at_cfg_1():
    model = GaussianModel("FLOW", (4, 8, 8))
    adherence = layout.measure_adherence(model, SamplingConfig("euler", 30), seed=1, sample_count=1000)
    assert adherence.value == pytest.approx(0.45, abs=0.05)


def test_flow_conversion_matches_the_noise_model():
    """An Euler step is the same in both frames, with sigma = time / (1 - time)."""
    noise = generate_noise((1, 3, 32, 32), seed=1)
    sigmas = torch.cat([cifar.SIGMAS[[600, 300]].float(), torch.zeros(1)])
    expected = run_sampler(real.load_patcher(is_flow=False), SamplingConfig(), noise, 1, sigmas=sigmas)
    actual = run_sampler(real.load_patcher(is_flow=True), SamplingConfig(), noise, 1, sigmas=sigmas / (1 + sigmas))
    torch.testing.assert_close(actual, expected, atol=0.02, rtol=0)


def test_distances_of_a_known_shift_and_angle():
    converged = {"images": torch.rand(4, 8, 8, 3), "features": torch.tensor([[2.0, 0.0]] * 4)}
    samples = {"images": converged["images"] + 0.1, "features": torch.tensor([[3.0, 4.0]] * 4)}
    assert [each.value for each in convergence.compute_distances(samples, converged)] == pytest.approx([25.5, 40])


@pytest.mark.parametrize("minimum", [0, 2, 5, 9])
def test_tuning_finds_the_minimum_on_either_side(minimum):
    assert find_local_minimum(lambda value: abs(value - minimum), range(10), initial_value=5) == minimum
