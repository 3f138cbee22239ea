"""The CFG rule's two node variants."""

from typing import Any

import comfy.samplers
from comfy_api.latest import io

from .attach import patch_model
from .base import ValidatedNode, create_schema, create_window_input
from .core import Window
from .hooks.rules import CFGRule
from .reports.delivery import get_display_node_id

DESCRIPTION = "The paper's rule for CFG: pushes shapes further towards the prompt, at no extra model call."
MAX_STRENGTH = 20.0
SCALINGS = ["adaptive", "fixed"]


def _create_inputs() -> list[Any]:
    return [
        io.Float.Input(
            "strength",
            default=1.0,
            min=0.0,
            max=MAX_STRENGTH,
            step=0.05,
            tooltip="How much harder shapes are pushed towards the prompt. 0 is off, and too high burns the image. "
            "The paper uses 1 to 3. It does nothing at cfg 1, except with a CFG++ sampler.",
        ),
        io.Combo.Input(
            "scaling",
            options=SCALINGS,
            default="adaptive",
            tooltip="adaptive keeps the push as large as CFG's own, so the image stays steady from strength 1 to 3 "
            "in the paper. fixed lets it vary: best at 1, and burnt at 3.",
        ),
        create_window_input(),
    ]


class _CFGNode(ValidatedNode):
    @classmethod
    def create_rule(cls, strength: float, scaling: str, window: Window | None = None) -> CFGRule:
        cls.validate_values(strength=strength, scaling=scaling, window=window)
        return CFGRule(strength=strength, scaling=scaling, window=window, node_id=get_display_node_id())


class TAGCFGGuider(_CFGNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return create_schema(
            "TAGCFGGuider",
            "CFG Guider",
            description=f"{DESCRIPTION} Takes the place of CFGGuider.",
            inputs=[
                io.Model.Input("model", tooltip="Any model. Its patches are kept."),
                io.Conditioning.Input("positive", tooltip="What the sample should show."),
                io.Conditioning.Input("negative", tooltip="What the sample should avoid. An empty prompt works."),
                io.Float.Input(
                    "cfg",
                    default=8.0,
                    min=0.0,
                    max=100.0,
                    step=0.1,
                    round=0.01,
                    tooltip="The usual CFG scale: keep your model's value. At 1, TAG acts only with a CFG++ sampler. "
                    "The paper's authors use 5 on SDXL.",
                ),
                *_create_inputs(),
            ],
            outputs=[io.Guider.Output(tooltip="ComfyUI's own CFG guider, with TAG.")],
        )

    @classmethod
    def execute(cls, model: Any, positive: Any, negative: Any, cfg: float, **settings: Any) -> io.NodeOutput:
        cls.validate_values(cfg=cfg)
        guider = comfy.samplers.CFGGuider(patch_model(model, cls.create_rule(**settings)))
        guider.set_conds(positive, negative)
        guider.set_cfg(cfg)
        return io.NodeOutput(guider)


class TAGCFGModelPatch(_CFGNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return create_schema(
            "TAGCFGModelPatch",
            "CFG Model Patch",
            description=f"{DESCRIPTION} For KSampler, and any other node that takes a model.",
            inputs=[io.Model.Input("model", tooltip="Any model, before or after other patches."), *_create_inputs()],
            outputs=[io.Model.Output(tooltip="The same model, with TAG.")],
        )

    @classmethod
    def execute(cls, model: Any, **settings: Any) -> io.NodeOutput:
        return io.NodeOutput(patch_model(model, cls.create_rule(**settings)))
