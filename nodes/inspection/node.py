"""The paper's Figure 2 for the user's own run."""

import logging
from typing import Any

import comfy.utils
from comfy.nested_tensor import NestedTensor
from comfy_api.latest import io, ui
from comfy_execution.graph_utils import ExecutionBlocker
from comfy_extras.nodes_custom_sampler import SamplerCustomAdvanced
from torch import Tensor

from ..attach import wrap_sampler
from ..base import ValidatedNode, create_schema
from ..hooks.schedule import Schedule
from ..prompt.number_lists import MAX_VALUE_COUNT, parse_numbers
from ..rendering.plot import render_plot
from .recorder import PART_NAMES, Recorder

MAX_STEP_COUNT = 10000  # As in KSampler.
DEFAULT_SELECTION_COUNT = 4
PART_BY_OUTPUT_INDEX = dict(enumerate(PART_NAMES, 2))  # After SamplerCustomAdvanced's two outputs.


def _parse_steps(text: str, sigmas: Tensor | None) -> list[float]:
    """`sigmas` is None at queue time."""
    last_step = MAX_STEP_COUNT if sigmas is None else max(len(sigmas) - 1, 1)
    allowed = f"whole numbers from 1 to {'the last step' if sigmas is None else last_step}"
    return parse_numbers("steps", text, 1, last_step, allowed, integers=True)


def _select_steps(text: str, sigmas: Tensor) -> list[int]:
    step_count = max(len(sigmas) - 1, 1)
    if numbers := _parse_steps(text, sigmas):
        return sorted(map(int, numbers))
    return sorted({1 + step_count * index // DEFAULT_SELECTION_COUNT for index in range(DEFAULT_SELECTION_COUNT)})


def _convert_to_latent(part: Tensor, model: Any, samples: Any) -> dict[str, Any]:
    """Return `part` as a LATENT with the streams of the run's result, `samples`. The input may have had only one."""
    part = model.process_latent_out(part)
    if not samples.is_nested:
        return {"samples": part}
    stream_shapes = [stream.shape for stream in samples.unbind()]
    return {"samples": NestedTensor(comfy.utils.unpack_latents(part, stream_shapes))}


def _create_inputs() -> list[Any]:
    return [
        io.Noise.Input("noise", tooltip="The starting noise, as on SamplerCustomAdvanced."),
        io.Guider.Input("guider", tooltip="Any guider, with or without TAG, as on SamplerCustomAdvanced."),
        io.Sampler.Input("sampler", tooltip="Any sampler, with or without TAG, as on SamplerCustomAdvanced."),
        io.Sigmas.Input("sigmas", tooltip="The schedule, as on SamplerCustomAdvanced."),
        io.Latent.Input("latent_image", tooltip="The latent to start from, as on SamplerCustomAdvanced."),
        io.String.Input(
            "steps",
            default="",
            tooltip=f"Up to {MAX_VALUE_COUNT} steps whose parts to keep, counted from 1, such as 1, 5, 10. Empty "
            f"picks {DEFAULT_SELECTION_COUNT}, evenly spread. The paper shows the first step and the middle one.",
        ),
    ]


def _create_outputs() -> list[Any]:
    part_format = "One latent for each kept step, scaled for VAE Decode."
    return [
        io.Latent.Output(display_name="output", tooltip="As on SamplerCustomAdvanced."),
        io.Latent.Output(display_name="denoised_output", tooltip="As on SamplerCustomAdvanced."),
        io.Latent.Output(
            display_name="radial",
            is_output_list=True,
            tooltip=f"The part along the latent, shown with the latent's own sign. {part_format}",
        ),
        io.Latent.Output(
            display_name="tangential", is_output_list=True, tooltip=f"The part that TAG amplifies. {part_format}"
        ),
        io.Image.Output(display_name="plot", tooltip="The true sizes of both parts over all steps."),
        io.String.Output(display_name="labels", is_output_list=True, tooltip="Each kept part's step, for a TAG Sheet."),
    ]


class TAGInspect(ValidatedNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return create_schema(
            "TAGInspect",
            "Inspect",
            description="Replaces SamplerCustomAdvanced and gives the same sample, and also shows each step as two "
            "images: the part that TAG amplifies, and the rest.",
            is_output_node=True,
            inputs=_create_inputs(),
            outputs=_create_outputs(),
        )

    @classmethod
    def validate_combination(cls, values: dict[str, Any]) -> None:
        if "steps" in values:
            _parse_steps(values["steps"], values.get("sigmas"))

    @classmethod
    def validate_inputs(cls, steps: str | None = None) -> bool | str:
        return cls.validate_at_queue(steps=steps)

    @classmethod
    def execute(
        cls, noise: Any, guider: Any, sampler: Any, sigmas: Tensor, latent_image: Any, steps: str
    ) -> io.NodeOutput:
        cls.validate_values(steps=steps, sigmas=sigmas)
        selected_steps = _select_steps(steps, sigmas)
        recorder = Recorder(Schedule(sigmas, guider.model_patcher), selected_steps)
        result = SamplerCustomAdvanced.execute(noise, guider, wrap_sampler(sampler, recorder), sigmas, latent_image)
        output, denoised_output = result.args

        call_indices = recorder.find_first_calls()
        rows = recorder.compute_rms_rows(call_indices)
        recorded_steps = {step for step, index in enumerate(call_indices, 1) if index in recorder.parts_by_call}
        kept_steps = [step for step in selected_steps if step in recorded_steps]
        if missed_steps := [step for step in selected_steps if step not in recorded_steps]:
            logging.warning(
                f"TAG Inspect saw no model call for steps {missed_steps}: the run skipped them, or bypassed the hooks."
            )

        radial = []
        tangential = []
        labels = []
        unit = "step" if recorder.step_tracker.get_step_indices() else "model call"
        for step in kept_steps:
            # Each part is released as it is converted, so that none is held twice.
            radial_part, tangential_part = recorder.parts_by_call.pop(call_indices[step - 1])
            radial.append(_convert_to_latent(radial_part, guider.model_patcher.model, output["samples"]))
            tangential.append(_convert_to_latent(tangential_part, guider.model_patcher.model, output["samples"]))
            labels.append(f"{unit} {step}, sigma {rows[step - 1]['sigma']:.3g}")

        plot = render_plot(rows, kept_steps)
        ui_output = {"images": ui.PreviewImage(plot, cls=cls).values, "tag_sizes": rows, "tag_kept_steps": kept_steps}
        blocked = [ExecutionBlocker(None)]  # With no step kept, only the nodes that need the parts are skipped.
        return io.NodeOutput(
            output, denoised_output, radial or blocked, tangential or blocked, plot, labels or blocked, ui=ui_output
        )
