"""Tunes core's Epsilon Scaling node, a control, with few evaluations."""

from collections.abc import Callable, Sequence
from functools import cache

from .context import BenchmarkContext
from .sampling import SamplingConfig

EPSILON_FACTORS = (1.0, 1.001, 1.002, 1.004, 1.007, 1.01, 1.015, 1.02, 1.03, 1.04, 1.06, 1.08, 1.12, 1.2)
# The search starts at 1 + this / steps, since larger steps need a larger factor.
EPSILON_INITIAL_GAIN = 0.1
QUICK_EPSILON_FACTOR = 1.01


def tune_epsilon_scaling(
    context: BenchmarkContext, config: SamplingConfig, compute_score: Callable[[SamplingConfig], float]
) -> SamplingConfig:
    """Return `config` with Epsilon Scaling, at the factor that has the lowest score."""

    def add_node(factor: float) -> SamplingConfig:
        return config.with_patch("Epsilon Scaling", scaling_factor=factor)

    if context.quick:
        return add_node(QUICK_EPSILON_FACTOR)
    initial_factor = 1 + EPSILON_INITIAL_GAIN / config.steps
    return add_node(find_local_minimum(lambda factor: compute_score(add_node(factor)), EPSILON_FACTORS, initial_factor))


def find_local_minimum(compute_score: Callable[[float], float], grid: Sequence[float], initial_value: float) -> float:
    """Descend along the sorted `grid` from the value nearest to `initial_value`, until no neighbour scores lower."""
    get_score = cache(lambda index: compute_score(grid[index]))
    best_index = min(range(len(grid)), key=lambda index: abs(grid[index] - initial_value))
    for direction in (1, -1):
        while 0 <= best_index + direction < len(grid) and get_score(best_index + direction) < get_score(best_index):
            best_index += direction
    return grid[best_index]
