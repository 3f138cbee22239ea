"""The time that each variant adds to one model call of a real ComfyUI run."""

import math
from functools import wraps
from statistics import median
from typing import Any

import comfy.samplers
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ..tables import print_header, print_row
from .jobs import ALGORITHMS, BASELINE_BY_VARIANT, STOCK, count_active_steps, run_sampler
from .measure import Settings, Timer, format_microseconds, measure_median_durations, read_clock
from .synthetic_jobs import CASES, SDXL_CASE_NAMES, Case, create_job

ROW_NAMES = list(CASES)
QUICK_ROW_NAMES = SDXL_CASE_NAMES
LARGE_ELEMENT_COUNT = 2_000_000
DURATION_FACTOR = 2


def _create_overhead_timer(inputs: dict[str, Any], device: str) -> Timer:
    """Return a timer of a run's median guider call. It excludes the network, whose time would only add variance."""
    overheads: list[float] = []
    network_durations: list[float] = []

    def time_network(executor: Any, *args: Any) -> Any:
        start = read_clock(device)
        result = executor(*args)
        network_durations.append(read_clock(device) - start)
        return result

    @wraps(inputs["sampler"].sampler_function)  # Auto recognises a sampler by its name.
    def sample(model: Any, *args: Any, **kwargs: Any) -> Tensor:
        def time_guider(*args: Any, **kwargs: Any) -> Tensor:
            start = read_clock(device)
            result = model(*args, **kwargs)
            overheads.append(read_clock(device) - start - network_durations.pop())
            return result

        vars(time_guider).update(vars(model))
        return inputs["sampler"].sampler_function(time_guider, *args, **kwargs)

    guider = inputs["guider"]
    guider.model_patcher = guider.model_patcher.clone()
    guider.model_patcher.add_wrapper(WrappersMP.CALC_COND_BATCH, time_network)

    def measure_overhead() -> float:
        overheads.clear()
        run_sampler(inputs | {"sampler": comfy.samplers.KSAMPLER(sample)})
        return median(overheads[1:])  # Auto may skip the first step.

    return measure_overhead


def _measure_added_durations(case: Case, settings: Settings) -> dict[str, float]:
    step_count = 10 if math.prod(case.latent_shape) < LARGE_ELEMENT_COUNT else 4
    job = create_job(case, step_count)
    variants = [STOCK, *ALGORITHMS, *BASELINE_BY_VARIANT]
    timers = {variant: _create_overhead_timer(job.create_inputs(variant), settings.device) for variant in variants}
    for variant in BASELINE_BY_VARIANT:
        count_active_steps(timers[variant], minimum=step_count - 1)
    durations = measure_median_durations(timers, settings.seconds * DURATION_FACTOR)
    return {variant: duration - durations[STOCK] for variant, duration in durations.items()}


def print_tables(row_names: list[str], settings: Settings) -> None:
    title = "Microseconds added to a model call, and the speed-up over the baseline"
    columns = [f"{variant} ({algorithm})" for variant, algorithm in BASELINE_BY_VARIANT.items()]
    print_header(title, "Latent", *ALGORITHMS, *columns)
    for name in row_names:
        added = _measure_added_durations(CASES[name], settings)
        cells = [
            f"{format_microseconds(added[variant])} ({added[algorithm] / added[variant]:.1f}x)"
            for variant, algorithm in BASELINE_BY_VARIANT.items()
        ]
        print_row(name, *(format_microseconds(added[algorithm]) for algorithm in ALGORITHMS), *cells)
