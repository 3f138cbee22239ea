"""The Gaussian model's tables, at production sizes and schedules."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tools.scoring import Estimate

from .consistency import ConsistencyProbe
from .context import FIRST_SEED, BenchmarkContext
from .gaussian import MODELS, Amplitudes, GaussianModel, measure_amplitudes
from .results import Table
from .sampling import SamplingConfig

Case = tuple[GaussianModel, SamplingConfig]

SAMPLERS = ["euler", "euler_ancestral", "dpmpp_2m_sde_gpu", "dpmpp_2m", "uni_pc"]
STOCHASTIC_SAMPLERS = {"euler_ancestral", "dpmpp_2m_sde_gpu", "lcm"}
# A stochastic run averages over this many latent values for each of `--samples`.
STOCHASTIC_VALUE_COUNT = 2**14
AMPLITUDE_CASES: dict[str, Case] = {label: (model, SamplingConfig()) for label, model in MODELS.items()} | {
    "SDXL, karras": (MODELS["SDXL"], SamplingConfig(scheduler="karras")),
    "SDXL, stronger large shapes": (replace(MODELS["SDXL"], slope=2.4), SamplingConfig()),
    "SD1.5, karras from sigma 80": (MODELS["SD1.5"], SamplingConfig(scheduler="karras", start_sigma=80.0)),
    "SDXL, second pass at denoise 0.35": (MODELS["SDXL"], SamplingConfig(denoise=0.35)),
}
DISTILLED_CONFIGS = [
    *(SamplingConfig("euler", steps) for steps in (2, 4, 8)),
    *(SamplingConfig("lcm", steps) for steps in (4, 8)),
]
CONSISTENCY_CASES: dict[str, Case] = {
    "SD1.5": (MODELS["SD1.5"], SamplingConfig()),
    "SD1.5, karras": (MODELS["SD1.5"], SamplingConfig(scheduler="karras")),
    "SD1.5, exponential": (MODELS["SD1.5"], SamplingConfig(scheduler="exponential")),
    "SD1.5, second pass at denoise 0.5": (MODELS["SD1.5"], SamplingConfig(denoise=0.5)),
    "SD1.5, karras, second pass at denoise 0.9": (MODELS["SD1.5"], SamplingConfig(scheduler="karras", denoise=0.9)),
    "Flow, shift 3": (GaussianModel("FLOW", shift=3.0), SamplingConfig()),
    "Flow, linear_quadratic": (GaussianModel("FLOW"), SamplingConfig(scheduler="linear_quadratic")),
}
GUIDED_STEP_INDICES = (0, 1, 3, 6, 10, 15, 19)
SPLIT_STEP_INDICES = (1, 3, 6, 10, 15)
UNSAMPLING_STEP_INDEX = 4


def _select_cases[Value](context: BenchmarkContext, cases: dict[str, Value]) -> list[tuple[str, Value]]:
    return list(cases.items())[: 1 if context.quick else None]


def _measure_off_and_auto(
    context: BenchmarkContext, model: GaussianModel, config: SamplingConfig
) -> tuple[Amplitudes, Amplitudes]:
    has_sampling_error = config.sampler in STOCHASTIC_SAMPLERS or config.denoise < 1
    sample_count = 1
    if has_sampling_error and not context.quick:
        sample_count = math.ceil(context.sample_count * STOCHASTIC_VALUE_COUNT / math.prod(model.shape))
    off = measure_amplitudes(model, config, FIRST_SEED, sample_count)
    return off, measure_amplitudes(model, config.with_tag(), FIRST_SEED, sample_count)


def _format_gain(off: Estimate, auto: Estimate) -> str:
    return f"{auto.value / off.value - 1:+z.1%}"


def _format_large_shapes(off: Estimate, auto: Estimate) -> str:
    auto_text = auto.format(2) if round(auto.error, 2) else f"{auto.value:.2f}"
    return f"{off.value:.2f} to {auto_text}"


def _create_amplitude_tables(context: BenchmarkContext) -> Iterator[Table]:
    detail_rows = []
    shape_rows = []
    for label, (model, config) in _select_cases(context, AMPLITUDE_CASES):
        pairs = [_measure_off_and_auto(context, model, replace(config, sampler=sampler)) for sampler in SAMPLERS]
        details = [(off.fine_detail, auto.fine_detail) for off, auto in pairs]
        detail_cells = [f"{off.value:.2f} to {auto.value:.2f} ({_format_gain(off, auto)})" for off, auto in details]
        detail_rows.append([label, *detail_cells])
        shape_rows.append([label, *(_format_large_shapes(off.large_shapes, auto.large_shapes) for off, auto in pairs)])
    columns = ["Model", *SAMPLERS]
    yield Table("fine-detail", "Strength of fine detail, from off to `auto`. 1 is exact.", columns, detail_rows)
    yield Table("large-shapes", "Strength of large shapes, from off to `auto`. 1 is exact.", columns, shape_rows)


def _create_distilled_table(context: BenchmarkContext) -> Table:
    rows = []
    for label, model in _select_cases(context, MODELS):
        distilled_model = replace(model, distilled=True)
        pairs = [_measure_off_and_auto(context, distilled_model, config) for config in DISTILLED_CONFIGS]
        rows.append([label, *(_format_gain(off.contrast, auto.contrast) for off, auto in pairs)])
    columns = ["Model", *(f"{config.sampler}, {config.steps} steps" for config in DISTILLED_CONFIGS)]
    return Table("distilled", "Contrast that `auto` adds to a perfectly distilled model. 0 is exact.", columns, rows)


def _create_consistency_table(context: BenchmarkContext) -> Table:
    rows = []
    for label, (model, config) in _select_cases(context, CONSISTENCY_CASES):
        probe = ConsistencyProbe(model, config, FIRST_SEED)
        retention = min(map(probe.measure_guidance_retention, GUIDED_STEP_INDICES))
        changes = [f"{probe.measure_relative_change(eta):.2f}" for eta in (1.05, 1.2)]
        split_error = max(map(probe.measure_split_error, SPLIT_STEP_INDICES))
        off_contrast = probe.measure_round_trip_contrast(probe.off, UNSAMPLING_STEP_INDEX)
        auto_contrast = probe.measure_round_trip_contrast(probe.auto, UNSAMPLING_STEP_INDEX)
        contrasts = f"{off_contrast:.2f} to {auto_contrast:.2f}"
        rows.append([label, f"{retention:.0%}", " and ".join(changes), f"{split_error:.1%}", contrasts])
    columns = [
        "Model",
        "Another patch's effect that remains, at worst",
        "Effect at eta 1.05 and 1.2, where the default's is 1",
        "Change from splitting the run in two, at worst",
        "Contrast after unsampling and resampling, from off to `auto`; the source's is 1",
    ]
    return Table("consistency", "`auto` in larger graphs, with euler.", columns, rows)


def generate_tables(context: BenchmarkContext) -> Iterator[Table]:
    yield from _create_amplitude_tables(context)
    yield _create_distilled_table(context)
    yield _create_consistency_table(context)
