"""Interleaved timing, its confidence interval, and peak memory. Needs only torch."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import median, quantiles
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

MIN_ROUND_COUNT = 5
BOOTSTRAP_COUNT = 2000

# Runs something once, and returns its duration in seconds.
Timer = Callable[[], float]


@dataclass(frozen=True)
class Settings:
    device: str
    seconds: float  # The minimum duration of a row. A part whose runs are long multiplies it.
    quick: bool


def read_clock(device: str) -> float:
    """Return the time in seconds, after all queued work on `device` has finished."""
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def create_timer(function: Callable[[], Any], device: str) -> Timer:
    def measure_duration() -> float:
        start = read_clock(device)
        function()
        return read_clock(device) - start

    return measure_duration


def sample_durations(timers: Mapping[str, Timer], seconds: float) -> dict[str, list[float]]:
    """Return one duration for each timer and round. Each round runs every timer, in a new random order."""
    order = list(timers)
    generator = random.Random(0)
    durations: dict[str, list[float]] = {name: [] for name in order}
    deadline = time.perf_counter() + seconds
    while len(durations[order[0]]) < MIN_ROUND_COUNT or time.perf_counter() < deadline:
        generator.shuffle(order)
        for name in order:
            durations[name].append(timers[name]())
    return durations


def measure_median_durations(timers: Mapping[str, Timer], seconds: float) -> dict[str, float]:
    """Return each timer's median over interleaved rounds, after one warm-up round."""
    for timer in timers.values():
        timer()
    return {name: median(durations) for name, durations in sample_durations(timers, seconds).items()}


def compute_median_interval(values: Sequence[float]) -> tuple[float, float]:
    """Return the 95% bootstrap confidence interval of the median of `values`."""
    generator = random.Random(0)
    medians = [median(generator.choices(values, k=len(values))) for _ in range(BOOTSTRAP_COUNT)]
    lower, *_, upper = quantiles(medians, n=40)
    return lower, upper


def measure_peak_bytes(function: Callable[[], Any], device: str) -> int:
    """Return the peak of the memory that `function` allocates on `device`, including its result."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        initial_bytes = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - initial_bytes
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recording:
        function()
    profiler: Any = recording.profiler
    events = [event for event in profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


def format_microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}"
