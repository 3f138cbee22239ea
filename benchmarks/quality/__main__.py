"""Scores samples with TAG off and on, and prints and saves Markdown tables. An interrupted run resumes."""

import argparse
import importlib
from pathlib import Path

import torch

from tools import host
from tools.project import OUTPUT, ROOT, run_command

from .results import SuiteResults, update_page

SUITES = ["convergence", "kid", "exact", "layout"]
SAMPLE_COUNTS = [40, 80, 120, 250, 500, 1000, 1500, 2000]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="dev.py quality", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES, help="the groups of tables to make")
    parser.add_argument("--references", type=Path, help="a directory of CIFAR-10's test images, instead of a download")
    parser.add_argument(
        "--samples",
        type=int,
        choices=SAMPLE_COUNTS,
        default=1000,
        help="images for each KID row; scales all suites",
    )
    parser.add_argument("--no-controls", action="store_true", help="only off and TAG on the real model: half the time")
    parser.add_argument("--quick", action="store_true", help="a few samples of a few cases, in about a minute")
    parser.add_argument("--output", type=Path, default=OUTPUT / "quality", help="the directory for the results")
    parser.add_argument(
        "--update-page",
        type=Path,
        nargs="?",
        const=ROOT / "docs" / "quality.md",
        metavar="PAGE",
        help="sample nothing, and write the results in --output into PAGE, by default docs/quality.md",
    )
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device is cuda, but torch finds no CUDA device.")
    return options


def get_results_path(options: argparse.Namespace, suite: str) -> Path:
    """Each suite has its own file, so that suites can run in parallel. A quick run never replaces a full one."""
    return options.output / (f"{suite}.quick.json" if options.quick else f"{suite}.json")


def describe_environment(device: str) -> str:
    device_name = torch.cuda.get_device_name() if device == "cuda" else "a CPU"
    comfyui_version = importlib.import_module("comfyui_version").__version__
    return f"{device_name}, with ComfyUI {comfyui_version} and torch {torch.__version__}"


@torch.inference_mode()
def run_suites(options: argparse.Namespace) -> None:
    host.load_comfyui(options.device)  # The modules below import ComfyUI.
    from .cache import BatchCache
    from .context import BenchmarkContext

    if options.device == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32
    environment = describe_environment(options.device)
    cache = BatchCache(options.output / "batches", environment)
    context = BenchmarkContext(cache, options.quick, options.references, options.samples, not options.no_controls)
    for suite in options.suites:
        tables = []
        for table in importlib.import_module(f".{suite}_tables", __package__).generate_tables(context):
            print(table.format_markdown(), flush=True)
            tables.append(table)
        SuiteResults(suite, f"{environment}, at `--samples {options.samples}`", tables).save(
            get_results_path(options, suite)
        )


def main() -> None:
    options = parse_arguments()
    if options.update_page:
        update_page(
            options.update_page, [SuiteResults.load(get_results_path(options, suite)) for suite in options.suites]
        )
    else:
        run_suites(options)


if __name__ == "__main__":
    run_command(main)
