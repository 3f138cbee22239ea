"""The time that the nodes add to a whole run of the CIFAR model, and to ComfyUI's startup."""

import asyncio
import importlib
import sys
import time
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from tools import cifar
from tools.host import call_node
from tools.models import create_conditioning
from tools.project import import_pack

from ..tables import print_header, print_row
from .jobs import BASELINE_BY_VARIANT, STOCK, Job, compute_sigmas, run_sampler
from .measure import Settings, Timer, create_timer, measure_median_durations, read_clock

ROW_NAMES = ["CIFAR model"]
QUICK_ROW_NAMES = ROW_NAMES
STEP_COUNT = 20
DURATION_FACTOR = 10


class ReplayNetwork(nn.Module):
    """Returns a network's recorded outputs, and evicts the processor's caches as that network would."""

    dtype = torch.float32

    def __init__(self, outputs: list[Tensor]) -> None:
        super().__init__()
        self.outputs = outputs
        self.call_count = 0
        self.elapsed_seconds = 0.0
        self.eviction_buffer = nn.Parameter(torch.zeros(2**24), requires_grad=False)

    def forward(self, *_: Any, **__: Any) -> Tensor:
        device = self.eviction_buffer.device.type
        start = read_clock(device)
        self.eviction_buffer.add_(1)
        self.elapsed_seconds += read_clock(device) - start
        self.call_count += 1
        return self.outputs[(self.call_count - 1) % len(self.outputs)]


def _create_job() -> Job:
    model = cifar.load_model()
    latent = {"samples": torch.zeros(1, 3, 32, 32)}
    return Job(model, latent, create_conditioning(), create_conditioning(), 2.0, compute_sigmas(model, STEP_COUNT))


def _measure_durations(job: Job, settings: Settings) -> tuple[float, dict[str, float]]:
    """Return the duration of a stock run, and each variant's duration outside the network.

    The network's time varies by far more than TAG adds, so its outputs are replayed after the stock run.
    """
    device = settings.device
    outputs: list[Tensor] = []
    with job.model.model.diffusion_model.register_forward_hook(lambda _, __, output: outputs.append(output)):
        stock_duration = create_timer(partial(run_sampler, job.create_inputs(STOCK)), device)()
    network = job.model.model.diffusion_model = ReplayNetwork(outputs)

    def measure_overhead(node_id: str, inputs: dict[str, Any]) -> float:
        network.elapsed_seconds = 0.0
        return create_timer(partial(call_node, node_id, **inputs), device)() - network.elapsed_seconds

    timers: dict[str, Timer] = {
        variant: partial(measure_overhead, "SamplerCustomAdvanced", job.create_inputs(variant))
        for variant in [STOCK, *BASELINE_BY_VARIANT]
    }
    timers["TAGInspect"] = partial(measure_overhead, "TAGInspect", job.create_inputs(STOCK))
    return stock_duration, measure_median_durations(timers, settings.seconds * DURATION_FACTOR)


def _measure_import_duration() -> float:
    """Reimport the pack and build its schemas, as ComfyUI does at startup."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "comfyui_tag"]:
        del sys.modules[name]
    importlib.invalidate_caches()
    start = time.perf_counter()
    for node in asyncio.run(import_pack().comfy_entrypoint().get_node_list()):
        node.GET_SCHEMA()
    return time.perf_counter() - start


def print_tables(row_names: list[str], settings: Settings) -> None:
    (row_name,) = row_names
    variants = [*BASELINE_BY_VARIANT, "TAGInspect"]
    print_header(f"Added to a whole run of {STEP_COUNT} steps, with default inputs", "Network", "Stock run", *variants)
    stock_duration, durations = _measure_durations(_create_job(), settings)
    added_durations = [durations[variant] - durations[STOCK] for variant in variants]
    cells = [f"{added * 1e3:.1f} ms ({added / stock_duration:.2%})" for added in added_durations]
    print_row(row_name, f"{stock_duration:.1f} s", *cells)
    import_duration = measure_median_durations({"import": _measure_import_duration}, 0)["import"]
    print(f"\nLoading the pack: {import_duration * 1e3:.0f} ms")
