"""The settings that every suite receives."""

from dataclasses import dataclass
from pathlib import Path

from .cache import BatchCache

FIRST_SEED = 1


@dataclass(frozen=True)
class BenchmarkContext:
    cache: BatchCache
    quick: bool
    reference_directory: Path | None
    sample_count: int  # For each KID row. The other suites scale their counts with it.
    has_controls: bool
