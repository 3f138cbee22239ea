"""Measures stock ComfyUI, the paper's listings and the pack, interleaved in one process. Prints Markdown tables."""

import argparse
import importlib
import logging
import os
from types import ModuleType

import torch

from tools import host
from tools.project import ToolError, run_command

from .measure import Settings

# In execution order. Each module has ROW_NAMES, QUICK_ROW_NAMES and print_tables.
MODULE_BY_PART = {
    "bare": "core_rules",
    "nodes": "model_calls",
    "networks": "network_runs",
    "whole": "cifar_runs",
}
DEFAULT_PARTS = {"cpu": ["bare", "nodes", "whole"], "cuda": ["bare", "nodes", "networks"]}
DEFAULT_SECONDS = {"cpu": 2.0, "cuda": 0.5}
PARTS_HELP = (
    "bare: the rules alone, which needs only torch. nodes: time per model "
    "call. networks: whole runs of full-size networks, a default on CUDA. whole: whole runs of the CIFAR model, a "
    "default on a CPU"
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="dev.py bench", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--parts", nargs="+", choices=MODULE_BY_PART, help=PARTS_HELP)
    parser.add_argument("--rows", nargs="+", metavar="NAME", help='only these rows, such as SD3 "SDXL, mask"')
    parser.add_argument("--seconds", type=float, help="minimum time for each row (default: 2 on a CPU, 0.5 on CUDA)")
    parser.add_argument("--quick", action="store_true", help="only SDXL's latent size, and networks of reduced size")
    options = parser.parse_args()
    options.parts = options.parts or DEFAULT_PARTS[options.device]
    if options.seconds is None:
        options.seconds = DEFAULT_SECONDS[options.device]
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device is cuda, but torch finds no CUDA device")
    if "networks" in options.parts and options.device == "cpu" and not options.quick:
        parser.error("--parts networks needs --device cuda, or --quick for networks of reduced size")
    return options


def import_parts(parts: list[str], device: str) -> list[ModuleType]:
    if set(parts) != {"bare"}:
        host.load_comfyui(device)
        # Formatting and writing the reports is part of the measured time.
        logging.basicConfig(filename=os.devnull, level=logging.INFO, force=True)
    return [importlib.import_module(f".{name}", __package__) for part, name in MODULE_BY_PART.items() if part in parts]


def validate_row_names(row_names: list[str], modules: list[ModuleType]) -> None:
    known_names = dict.fromkeys(name for module in modules for name in module.ROW_NAMES)
    for name in row_names:
        if name not in known_names:
            raise ToolError(f"--rows has {name!r}, but the selected parts have {', '.join(map(repr, known_names))}.")


@torch.inference_mode()
def main() -> None:
    options = parse_arguments()
    os.environ["KINETO_LOG_LEVEL"] = "6"  # The memory profiler would log each start and stop.
    modules = import_parts(options.parts, options.device)
    validate_row_names(options.rows or [], modules)

    torch.manual_seed(0)
    is_cuda = options.device == "cuda"
    device_name = torch.cuda.get_device_name() if is_cuda else f"CPU, {torch.get_num_threads()} threads"
    print(f"torch {torch.__version__}, {device_name}")
    for module in modules:
        selected_names = options.rows or (module.QUICK_ROW_NAMES if options.quick else module.ROW_NAMES)
        if row_names := [name for name in module.ROW_NAMES if name in selected_names]:
            module.print_tables(row_names, Settings(options.device, options.seconds, options.quick))


if __name__ == "__main__":
    run_command(main)
