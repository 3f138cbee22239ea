"""The real model's distance from the converged image: `auto` against off, and against what a user would try instead."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from .context import BenchmarkContext
from .convergence import Distances, get_image_count, measure_distances
from .results import Table
from .sampling import SamplingConfig
from .tuning import tune_epsilon_scaling

# Each has its config, and whether the model runs as a flow model.
CASES = {
    "euler": (SamplingConfig("euler"), False),
    "euler, flow": (SamplingConfig("euler"), True),
    "euler, 10 steps": (SamplingConfig("euler", 10), False),
    "dpmpp_2m, karras": (SamplingConfig("dpmpp_2m", scheduler="karras"), False),
    "uni_pc, flow": (SamplingConfig("uni_pc"), True),
    "res_multistep, flow": (SamplingConfig("res_multistep"), True),
    "res_multistep, flow, 8 steps": (SamplingConfig("res_multistep", 8), True),
}
QUICK_CASES = {"euler, 2 steps": (SamplingConfig("euler", 2), False)}
COLUMNS = ["Run", "Off", "`auto`", "`auto` minus off"]
CONTROL_COLUMNS = ["Off, twice the steps", "Off, `dpmpp_2m`", "Epsilon Scaling, tuned"]
TITLE_BY_FIELD = {
    "pixels": "in pixels (root-mean-square, out of 255)",
    "features": "in DINOv2's features (100 times the cosine distance)",
}


def _measure_case(context: BenchmarkContext, config: SamplingConfig, is_flow: bool) -> list[Distances]:
    """Return the distances of off and `auto`, and with Euler, where `auto` gains, those of each control."""
    measure_config = partial(measure_distances, context, is_flow=is_flow)
    configs = [config, config.with_tag()]
    if context.has_controls and config.sampler == "euler":
        configs.append(replace(config, steps=2 * config.steps))
        configs.append(replace(config, sampler="dpmpp_2m"))
        # Tuned on the very images that it is scored on, which favours the control.
        configs.append(tune_epsilon_scaling(context, config, lambda each: measure_config(each).pixels.value))
    return [measure_config(each) for each in configs]


def generate_tables(context: BenchmarkContext) -> Iterator[Table]:
    cases = QUICK_CASES if context.quick else CASES
    distances_by_case = {label: _measure_case(context, *case) for label, case in cases.items()}
    image_count = get_image_count(context)
    control_columns = CONTROL_COLUMNS if context.has_controls else []
    for field, measure in TITLE_BY_FIELD.items():
        rows = []
        for label, all_distances in distances_by_case.items():
            off, auto, *controls = (getattr(distances, field) for distances in all_distances)
            control_cells = [f"{control.value:.1f}" for control in controls] or [""] * len(control_columns)
            rows.append([label, f"{off.value:.1f}", f"{auto.value:.1f}", (auto - off).format(2), *control_cells])
        title = f"Distance from the converged image {measure}, over {image_count} images. Lower is better."
        yield Table(f"convergence-{field}", title, COLUMNS + control_columns, rows)
