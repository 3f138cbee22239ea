"""The paper's Table 10: latency and peak memory of whole runs on production-size networks with random weights."""

import gc
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import torch

from tools.project import ToolError

from ..tables import print_header, print_row
from . import networks
from .jobs import MODES, STOCK, Job, compute_sigmas, count_active_steps, run_sampler
from .measure import Settings, compute_median_interval, create_timer, measure_peak_bytes, sample_durations

ROW_NAMES = list(networks.NETWORKS)
QUICK_ROW_NAMES = ROW_NAMES
VARIANTS = [STOCK, *MODES, "TAGCFGModelPatch"]
DURATION_FACTOR = 36
MEBIBYTE = 2**20
COLUMNS = ["Variant", "Active steps", "Latency ms", "Overhead (95% interval)", "Peak MiB", "Added MiB"]


def _create_job(spec: networks.NetworkSpec, device: str) -> Job:
    model = networks.create_model(spec, device, torch.float16 if device == "cuda" else torch.float32)
    return Job(
        model=model,
        latent={"samples": torch.zeros(spec.latent_shape)},
        positive=networks.create_conditioning(spec),
        negative=networks.create_conditioning(spec),
        cfg=spec.cfg,
        sigmas=compute_sigmas(model, spec.step_count),
    )


def _warm_up_variant(variant: str, run: Callable[[], Any]) -> int:
    """Run once, check that the sample is finite, and return the number of steps on which TAG acted."""

    def check_sample() -> None:
        if not run().isfinite().all():
            raise ToolError(f"The sample of the variant {variant} contains NaN or infinity.")

    if variant != STOCK:
        return count_active_steps(check_sample)
    check_sample()
    return 0


def _format_overhead(durations: list[float], stock_durations: list[float]) -> str:
    """Compare within each round, which cancels slow drift in the device's clock rate."""
    overheads = [duration / stock - 1 for duration, stock in zip(durations, stock_durations, strict=True)]
    lower, upper = compute_median_interval(overheads)
    return f"{median(overheads):+.2%} ({lower:+.2%} to {upper:+.2%})"


def _describe_job(job: Job) -> str:
    parameter_count = sum(parameter.numel() for parameter in job.model.model.parameters())
    dtype = str(job.model.model_dtype()).removeprefix("torch.")
    shape = "x".join(map(str, job.latent["samples"].shape))
    return (
        f"{parameter_count / 1e6:,.1f}M random parameters in {dtype}, latent {shape}, "
        f"{len(job.sigmas) - 1} {job.sampler_name} steps, cfg {job.cfg:g}, default TAG inputs"
    )


def _print_network_table(name: str, settings: Settings) -> None:
    device = settings.device
    spec = networks.reduce_spec(networks.NETWORKS[name]) if settings.quick else networks.NETWORKS[name]
    job = _create_job(spec, device)
    runs = {variant: partial(run_sampler, job.create_inputs(variant)) for variant in VARIANTS}
    active_step_counts = {variant: _warm_up_variant(variant, run) for variant, run in runs.items()}
    peak_bytes = {variant: job.model.model_size() + measure_peak_bytes(run, device) for variant, run in runs.items()}
    timers = {variant: create_timer(run, device) for variant, run in runs.items()}
    durations = sample_durations(timers, settings.seconds * (1 if settings.quick else DURATION_FACTOR))

    size_note = " at reduced size" if settings.quick else ""
    print_header(f"Whole runs of {name}{size_note}: {_describe_job(job)}, {len(durations[STOCK])} rounds", *COLUMNS)
    for variant in VARIANTS:
        print_row(
            variant,
            active_step_counts[variant],
            f"{median(durations[variant]) * 1e3:,.1f}",
            "" if variant == STOCK else _format_overhead(durations[variant], durations[STOCK]),
            f"{peak_bytes[variant] / MEBIBYTE:,.1f}",
            f"{(peak_bytes[variant] - peak_bytes[STOCK]) / MEBIBYTE:+.2f}",
        )


def print_tables(row_names: list[str], settings: Settings) -> None:
    for name in row_names:
        _print_network_table(name, settings)
        gc.collect()  # Frees the network. ComfyUI's own unloading would copy it to host memory.
        torch.cuda.empty_cache()
