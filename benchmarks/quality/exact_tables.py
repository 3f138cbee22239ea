"""The Gaussian model's table, at production sizes and schedules."""

import math
from collections.abc import Iterator
from dataclasses import replace

from .context import FIRST_SEED, BenchmarkContext
from .gaussian import MODELS, Amplitudes, GaussianModel, measure_amplitudes
from .results import Table
from .sampling import SamplingConfig

MODEL_NAMES = ["SD1.5", "SDXL", "SD3 (flow, shift 3)", "Wan video (flow, shift 8)"]
SAMPLERS = ["euler", "euler_ancestral", "dpmpp_2m"]
DISTILLED_STEP_COUNTS = (2, 4, 8)
# A stochastic run averages over this many latent values for each of `--samples`.
STOCHASTIC_VALUE_COUNT = 2**14


def _measure_off_and_auto(context: BenchmarkContext, model: GaussianModel, config: SamplingConfig) -> list[Amplitudes]:
    sample_count = 1
    if config.sampler == "euler_ancestral" and not context.quick:
        sample_count = math.ceil(context.sample_count * STOCHASTIC_VALUE_COUNT / math.prod(model.shape))
    return [measure_amplitudes(model, each, FIRST_SEED, sample_count) for each in (config, config.with_tag())]


def _create_row(context: BenchmarkContext, name: str) -> list[str]:
    pairs = [_measure_off_and_auto(context, MODELS[name], SamplingConfig(sampler)) for sampler in SAMPLERS]
    estimates = [(off.fine_detail, auto.fine_detail) for off, auto in pairs]
    estimates.append((pairs[0][0].large_shapes, pairs[0][1].large_shapes))
    distilled = replace(MODELS[name], distilled=True)
    pairs = [_measure_off_and_auto(context, distilled, SamplingConfig(steps=steps)) for steps in DISTILLED_STEP_COUNTS]
    added_contrast = max(auto.contrast.value / off.contrast.value - 1 for off, auto in pairs)
    return [name, *(f"{off.value:.2f} to {auto.value:.2f}" for off, auto in estimates), f"{added_contrast:+z.1%}"]


def generate_tables(context: BenchmarkContext) -> Iterator[Table]:
    rows = [_create_row(context, name) for name in MODEL_NAMES[: 1 if context.quick else None]]
    detail_columns = [f"Fine detail, {sampler}" for sampler in SAMPLERS]
    columns = ["Size and schedule", *detail_columns, "Large shapes, euler", "Contrast added if distilled"]
    yield Table("exact", "Strength from off to `auto`, where 1 is exact.", columns, rows)
