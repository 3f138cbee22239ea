"""The step rule's two node variants."""

from typing import Any

from comfy_api.latest import io

from .attach import patch_model, wrap_sampler
from .base import ValidatedNode, create_schema, create_window_input, filter_supported_kwargs
from .core import Window
from .core.auto import DEFAULT_ETA
from .hooks.rules import STEP_RULE_BY_MODE, StepRule
from .reports.delivery import get_display_node_id

DESCRIPTION = "Gives back the fine detail and contrast that sampling loses, at no extra model call."
MAX_ETA = 5.0
MAX_RADIAL = 2.0
MODES = list(STEP_RULE_BY_MODE)


def _create_inputs() -> list[Any]:
    return [
        io.Float.Input(
            "eta",
            default=DEFAULT_ETA,
            min=0.0,
            max=MAX_ETA,
            step=0.01,
            tooltip="How strong the effect is. 1 is off. In auto mode, 1.1 gives back the detail that the run loses, "
            "higher adds more until it turns harsh, and below 1 softens. In the other modes, higher gives bolder "
            "shapes and colour, too high burns them, and below 1 softens them.",
        ),
        io.Float.Input(
            "radial",
            default=1.0,
            min=0.0,
            max=MAX_RADIAL,
            step=0.001,
            tooltip="Just below 1, such as 0.985, gives more texture and contrast, and lower still leaves grain. "
            "Above 1 smooths. In auto mode it acts on top of what auto adds.",
            **filter_supported_kwargs(io.Float.Input, advanced=True),
        ),
        io.Combo.Input(
            "mode",
            options=MODES,
            default="auto",
            tooltip="auto restores fine detail, and on SD1.5 and SDXL also light and dark areas. It leaves your cfg "
            "and a video's sound as they are. paper is the published rule: bolder large shapes, for sampling without "
            "CFG. balanced is paper with a limit on guidance: calmer colour at a high cfg, but the prompt is followed "
            "less closely.",
        ),
        create_window_input(),
    ]


class _StepNode(ValidatedNode):
    @classmethod
    def create_rule(cls, eta: float, radial: float, mode: str, window: Window | None = None) -> StepRule:
        cls.validate_values(eta=eta, radial=radial, mode=mode, window=window)
        return STEP_RULE_BY_MODE[mode](eta=eta, radial=radial, window=window, node_id=get_display_node_id())


class TAGSampler(_StepNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return create_schema(
            "TAGSampler",
            "Sampler",
            description=f"{DESCRIPTION} For SamplerCustom and SamplerCustomAdvanced.",
            inputs=[io.Sampler.Input("sampler", tooltip="Any sampler. Its own settings are kept."), *_create_inputs()],
            outputs=[io.Sampler.Output(tooltip="The same sampler, with TAG.")],
        )

    @classmethod
    def execute(cls, sampler: Any, **settings: Any) -> io.NodeOutput:
        return io.NodeOutput(wrap_sampler(sampler, cls.create_rule(**settings)))


class TAGModelPatch(_StepNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return create_schema(
            "TAGModelPatch",
            "Model Patch",
            description=f"{DESCRIPTION} For KSampler, and any other node that takes a model.",
            inputs=[io.Model.Input("model", tooltip="Any model, before or after other patches."), *_create_inputs()],
            outputs=[io.Model.Output(tooltip="The same model, with TAG.")],
        )

    @classmethod
    def execute(cls, model: Any, **settings: Any) -> io.NodeOutput:
        return io.NodeOutput(patch_model(model, cls.create_rule(**settings)))
