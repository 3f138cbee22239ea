"""What all our nodes share: their menu entry, and the validation of their inputs."""

import inspect
from collections.abc import Sequence
from numbers import Real
from typing import Any

from comfy_api.latest import io

import nodes as comfy_nodes

from .core import Window

# Beside KSampler: `model/sampling` in newer ComfyUIs, and `sampling` in older ones.
CATEGORY = f"{comfy_nodes.KSampler.CATEGORY}/TAG"  # type: ignore[attr-defined]
FULL_NAME = "Tangential Amplifying Guidance"
MAX_SHOWN_LENGTH = 40
WindowSocket = io.Custom("TAG_WINDOW")


def filter_supported_kwargs(constructor: Any, **kwargs: Any) -> dict[str, Any]:
    """Return the `kwargs` that this ComfyUI's `constructor` accepts. Any other would fail the whole pack."""
    return {name: value for name, value in kwargs.items() if name in inspect.signature(constructor).parameters}


def create_schema(node_id: str, name: str, aliases: Sequence[str] = (), **fields: Any) -> io.Schema:
    return io.Schema(
        node_id=node_id,
        display_name=f"TAG {name} ({FULL_NAME})",
        category=CATEGORY,
        # A report finds its node by id, so two nodes with equal inputs can't share one cached output.
        not_idempotent=True,
        **filter_supported_kwargs(io.Schema, search_aliases=["TAG", FULL_NAME, *aliases]),
        **fields,
    )


def create_window_input() -> Any:
    return WindowSocket.Input(
        "window",
        optional=True,
        tooltip="When TAG acts, from a TAG Window. Unconnected, auto mode chooses its own steps, and everything else "
        "acts while layout and shapes form (0 to 0.6).",
    )


class ValidatedNode(io.ComfyNode):
    """Validates values on execution. At the queue, ComfyUI checks only typed ranges, and accepts NaN."""

    @classmethod
    def validate_values(cls, **values: Any) -> None:
        """Raise a ValueError that names the node, the input and its allowed values."""
        schema = cls.define_schema()
        try:
            for socket in schema.inputs:
                if socket.id in values and (constraint := _find_violated_constraint(socket, values[socket.id])):
                    raise ValueError(f"{socket.id} must be {constraint}, but is {_format_value(values[socket.id])}.")
            cls.validate_combination(values)
        except ValueError as error:
            raise ValueError(f"{schema.node_id}: {error}") from None

    @classmethod
    def validate_combination(cls, values: dict[str, Any]) -> None:
        """Check what a range can't express. At queue time, linked inputs are missing from `values`."""

    @classmethod
    def validate_at_queue(cls, **values: Any) -> bool | str:
        """Return the result for `validate_inputs`, where a linked or missing input is None.

        ComfyUI repeats the error for each parameter of `validate_inputs`, so that method should have only one.
        """
        try:
            cls.validate_values(**{name: value for name, value in values.items() if value is not None})
        except ValueError as error:
            return str(error)
        return True


def _find_violated_constraint(socket: Any, value: Any) -> str | None:
    if isinstance(socket, io.Float.Input):
        in_range = isinstance(value, Real) and socket.min <= value <= socket.max
        return None if in_range else f"a number from {socket.min:g} to {socket.max:g}"
    if isinstance(socket, io.Combo.Input):
        return None if isinstance(value, str) and value in socket.options else " or ".join(map(repr, socket.options))
    if isinstance(socket, io.String.Input):
        return None if isinstance(value, str) else "text"
    if socket.get_io_type() == WindowSocket.io_type:
        return None if isinstance(value, Window | None) else "the output of a TAG Window, or unconnected"
    return None


def _format_value(value: Any) -> str:
    return repr(value)[:MAX_SHOWN_LENGTH] if isinstance(value, str | Real | None) else f"of type {type(value).__name__}"
