"""The size of a correction, or the reason for none, from scalars that stay on the device until the run ends."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..core.correction import Scale, Term
from .prediction import Prediction
from .rules.base import Effect, Requirements, Rule, RuleResult
from .skip_reason import SkipReason

# The coefficient and the squared norm of each orthogonal term of a vector.
TermSizes = list[tuple[Scale, Tensor]]


class Measurement(NamedTuple):
    """The scalars of one correction. Each has one value for each batch item, or one for all."""

    parameters: Any
    remark: SkipReason | None
    scale: Scale
    correction: TermSizes
    update: TermSizes
    requirements: Requirements
    masked_squared_norm: Tensor | None  # Of the latent within the mask, so 0 if the mask is empty.

    def list_tensors(self) -> list[Tensor]:
        values = [self.scale, self.masked_squared_norm, *self.requirements.values()]
        values += chain(*self.correction, *self.update)
        return [value for value in values if isinstance(value, Tensor)]


class Outcome(NamedTuple):
    """What a rule did to one stream of one model call."""

    skip_reason: SkipReason | None = None
    change: float = 0.0  # The correction's norm over the update's.
    scale: float = 0.0
    effects: Sequence[Effect] = ()
    remark: SkipReason | None = None
    chosen_values: Sequence[tuple[str, float]] = ()


def record_measurement(
    prediction: Prediction, parameters: Any, result: RuleResult, update: list[Term], requirements: Requirements
) -> Measurement:
    """Keep only per-item scalars, so that no latent outlives its model call."""
    return Measurement(
        parameters,
        result.remark,
        result.correction.scale,
        _list_sizes(result.correction.terms),
        _list_sizes(update),
        requirements,
        None if prediction.mask is None else result.latent.squared_norm,
    )


def _list_sizes(terms: list[Term]) -> TermSizes:
    return [(coefficient, axis.squared_norm) for coefficient, axis in terms]


def copy_metrics_to_host(measurements: Sequence[Measurement]) -> Callable[[Scale], np.ndarray]:
    """Copy all scalars in one transfer, and return a function that looks up the host value of each."""
    tensors = [tensor for measurement in measurements for tensor in measurement.list_tensors()]
    array_by_id = {}
    if tensors:
        values = torch.cat([tensor.ravel() for tensor in tensors]).cpu().double().numpy()
        offsets = np.cumsum([tensor.numel() for tensor in tensors])
        array_by_id = dict(zip(map(id, tensors), np.split(values, offsets[:-1]), strict=True))
    return lambda value: array_by_id[id(value)] if isinstance(value, Tensor) else np.array([value])


@np.errstate(invalid="ignore")  # The checks report NaN.
def derive_outcome(rule: Rule, measurement: Measurement, get_value: Callable[[Scale], np.ndarray]) -> Outcome:
    """Return the mean change of the corrected batch items, or the first check that no item passed."""

    def compute_squared_norm(sizes: TermSizes) -> Any:
        return sum(get_value(coefficient) ** 2 * get_value(squared_norm) for coefficient, squared_norm in sizes)

    correction = compute_squared_norm(measurement.correction)
    update = compute_squared_norm(measurement.update)
    checks = [(SkipReason.NOT_FINITE, np.isfinite(correction + update))]
    if measurement.masked_squared_norm is not None:
        checks.append((SkipReason.EMPTY_MASK, get_value(measurement.masked_squared_norm) + update > 0))
    checks.append((SkipReason.ZEROED, update > 0))
    checks += [(reason, get_value(value) > 0) for reason, value in measurement.requirements.items()]
    checks.append((SkipReason.NO_CHANGE, correction > 0))

    is_corrected = np.ones_like(update, bool)
    for reason, is_met in checks:
        is_corrected &= is_met
        if not is_corrected.any():
            return Outcome(reason)
    change = float(np.sqrt(correction[is_corrected] / update[is_corrected]).mean())
    scale = float(np.broadcast_to(get_value(measurement.scale), update.shape)[is_corrected].mean())
    effects = rule.list_effects(measurement.parameters, scale)
    chosen_values = list(rule.get_chosen_values(measurement.parameters).items())
    return Outcome(None, change, scale, effects, measurement.remark, chosen_values)
