"""Tunes a baseline's one parameter with few evaluations."""

from collections.abc import Callable, Sequence
from functools import cache


def find_local_minimum(compute_score: Callable[[float], float], grid: Sequence[float], initial_value: float) -> float:
    """Descend along the sorted `grid` from the value nearest to `initial_value`, until no neighbour scores lower."""
    get_score = cache(lambda index: compute_score(grid[index]))
    best_index = min(range(len(grid)), key=lambda index: abs(grid[index] - initial_value))
    for direction in (1, -1):
        while 0 <= best_index + direction < len(grid) and get_score(best_index + direction) < get_score(best_index):
            best_index += direction
    return grid[best_index]
