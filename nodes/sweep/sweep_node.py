"""Compares settings (Figure 8). ComfyUI runs the graph once for each model in the list, and a sheet gathers them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from .. import guidance, step
from ..attach import patch_model
from ..base import ValidatedNode, create_schema, create_window_input, filter_supported_kwargs
from ..core import Window
from ..hooks.rules import STEP_RULE_BY_MODE, CFGRule, Rule
from ..prompt.graph import get_running_node
from ..prompt.number_lists import MAX_VALUE_COUNT, parse_numbers
from ..reports.delivery import get_display_node_id
from .labels import OffLabel
from .list_conflicts import SWEEP_CLASS_TYPE, find_list_conflicts


class SweptParameter(NamedTuple):
    create_rule: Callable[..., Rule]
    name: str
    maximum: float


PARAMETER_BY_CHOICE = {
    **{f"step rule, {mode}": SweptParameter(rule, "eta", step.MAX_ETA) for mode, rule in STEP_RULE_BY_MODE.items()},
    **{
        f"CFG rule, {scaling}": SweptParameter(partial(CFGRule, scaling=scaling), "strength", guidance.MAX_STRENGTH)
        for scaling in guidance.SCALINGS
    },
    **{f"radial, {mode}": SweptParameter(rule, "radial", step.MAX_RADIAL) for mode, rule in STEP_RULE_BY_MODE.items()},
}
DEFAULT_SECOND_RULE = "step rule, paper"


def _parse_values(input_name: str, text: str, choice: str | None) -> list[float]:
    """`choice` is None at queue time, where only `values` is validated."""
    parameters = [PARAMETER_BY_CHOICE[choice]] if choice else PARAMETER_BY_CHOICE.values()
    maximum_by_name = {parameter.name: parameter.maximum for parameter in parameters}
    allowed = "numbers " + " or ".join(f"from 0 to {maximum:g} for {name}" for name, maximum in maximum_by_name.items())
    numbers = parse_numbers(input_name, text, 0, max(maximum_by_name.values()), allowed)
    if input_name == "values" and not numbers:
        raise ValueError(f"values must hold {allowed}, but is empty.")
    return numbers


def _find_certain_conflicts() -> list[str]:
    """Return a message for each list conflict of the running Sweep that the prompt shows. TAG Sheet checks the rest."""
    running_node = get_running_node(SWEEP_CLASS_TYPE)
    if running_node is None:
        return []
    graph, sweep_id = running_node
    conflicts = find_list_conflicts(graph, sweep_id, graph.find_required_nodes())
    return [conflict.message for conflict in conflicts if conflict.is_certain]


def _create_label(rule: Rule) -> str:
    if rule.is_off:
        return OffLabel("off")
    window = rule.window
    if window is None:
        return rule.format_settings()
    unit = " of steps" if window.measures_steps else ""
    fade = f", fade {window.fade:g}" if window.fade else ""
    return f"{rule.format_settings()}, window {window.start:g} to {window.end:g}{unit}{fade}"


def _create_inputs() -> list[Any]:
    choices = list(PARAMETER_BY_CHOICE)
    return [
        io.Model.Input(
            "model", tooltip="Any model. In its sampler, every other TAG node is switched off, an earlier Sweep too."
        ),
        io.Combo.Input(
            "rule",
            options=choices,
            default=choices[0],
            tooltip="What to vary. step rule varies eta, and radial varies radial, as on TAG Model Patch in that mode. "
            "CFG rule varies strength, as on TAG CFG Model Patch with that scaling.",
        ),
        io.String.Input(
            "values",
            default="1.05, 1.1, 1.2",
            multiline=True,
            tooltip=f"Up to {MAX_VALUE_COUNT} values of eta, radial or strength, with commas, spaces, semicolons "
            "or new lines between them. Write decimals with a point. For radial, try 0.97, 0.985, 1. Off is always "
            "added, and each value costs a whole run.",
        ),
        create_window_input(),
        io.Combo.Input(
            "second_rule",
            options=choices,
            default=DEFAULT_SECOND_RULE,
            optional=True,
            tooltip="Another rule to show beside the first, at second_values.",
        ),
        io.String.Input(
            "second_values", default="", optional=True, tooltip="The values for second_rule. Empty adds none."
        ),
        io.Model.Input(
            "second_model",
            optional=True,
            tooltip="The model of a second stage, such as Wan's low-noise one. It gets the same values.",
        ),
        io.Float.Input(
            "eta",
            default=step.DEFAULT_ETA,
            min=0.0,
            max=step.MAX_ETA,
            step=0.01,
            optional=True,
            tooltip="Used only by the radial rules: the eta that every tile but off has while radial varies. "
            "1 shows radial by itself.",
            **filter_supported_kwargs(io.Float.Input, advanced=True),
        ),
    ]


class TAGSweep(ValidatedNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return create_schema(
            SWEEP_CLASS_TYPE,
            "Sweep",
            aliases=["compare", "TAG compare"],
            description="Makes the same image once with TAG off and once for each value, so that you can compare them "
            "by eye. A TAG Sheet gathers them.",
            inputs=_create_inputs(),
            outputs=[
                io.Model.Output(is_output_list=True, tooltip="One model for each value, off first. For any sampler."),
                io.String.Output(display_name="labels", is_output_list=True, tooltip="For a TAG Sheet."),
                io.Model.Output(display_name="second_model", is_output_list=True, tooltip="For the second stage."),
            ],
        )

    @classmethod
    def validate_combination(cls, values: dict[str, Any]) -> None:
        for input_name, choice_name in (("values", "rule"), ("second_values", "second_rule")):
            if input_name in values:
                _parse_values(input_name, values[input_name], values.get(choice_name))

    @classmethod
    def validate_inputs(cls, values: str | None = None) -> bool | str:
        return cls.validate_at_queue(values=values)

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> str:
        # The conflicts lie downstream, so the cache key doesn't otherwise cover them.
        return " ".join(_find_certain_conflicts())

    @classmethod
    def execute(cls, model: Any, second_model: Any = None, **settings: Any) -> io.NodeOutput:
        if conflict_messages := _find_certain_conflicts():
            raise ValueError(f"TAGSweep: {conflict_messages[0]}")
        rules = cls.create_rules(**settings)
        models = [patch_model(model, rule) for rule in rules]
        if second_model is None:
            message = "TAGSweep: its second_model output is in use, so connect its second_model input."
            second_models = [ExecutionBlocker(message)]
        else:
            second_models = [patch_model(second_model, rule) for rule in rules]
        return io.NodeOutput(models, [_create_label(rule) for rule in rules], second_models)

    @classmethod
    def create_rules(
        cls,
        rule: str,
        values: str,
        window: Window | None = None,
        second_rule: str = DEFAULT_SECOND_RULE,
        second_values: str = "",
        eta: float = step.DEFAULT_ETA,
    ) -> list[Rule]:
        """Return the off rule, then each distinct rule that is on."""
        cls.validate_values(
            rule=rule, values=values, window=window, second_rule=second_rule, second_values=second_values, eta=eta
        )

        def create_rule(choice: str, value: float, fixed_eta: float) -> Rule:
            parameter = PARAMETER_BY_CHOICE[choice]
            # For a choice that varies eta, the value replaces `fixed_eta`.
            fields = {} if parameter.name == "strength" else {"eta": fixed_eta}
            fields[parameter.name] = value
            return parameter.create_rule(exclusive=True, window=window, node_id=get_display_node_id(), **fields)

        rules = [create_rule(rule, value, eta) for value in _parse_values("values", values, rule)]
        second_numbers = _parse_values("second_values", second_values, second_rule)
        rules += [create_rule(second_rule, value, eta) for value in second_numbers]
        off_value = rules[0].off_value
        off_rule = create_rule(rule, off_value, fixed_eta=off_value)
        return [off_rule, *dict.fromkeys(candidate for candidate in rules if not candidate.is_off)]
