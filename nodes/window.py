"""The node that limits a rule to part of the run."""

from typing import Any

from comfy_api.latest import io

from .base import ValidatedNode, WindowSocket, create_schema
from .core import Window

MEASURES = ["noise schedule", "steps of this run"]


def _create_percent_input(name: str, default: float, tooltip: str) -> Any:
    return io.Float.Input(name, default=default, min=0.0, max=1.0, step=0.01, round=0.001, tooltip=tooltip)


class TAGWindow(ValidatedNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return create_schema(
            "TAGWindow",
            "Window",
            description="Chooses when a TAG node acts: early changes layout and shapes, and late changes detail.",
            inputs=[
                _create_percent_input(
                    "start_percent",
                    Window.start,
                    "Where TAG starts: 0 is pure noise, and 1 the finished image. Later leaves the layout alone.",
                ),
                _create_percent_input(
                    "end_percent",
                    Window.end,
                    "Where TAG stops. An earlier end leaves more of the fine detail alone, and 1 is no limit.",
                ),
                _create_percent_input(
                    "fade",
                    Window.fade,
                    "The share of the window over which TAG eases in and out, half at each edge. "
                    "0 is off, as in the paper. An edge at 0 or 1 doesn't fade.",
                ),
                io.Combo.Input(
                    "measure",
                    options=MEASURES,
                    default=MEASURES[0],
                    optional=True,
                    tooltip="What a percent is a share of. The noise schedule is the same for every pass, so a second "
                    "pass starts part-way along it. With steps of this run, 0 to 0.5 is the first half of the steps.",
                ),
            ],
            outputs=[WindowSocket.Output(display_name="window", tooltip="For the window input of any TAG node.")],
        )

    @classmethod
    def validate_combination(cls, values: dict[str, Any]) -> None:
        start, end = values["start_percent"], values["end_percent"]
        if start > end:
            raise ValueError(f"start_percent must be from 0 to end_percent ({end:g}), but is {start:g}.")

    @classmethod
    def execute(
        cls, start_percent: float, end_percent: float, fade: float, measure: str = MEASURES[0]
    ) -> io.NodeOutput:
        cls.validate_values(start_percent=start_percent, end_percent=end_percent, fade=fade, measure=measure)
        return io.NodeOutput(Window(start_percent, end_percent, fade, measures_steps=measure != MEASURES[0]))
