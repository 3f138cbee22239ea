"""The rules without ComfyUI. Needs only torch: `python -m benchmarks.speed --parts bare`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tools.project import import_core

from ..tables import print_header, print_row
from . import baseline
from .measure import Settings, create_timer, format_microseconds, measure_median_durations, measure_peak_bytes

Shape = tuple[int, ...]
LATENT_SHAPES: dict[str, Shape] = {
    "SD1.5": (1, 4, 64, 64),
    "SDXL": (1, 4, 128, 128),
    "SD3": (1, 16, 128, 128),
    "SV3D": (21, 4, 72, 72),
    "SD3, batch 4": (4, 16, 128, 128),
    "Wan2.2 720p": (1, 16, 21, 90, 160),
    "Wan2.2 x10": (1, 16, 210, 90, 160),
}
MASK_SUFFIX = ", mask"
ROW_NAMES = [*LATENT_SHAPES, *(name + MASK_SUFFIX for name in LATENT_SHAPES)]
QUICK_ROW_NAMES = ["SDXL", "SDXL" + MASK_SUFFIX]
ETA = 1.1
STRENGTH = 1.0
BASELINES = {"step": "Algorithm 2", "CFG": "Algorithm 3", "balanced": "Algorithm 3"}


def bind_rules(x: Tensor, d: Tensor, c: Tensor, u: Tensor, mask: Tensor | None) -> dict[str, Callable[[], Tensor]]:
    """Bind each rule and baseline to the latent `x` and the guided, conditional and unconditional predictions."""
    core = import_core()
    return {
        "step": lambda: core.amplify_step(x, d, ETA, mask=mask),
        "CFG": lambda: core.amplify_guidance(x, d, c, u, STRENGTH, mask=mask),
        "balanced": lambda: core.amplify_balanced(x, d, c, ETA, mask=mask),
        "Algorithm 2": lambda: baseline.apply_step_rule(x, d, ETA),
        "Algorithm 3": lambda: baseline.apply_cfg_rule(x, d, c, u, STRENGTH, 2.0),
    }


def _measure_row(row_name: str, settings: Settings) -> dict[str, list[str]]:
    """Return the row's cells in each rule's table."""
    device = settings.device
    common_component = torch.randn(LATENT_SHAPES[row_name.removesuffix(MASK_SUFFIX)], device=device)
    x, d, c, u = (common_component + torch.randn_like(common_component) for _ in range(4))
    mask = torch.rand_like(x).round_() if row_name.endswith(MASK_SUFFIX) else None
    functions: dict[str, Callable[[], Any]] = bind_rules(x, d, c, u, mask)
    # The bandwidth limit: two tensors read twice and one written, by the simplest kernels that do so.
    functions["limit"] = lambda: (x.ravel().dot(d.ravel()), x + d)
    timers = {name: create_timer(function, device) for name, function in functions.items()}
    durations = measure_median_durations(timers, settings.seconds)
    latent_counts = {name: measure_peak_bytes(function, device) / x.nbytes for name, function in functions.items()}
    references = bind_rules(x.double(), d.double(), c.double(), u.double(), None if mask is None else mask.double())

    def format_cells(rule: str, algorithm: str) -> list[str]:
        expected = references[rule]()
        return [
            format_microseconds(durations[algorithm]),
            format_microseconds(durations[rule]),
            f"{durations[algorithm] / durations[rule]:.1f}x",
            f"{durations[rule] / durations['limit']:.1f}x",
            f"{latent_counts[rule]:.1f} ({latent_counts[algorithm]:.1f})",
            f"{(functions[rule]() - expected).norm() / (expected - d).norm():.0e}",
        ]

    return {rule: format_cells(rule, algorithm) for rule, algorithm in BASELINES.items()}


def print_tables(row_names: list[str], settings: Settings) -> None:
    rows = {name: _measure_row(name, settings) for name in row_names}
    columns = ["Latent", "Baseline µs", "Pack µs", "Speed-up", "Time over limit", "Extra latents (baseline)", "Error"]
    for rule, algorithm in BASELINES.items():
        print_header(f"Bare {rule} rule, against {algorithm}", *columns)
        for name, cells in rows.items():
            print_row(name, *cells[rule])
