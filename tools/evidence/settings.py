"""Parses each `--setting` into a label and the values that it gives to the workflow's inputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..project import ToolError
from .definitions import InputDefinition, NodeDefinition
from .graph import NodeInput, links
from .workflow import Workflow

TAG_INPUT_NAMES = ("eta", "radial", "mode", "strength", "scaling")
OFF_VALUES = {"eta": 1.0, "radial": 1.0, "strength": 0.0}
OFF_LABEL = "off"

Values = dict[str, Any]


def _convert_value(name: str, text: str, definition: InputDefinition) -> float | str:
    choices = definition.type if isinstance(definition.type, list) else definition.options.get("options")
    if choices:
        if text not in choices:
            raise ValueError(f"{name} is {text!r}; expected one of {', '.join(choices)}")
        return text
    minimum, maximum = definition.options.get("min", 0), definition.options.get("max", float("inf"))
    with suppress(ValueError):
        if minimum <= float(text) <= maximum:
            return float(text)
    raise ValueError(f"{name} is {text!r}; expected a number from {minimum:g} to {maximum:g}")


def _format_value(value: Any) -> str:
    if links.is_link(value):
        return f"from node {value[0]}"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _is_control(values: Values) -> bool:
    """A setting that names only cfg runs with TAG off."""
    return values.keys() == {"cfg"}


@dataclass(frozen=True)
class SettingParser:
    workflow: Workflow
    definitions: Mapping[str, NodeDefinition]

    def parse_settings(self, texts: Sequence[str]) -> dict[str, dict[NodeInput, Any]]:
        """Return the input values for each label. The first is TAG off, in the workflow's own configuration."""
        requested = [self._parse_values(text) for text in texts]
        if all(_is_control(values) for values in requested):
            requested.append({})  # TAG with the workflow's own values.
        settings = {OFF_LABEL: self._assign_inputs(OFF_VALUES)}
        for values in requested:
            effective_values = OFF_VALUES | values if _is_control(values) else values
            settings[self._create_label(values)] = self._assign_inputs(effective_values)
        return settings

    def _find_inputs(self, name: str) -> list[NodeInput]:
        inputs = [
            node_input
            for node_input in self.workflow.find_inputs(name)
            if name in self.definitions[node_input.node_id].inputs
        ]
        if name != "cfg":
            return [node_input for node_input in inputs if node_input.node_id in self.workflow.tag_node_ids]
        # A stage at cfg 1 beside a guided one is usually distilled, and guidance would break it.
        return [node_input for node_input in inputs if self._get_value(node_input) != 1] or inputs

    def _get_value(self, node_input: NodeInput) -> Any:
        """Return the workflow's value. A number may be text, which ComfyUI converts and `jq --arg` writes."""
        value = self.workflow.get_value(node_input)
        with suppress(TypeError, ValueError):
            return float(value)
        return value

    def _assign_inputs(self, values: Values) -> dict[NodeInput, Any]:
        return {node_input: value for name, value in values.items() for node_input in self._find_inputs(name)}

    def _parse_values(self, text: str) -> Values:
        """Parse text such as `eta=1.2,mode=paper`."""
        known_names = [name for name in (*TAG_INPUT_NAMES, "cfg") if self._find_inputs(name)]
        values: Values = {}
        try:
            for assignment in text.split(","):
                name, _, value_text = map(str.strip, assignment.partition("="))
                if name not in known_names:
                    raise ValueError(f"{assignment!r} must be name=value, with a name from {', '.join(known_names)}")
                if name in values:
                    raise ValueError(f"{name} is given twice. Use one --setting for each value")
                for node_input in self._find_inputs(name):
                    values[name] = _convert_value(name, value_text, self.definitions[node_input.node_id].inputs[name])
        except ValueError as error:
            raise ToolError(f"--setting {text}: {error}.") from None
        return values

    def _create_label(self, values: Values) -> str:
        parts = [OFF_LABEL] if _is_control(values) else self._format_tag_values(values)
        if "cfg" in values:
            parts.append(f"cfg {_format_value(values['cfg'])}")
        return ", ".join(parts)

    def _format_tag_values(self, values: Values) -> list[str]:
        parts = [
            f"{name} {_format_value(values.get(name, self._get_value(node_input)))}"
            for name in TAG_INPUT_NAMES
            for node_input in self._find_inputs(name)
        ]
        return [part for part in dict.fromkeys(parts) if part != "radial 1"]
